/* The three commands as one program, which tells by its name which to be. The makefile
 * renames their main functions. */
#include <string.h>

int hlo2ptx_main(int count, char **arguments);
int hlo2ptx_opt_main(int count, char **arguments);
int hlo2ptx_run_main(int count, char **arguments);

int main(int count, char **arguments)
{
    const char *dash = count ? strrchr(arguments[0], '-') : NULL;
    if (dash && strcmp(dash, "-run") == 0)
        return hlo2ptx_run_main(count, arguments);
    if (dash && strcmp(dash, "-opt") == 0)
        return hlo2ptx_opt_main(count, arguments);
    return hlo2ptx_main(count, arguments);
}
