#include "kernel/fft/layout.h"

#include "hlo/lines.h"

enum {
    BUTTERFLY_BYTES = 128, /* that a thread holds, unless the radix is a larger prime */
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

/* Of the counts that suit some step, the one that leaves threads idle least. */
static int choose_threads(const fft_tiling *fft, int64_t length)
{
    int64_t best = MAX_THREADS, least_work = INT64_MAX;
    for (int each = 1; each <= MAX_BUTTERFLIES && least_work == INT64_MAX; each++) {
        FOR_EACH (suited, &fft->radices) {
            const int64_t threads = ceiling_divide(length / *suited, each);
            int64_t work = 0;
            FOR_EACH (radix, &fft->radices)
                work += round_up(length / *radix, threads) * *radix;
            if (threads <= MAX_THREADS && work < least_work) {
                best = threads;
                least_work = work;
            }
        }
    }
    return (int)best;
}

static int number_bytes(const hlo_instruction *hero)
{
    return 2 * hlo_type_bytes(hlo_type_of(hlo_operand(hero, 0)));
}

static fft_tiling *plan_line(arena *memory, const hlo_instruction *hero)
{
    const hlo_lines lines = hlo_lines_of(hero);
    fft_tiling *fft = NEW(memory, fft_tiling);
    do
        PUSH(memory, &fft->radices, 1);
    while (!deal_factors(fft->radices.items, fft->radices.count, lines.length,
                         BUTTERFLY_BYTES / number_bytes(hero)));
    fft->threads = choose_threads(fft, lines.length);
    fft->lines_are_minor = lines.inner > 1;
    return fft;
}

/* The tile is the lines of a block. */
void list_fft_configs(const kernel_problem *problem, config_list *list)
{
    const hlo_instruction *hero = problem->heroes.items[0];
    const hlo_type type = hlo_type_of(hlo_operand(hero, 0));
    const hlo_lines lines = hlo_lines_of(hero);
    const int64_t count = hlo_line_count(lines);
    const fft_tiling *fft = plan_line(list->memory, hero);

    /* Lines that run across memory come by the cache line, if the device is still kept busy. */
    int64_t wanted = PREFERRED_THREADS / fft->threads;
    if (fft->lines_are_minor) {
        const int64_t spread = next_power_of_two(count / problem->scope.multiprocessors + 1) / 2;
        wanted =
            maximum(next_power_of_two(wanted), clamp(spread, SECTOR_BYTES / hlo_type_bytes(type),
                                                     CACHE_LINE_BYTES / number_bytes(hero)));
    }
    const int64_t most =
        minimum(hlo_longest_transformed(type, problem->scope.shared_bytes) / lines.length,
                MAX_THREADS / fft->threads);
    const int64_t choices[] = {wanted, 2 * wanted, wanted / 2};
    for (size_t i = 0; i < (list->wants_all ? COUNT_OF(choices) : 1); i++)
        offer_config(list, (kernel_config){.rows = (int)clamp(choices[i], 1, minimum(most, count)),
                                           .vector = problem->vector});
}

void lay_out_fft(arena *memory, plan_kernel *kernel, kernel_layout *layout)
{
    const hlo_instruction *hero = layout->problem.heroes.items[0];
    const hlo_lines lines = hlo_lines_of(hero);
    const int bytes = number_bytes(hero);
    fft_tiling *fft = layout->fft = plan_line(memory, hero);
    fft->lines = kernel->config.rows;
    kernel->threads = (int)round_up((int64_t)fft->threads * fft->lines, WARP_SIZE);
    kernel->blocks = ceiling_divide(hlo_line_count(lines), fft->lines);
    hold_elements(&layout->problem, ceiling_divide(lines.length, fft->threads), &kernel->work);
    kernel->work.exchanges = 4 * (fft->radices.count - 1);

    /* The first step writes a radix apart, which is no great harm unless that divides by 4. */
    const int64_t numbers = fft->lines * lines.length;
    const int period = CACHE_LINE_BYTES / bytes;
    fft->gap_period = fft->radices.items[0] % 4 ? 0 : period;
    if (fft->radices.count > 1)
        reserve_shared(kernel, (numbers + numbers / period) * bytes);
}
