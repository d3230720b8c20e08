#include "kernel/lines/match.h"

static hero_needs needs_of_fft(const hlo_instruction *hero, const kernel_scope *scope)
{
    const int64_t length = hlo_lines_of(hero).length;
    if (length > hlo_longest_transformed(hlo_type_of(hlo_operand(hero, 0)), scope->shared_bytes))
        return (hero_needs){"a line is too long for a block to transform"};
    if (hlo_largest_prime_factor(length) > MAX_PRIME_RADIX)
        return (hero_needs){"its length has a large prime factor"};
    return (hero_needs){NULL, 3 * __builtin_ctzll(next_power_of_two(length)), minimum(length, 16)};
}

/* A block takes a few neighbouring lines whole, so its operands may lie either way in memory. */
void match_fft(kind_search *search)
{
    hlo_instruction *hero = find_hero(search, HLO_DFT);
    if (!hero)
        return;
    hero_needs needs = needs_of_fft(hero, search->scope);
    match_lines(search, KERNEL_FFT, hero, needs);
    needs.reads_along_lines = true;
    if (hlo_lines_of(hero).inner > 1)
        match_lines(search, KERNEL_FFT, hero, needs);
}
