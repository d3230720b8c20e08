#include "tests/kernels/lines.h"

#include <math.h>

static const char *fft_text(const char *kind, bool is_wide, const char *leading, int64_t length,
                            const char *leading_lengths)
{
    const char *real = TEXT("%s[%s%ld]", is_wide ? "f64" : "f32", leading, length);
    const char *whole = TEXT("%s[%s%ld]", is_wide ? "c128" : "c64", leading, length);
    const char *half = TEXT("%s[%s%ld]", is_wide ? "c128" : "c64", leading, length / 2 + 1);
    const bool from_real = kind[0] == 'R', to_real = kind[1] == 'R';
    return TEXT(
        "ENTRY e { x = %s parameter(0)  ROOT y = %s fft(x), fft_type=%s, fft_length={%s%ld} }",
        from_real ? real
        : to_real ? half
                  : whole,
        from_real ? half
        : to_real ? real
                  : whole,
        kind, leading_lengths, length);
}

static const char *const kinds[] = {"FFT", "IFFT", "RFFT", "IRFFT"};

/* A forward transform's terms grow as the root of its length, and so do their errors. */
static double tolerance_for(bool is_wide, int64_t length)
{
    return (is_wide ? 3e-15 : 1.5e-6) * sqrt((double)length);
}

TEST_LOOP(a_line_that_fits_is_one_launch, 16)
{
    static const int factors[] = {2, 2, 2, 4, 8, 3, 3, 5, 7, 11, 13, 17, 31};
    uint64_t seed = (uint64_t)_i;
    const bool is_wide = _i % 3 == 0;
    const int64_t limit = choose_size(&seed, 4, is_wide ? 4096 : 8192);
    int64_t length = 2;
    for (int i = 0; i < 6; i++) {
        const int factor = CHOOSE(&seed, factors);
        length = i == 0 && _i % 5 == 0      ? factor
                 : length * factor <= limit ? length * factor
                                            : length;
    }
    const int64_t lines = choose_size(&seed, 1, 9000 / length), part = is_wide ? 8 : 4;
    execution run =
        EXECUTE(fft_text(kinds[_i % 4], is_wide, TEXT("%ld,", lines), length, ""), .seed = seed);
    const int64_t parts = _i % 4 < 2 ? 4 * length : length + 2 * (length / 2 + 1);
    assert_run(&run, tolerance_for(is_wide, length), 1, lines * parts * part, 0);
}

TEST_LOOP(the_longest_has_few_bank_conflicts, 2)
{
    const int64_t length = _i ? 4096 : 8192;
    execution run = EXECUTE(fft_text("FFT", _i, "", length, ""));
    ck_assert_int_le(10 * run.total.bank_conflicts, run.total.shared_accesses);
    assert_run(&run, tolerance_for(_i, length), 1, 2 << 16, 0);
}

TEST_LOOP(each_further_dimension_is_one_more_launch, 4)
{
    execution run = EXECUTE(fft_text(kinds[_i], false, "2,6,40,", 50, "6,40,"));
    assert_run(&run, tolerance_for(false, 12000), 3, 3 * 24000 * 16, 0);
}

TEST(a_longer_line_is_two_launches)
{
    execution run = EXECUTE(fft_text("FFT", false, "2,", 20480, ""));
    assert_run(&run, tolerance_for(false, 20480), 2, 2 * 40960 * 16, 0);
}

TEST(a_million_elements_are_two_launches_too)
{
    execution run = compile_for_test(fft_text("FFT", false, "", 1 << 20, ""), (execute_options){0});
    ck_assert_int_eq(run.program->steps.count, 2);
    execution_release(&run);
}

TEST(a_prime_length_is_a_convolution)
{
    ASSERT_MATCHES_REFERENCE(fft_text("RFFT", false, "3,", 211, ""), tolerance_for(false, 512));
}

TEST(a_window_and_a_power_spectrum_fuse)
{
    execution run = EXECUTE(
        "ENTRY e { x = s16[9,400] parameter(0)  w = f32[400] parameter(1)  f = f32[9,400] "
        "convert(x)"
        "  b = f32[9,400] broadcast(w), dimensions={1}  m = f32[9,400] multiply(f, b)"
        "  y = c64[9,201] fft(m), fft_type=RFFT, fft_length={400}  ROOT a = f32[9,201] abs(y) }");
    assert_run(&run, 1e-4, 1, 3600 * 2 + 400 * 4 + 9 * 201 * 4, 0);
}

/* Odd and even radices mirror their results differently. */
static const int real_lengths[] = {2, 3, 20, 31, 42, 75, 256, 400, 1001, 3000};

TEST_EACH(a_spectrogram_is_made_in_its_final_order, real_lengths)
{
    const int length = real_lengths[_i], kept = length / 2 + 1;
    execution run =
        EXECUTE(TEXT("ENTRY e { x = f32[2,19,%d] parameter(0)"
                     "  y = c64[2,19,%d] fft(x), fft_type=RFFT, fft_length={%d}"
                     "  ROOT t = c64[2,%d,19] transpose(negate(y)), dimensions={0,2,1} }",
                     length, kept, length, kept));
    assert_matches_reference(&run, tolerance_for(false, length));
    if (length <= 1024)
        ck_assert_int_eq(run.total.launches, 1);
    execution_release(&run);
}
