#include "kernel/fft/layout.h"

#include "hlo/query.h"
#include "kernel/lines/match.h"

#include <math.h>

enum {
    BUTTERFLY_BYTES = 160, /* that a thread holds, unless the radix is a larger prime */
    PREFERRED_THREADS = 128,
    MAX_THREADS = 512,
    MAX_BUTTERFLIES = 4, /* of a thread, in the step that has the fewest */
};

/* Deals out the prime factors, the largest first, each to the least radix so far. */
static bool deal_factors(int *radices, int steps, int64_t length, int largest)
{
    for (int i = 0; i < steps; i++)
        radices[i] = 1;
    for (int prime; length > 1; length /= prime) {
        prime = (int)hlo_largest_prime_factor(length);
        int least = 0;
        for (int i = 1; i < steps; i++)
            least = radices[i] < radices[least] ? i : least;
        if (radices[least] > 1 && radices[least] * prime > largest)
            return false;
        radices[least] *= prime;
    }
    return true;
}

/* The values that a line's threads take through all the steps, with those of idle threads. */
static int64_t values_taken(const fft_tiling *fft, int64_t length, int64_t threads)
{
    int64_t values = 0, done = 1;
    FOR_EACH (radix, &fft->radices) {
        values += round_up(fft_butterflies(fft, length, *radix, done), threads) * *radix;
        done *= *radix;
    }
    return values;
}

/* Of the counts that suit some step, the one that leaves threads idle least. */
static int choose_threads(const fft_tiling *fft, int64_t length)
{
    int64_t best = MAX_THREADS, least = INT64_MAX;
    for (int each = 1; each <= MAX_BUTTERFLIES && least == INT64_MAX; each++) {
        int64_t done = 1;
        FOR_EACH (radix, &fft->radices) {
            const int64_t threads =
                ceiling_divide(fft_butterflies(fft, length, *radix, done), each);
            const int64_t values = values_taken(fft, length, threads);
            if (threads <= MAX_THREADS && values < least) {
                best = threads;
                least = values;
            }
            done *= *radix;
        }
    }
    return (int)best;
}

static int number_bytes(const hlo_instruction *hero)
{
    return 2 * hlo_type_bytes(hlo_type_of(hlo_operand(hero, 0)));
}

static fft_tiling *plan_line(arena *memory, const kernel_problem *problem)
{
    const hlo_instruction *hero = problem->heroes.items[0];
    const hero_needs *needs = problem->needs;
    const hlo_lines lines = hlo_lines_of(hero);
    fft_tiling *fft = NEW(memory, fft_tiling);
    do
        PUSH(memory, &fft->radices, 1);
    while (!deal_factors(fft->radices.items, fft->radices.count, lines.length,
                         BUTTERFLY_BYTES / number_bytes(hero)));
    fft->is_real =
        hlo_splat_value(hlo_operand(hero, 1)) == 0 && lines.result_length <= lines.length / 2 + 1;
    fft->threads = choose_threads(fft, lines.length);
    fft->lines_are_minor = lines.inner > 1;
    fft->reads_along_lines =
        !fft->lines_are_minor || (needs->reads_along_lines && fft->radices.count > 1);
    return fft;
}

/* The tile is the lines of a block. */
void list_fft_configs(const kernel_problem *problem, config_list *list)
{
    const hlo_instruction *hero = problem->heroes.items[0];
    const hlo_type type = hlo_type_of(hlo_operand(hero, 0));
    const hlo_lines lines = hlo_lines_of(hero);
    const int64_t count = hlo_line_count(lines);
    const fft_tiling *fft = plan_line(list->memory, problem);

    /* Lines that run across memory come by the cache line, if the device is still kept busy. */
    int64_t wanted = PREFERRED_THREADS / fft->threads;
    if (fft->lines_are_minor) {
        const int64_t spread = next_power_of_two(count / problem->scope.multiprocessors + 1) / 2;
        wanted =
            maximum(next_power_of_two(wanted), clamp(spread, SECTOR_BYTES / hlo_type_bytes(type),
                                                     CACHE_LINE_BYTES / number_bytes(hero)));
        if (2 * ceiling_divide(count, wanted) <= problem->scope.multiprocessors &&
            !fft->reads_along_lines)
            wanted /= 2;
    }
    const int64_t most =
        minimum(hlo_longest_transformed(type, problem->scope.shared_bytes) / lines.length,
                MAX_THREADS / fft->threads);
    const int64_t choices[] = {wanted, 2 * wanted, wanted / 2};
    for (size_t i = 0; i < (list->wants_all ? COUNT_OF(choices) : 1); i++)
        offer_config(list, (kernel_config){.rows = (int)clamp(choices[i], 1, minimum(most, count)),
                                           .vector = problem->vector});
}

