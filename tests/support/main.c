#include "tests/support/test.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SECONDS_BEFORE_HUNG = 150, MAX_SUITES = 128 };

static SRunner *runner;

/* The test case of the suite named after `file`, which is made on first use. */
static TCase *case_of_file(const char *file)
{
    static struct {
        const char *file;
        char name[64];
        TCase *tests;
    } suites[MAX_SUITES];

    int at = 0;
    while (suites[at].file && strcmp(suites[at].file, file) != 0)
        if (++at == MAX_SUITES)
            abort();
    if (!suites[at].file) {
        const char *base = strrchr(file, '/') + 1;
        snprintf(suites[at].name, sizeof suites[at].name, "%.*s", (int)strcspn(base, "."), base);
        suites[at].file = file;
        suites[at].tests = tcase_create(suites[at].name);
        tcase_set_timeout(suites[at].tests, SECONDS_BEFORE_HUNG);
        Suite *suite = suite_create(suites[at].name);
        suite_add_tcase(suite, suites[at].tests);
        srunner_add_suite(runner, suite);
    }
    return suites[at].tests;
}

void test_register(const char *file, const TTest *test, int repeats)
{
    if (!runner)
        runner = srunner_create(NULL);
    tcase_add_loop_test(case_of_file(file), test, 0, repeats);
}

unsigned test_first_seed(const char *variable)
{
    const char *setting = getenv(variable);
    return setting ? (unsigned)strtoul(setting, NULL, 10) : 0;
}

int test_seed_count(const char *variable, int usual)
{
    const char *setting = getenv(variable), *comma = setting ? strchr(setting, ',') : NULL;
    return comma ? (int)strtol(comma + 1, NULL, 10) : usual;
}

int main(void)
{
    srunner_run_all(runner, CK_ENV);
    const int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
