/* Fourier transforms. */
#include "tests/expand/by_value.h"

/* Lengths for one dft, for two, and for Bluestein. */
static const int lengths[] = {1, 2, 3, 32, 33, 31 * 4, 1155, 9000, 37, 2 * 67};

static void assert_transform(const char *kind, const char *from, const char *to, const char *length,
                             double tolerance)
{
    assert_same_values(
        FORMAT("x = %s parameter(0)  ROOT y = %s fft(x), fft_type=%s, fft_length={%s}", from, to,
               kind, length),
        tolerance, false);
}

TEST_EACH(complex_transforms_are_accurate_to_their_type, lengths)
{
    const char *n = FORMAT("%d", lengths[_i]);
    const char *narrow = FORMAT("c64[%s]", n), *wide = FORMAT("c128[%s]", n);
    assert_transform("FFT", narrow, narrow, n, 5e-7);
    assert_transform("IFFT", wide, wide, n, 4e-15);
}

TEST_EACH(real_transforms_keep_half_the_spectrum, lengths)
{
    const char *n = FORMAT("%d", lengths[_i]);
    const char *signal = FORMAT("f32[2,%s]", n), *half = FORMAT("c64[2,%d]", lengths[_i] / 2 + 1);
    assert_transform("RFFT", signal, half, n, 6e-7);
    assert_transform("IRFFT", half, signal, n, 6e-7);
}

TEST(transforms_have_up_to_three_dimensions)
{
    assert_transform("FFT", "c128[2,3,37,4]", "c128[2,3,37,4]", "3,37,4", 4e-15);
    assert_transform("IFFT", "c64[36,5]", "c64[36,5]", "36,5", 5e-7);
    assert_transform("RFFT", "f64[3,4,7]", "c128[3,4,4]", "3,4,7", 4e-15);
    assert_transform("IRFFT", "c128[2,5,4]", "f64[2,5,6]", "5,6", 4e-15);
}

TEST(a_long_transform_has_few_passes)
{
    const hlo_module *module =
        expanded("x = c64[1073741824] parameter(0)"
                 "  ROOT y = c64[1073741824] fft(x), fft_type=FFT, fft_length={1073741824}");
    ck_assert_int_eq(test_count(module, HLO_DFT), 3);
}

/* As JAX spells a transform of a leading axis. The permutation is not its own inverse. */
static const struct {
    const char *kind, *from, *to;
    int given, made;
} moved[] = {
    {"FFT", "c128", "c128", 6, 6}, {"RFFT", "f64", "c128", 6, 4}, {"IRFFT", "c128", "f64", 4, 6}};

TEST_EACH(an_axis_that_is_moved_last_and_back_is_transformed_where_it_lies, moved)
{
    const __typeof__(moved[0]) each = moved[_i];
    assert_same_values(
        FORMAT(
            "x = %2$s[%4$d,3,5] parameter(0)  t = %2$s[3,5,%4$d] transpose(x), dimensions={1,2,0}"
            "  f = %3$s[3,5,%5$d] fft(t), fft_type=%1$s, fft_length={5,6}"
            "  ROOT r = %3$s[%5$d,3,5] transpose(f), dimensions={2,0,1}",
            each.kind, each.from, each.to, each.given, each.made),
        1e-14, false);
}