/* The first step's threads write as far apart as it makes terms, which is no great harm unless that
 * divides by 4. Lines that are read side by side start in different banks. */
static void lay_out_shared(plan_kernel *kernel, fft_tiling *fft, int64_t length, int bytes)
{
    int64_t numbers = 0, done = 1;
    for (int i = 0; i + 1 < fft->radices.count; i++) {
        done *= fft->radices.items[i];
        numbers = maximum(numbers, length / done * fft_terms(fft, done));
    }
    const int period = CACHE_LINE_BYTES / bytes;
    fft->gap_period = fft_terms(fft, fft->radices.items[0]) % 4 ? 0 : period;
    if (fft->reads_along_lines)
        fft->pitch =
            (int)(numbers + (fft->gap_period ? numbers / period : 0)) | fft->lines_are_minor;
    numbers *= fft->lines;
    if (numbers)
        reserve_shared(
            kernel,
            (fft->pitch ? (int64_t)fft->pitch * fft->lines : numbers + numbers / period) * bytes);
}

/* How many times as many cache lines a warp touches if its lanes go across the lines. A block's run
 * of them may be short, and need not start at a cache line. */
static double spread_of_accesses(const fft_tiling *fft, hlo_lines lines, int part_bytes)
{
    const double run = (double)(minimum(minimum(fft->lines, lines.inner), WARP_SIZE) * part_bytes);
    const double straddles = lines.inner % fft->lines ? run / CACHE_LINE_BYTES : 0;
    return lines.inner == fft->lines ? 1 : (1 + straddles) * fmax(1, CACHE_LINE_BYTES / run);
}

/* The trace has counted a complex transform with no idle threads, and whole cache lines. */
static void count_work(plan_kernel *kernel, const kernel_problem *problem, const fft_tiling *fft)
{
    enum { WHOLE_PASS = 2 }; /* the lookups that a cycle of the shared-memory port is worth */
    const hlo_instruction *hero = problem->heroes.items[0];
    const hero_needs *needs = problem->needs;
    const hlo_lines lines = hlo_lines_of(hero);
    const int exchanges = fft->radices.count - 1;
    const double elements = (double)problem->elements;
    const int64_t spared = fft->is_real ? lines.length / 2 : 0; /* by the first step's zeros */
    const double made = (double)(values_taken(fft, lines.length, fft->threads) - spared) /
                        (double)(lines.length * fft->radices.count);
    kernel_work *work = &kernel->work;
    hold_elements(problem, ceiling_divide(lines.length, fft->threads), work);
    work->operations += (made - 1) * needs->operations * elements;
    work->exchanges = 4 * exchanges;
    const double along = fft->reads_along_lines * elements * number_bytes(hero);
    const double across = fmax((double)work->bytes - along, (double)work->bytes / 2);
    if (fft->lines_are_minor)
        work->lookups +=
            across / CACHE_LINE_BYTES * spread_of_accesses(fft, lines, number_bytes(hero) / 2);
    work->lookups +=
        WHOLE_PASS * made * elements * 2 * exchanges * number_bytes(hero) / CACHE_LINE_BYTES;
}

void lay_out_fft(arena *memory, plan_kernel *kernel, kernel_layout *layout)
{
    const hlo_instruction *hero = layout->problem.heroes.items[0];
    const hlo_lines lines = hlo_lines_of(hero);
    fft_tiling *fft = layout->fft = plan_line(memory, &layout->problem);
    fft->lines = kernel->config.rows;
    kernel->threads = (int)round_up((int64_t)fft->threads * fft->lines, WARP_SIZE);
    kernel->blocks = ceiling_divide(hlo_line_count(lines), fft->lines);
    lay_out_shared(kernel, fft, lines.length, number_bytes(hero));
    count_work(kernel, &layout->problem, fft);
}
