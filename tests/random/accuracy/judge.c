#include "tests/random/accuracy/judge.h"

#include <float.h>
#include <math.h>

enum {
    MULTIPLE = 3,            /* of the error of a plain run, or of the program with no fusion */
    SHARED_MULTIPLE = 12,    /* of a plain run's, for an error that fusion does not cause */
    HOPELESS_MULTIPLE = 100, /* of a plain run's rms error, where that is hopeless itself */
    MOST_PLAIN_RUNS = 32,
};

/* With a relative error of this much, a result says little of the compiler. */
static const double HOPELESS = 0.25;

typedef enum {
    RMS_ERROR,     /* which the largest elements decide */
    TYPICAL_ERROR, /* the geometric mean, in which small elements count as much */
    MEAN_ERROR,    /* this and the next have signs, and so show a bias */
    GAIN_ERROR,    /* the part that is in proportion to the result */
    MEASURE_COUNT
} measure;

static const char *const measure_names[] = {"rms error", "typical error", "bias in the mean",
                                            "bias in scale"};

typedef struct {
    double of[MEASURE_COUNT];
    int64_t not_finite;
} errors;

/* One result of the program. */
typedef struct {
    const hlo_literal *exact;
    int64_t count;
    double roundoff, size; /* of its type, and the rms of its elements */
    bool *is_excused;      /* by element: a plain run has found it not finite */
    errors plain;          /* the greatest so far */
} result;

static result describe(arena *memory, const hlo_literal *exact, hlo_type type)
{
    result made = {exact, hlo_element_count(exact->shape) * (hlo_is_complex(type) ? 2 : 1),
                   ldexp(1, -1 - hlo_types[hlo_real_type(type)].format.mantissa_bits)};
    made.is_excused = NEW_ARRAY(memory, bool, made.count);
    for (int64_t i = 0; i < made.count; i++) {
        const double x = hlo_literal_real(exact, i);
        made.is_excused[i] = !isfinite(x);
        made.size += isfinite(x) ? x * x / (double)made.count : 0;
    }
    made.size = sqrt(made.size);
    return made;
}

/* No error counts as less than the result's own rounding, nor as nothing beside a zero. */
static errors errors_of(const result *wanted, const hlo_literal *got)
{
    errors found = {0};
    const double least = fmax(wanted->size * wanted->roundoff * wanted->roundoff, 1e-45);
    const double share = 1 / (double)wanted->count;
    for (int64_t i = 0; i < wanted->count; i++) {
        const double exact = hlo_literal_real(wanted->exact, i);
        const double error = hlo_literal_real(got, i) - exact;
        found.not_finite += !wanted->is_excused[i] && !isfinite(error);
        if (wanted->is_excused[i] || !isfinite(error))
            continue;
        const double size = fmax(fabs(error), fmax(fabs(exact) * wanted->roundoff / 2, least));
        found.of[RMS_ERROR] += share * size * size;
        found.of[TYPICAL_ERROR] += share * log(size / least);
        found.of[MEAN_ERROR] += share * error;
        found.of[GAIN_ERROR] += share * error * exact / fmax(wanted->size, least);
    }
    found.of[RMS_ERROR] = sqrt(found.of[RMS_ERROR]);
    found.of[TYPICAL_ERROR] = least * exp(found.of[TYPICAL_ERROR]);

    /* What independent errors would leave in a mean is no bias. */
    for (measure which = MEAN_ERROR; which < MEASURE_COUNT; which++)
        found.of[which] = fmax(fabs(found.of[which]), found.of[RMS_ERROR] * sqrt(share));
    return found;
}

static void take_plain_run(result *wanted, const hlo_literal *plain)
{
    const int64_t other_part = hlo_is_complex(plain->shape->type);
    for (int64_t i = 0; i < wanted->count; i++)
        wanted->is_excused[i] |= !isfinite(hlo_literal_real(plain, i)) ||
                                 !isfinite(hlo_literal_real(plain, i ^ other_part));
    const errors found = errors_of(wanted, plain);
    for (measure which = 0; which < MEASURE_COUNT; which++)
        wanted->plain.of[which] = fmax(wanted->plain.of[which], found.of[which]);
}

/* A result that should be all zeros is judged only if plain runs find it so. */
static bool is_hopeless(const result *wanted)
{
    return wanted->plain.of[RMS_ERROR] > HOPELESS * wanted->size + FLT_TRUE_MIN;
}

static bool is_like_plain(const result *wanted, const hlo_literal *got)
{
    const errors found = errors_of(wanted, got);
    for (measure which = 0; which < MEASURE_COUNT && !is_hopeless(wanted); which++)
        REQUIRE(found.of[which] <= MULTIPLE * wanted->plain.of[which]);
    return found.not_finite == 0 &&
           found.of[RMS_ERROR] <= HOPELESS_MULTIPLE * wanted->plain.of[RMS_ERROR];
}

/* A long sum may round more than a plain run allows for, with fusion or without. It may not round
 * much more, and a bias counts only as far as the error as a whole has grown. */
static bool check_against_unfused(const result *wanted, int number, const hlo_literal *fused,
                                  const hlo_literal *unfused, diagnostic *error)
{
    const errors got = errors_of(wanted, fused), base = errors_of(wanted, unfused);
    if (got.not_finite)
        return diagnose(error, NOWHERE,
                        "result %d: %lld of %lld numbers are not finite; with no fusion, %lld",
                        number, (long long)got.not_finite, (long long)wanted->count,
                        (long long)base.not_finite);
    for (measure which = 0; which < MEASURE_COUNT; which++) {
        const double plain = wanted->plain.of[which];
        const double growth = which < MEAN_ERROR ? base.of[which] / plain
                                                 : got.of[RMS_ERROR] / wanted->plain.of[RMS_ERROR];
        if (got.of[which] > plain * fmin(MULTIPLE * fmax(growth, 1), SHARED_MULTIPLE))
            return diagnose(error, NOWHERE,
                            "result %d, of rms %.3g: the %s is %.3g; with no fusion %.3g, and in "
                            "plain runs %.3g",
                            number, wanted->size, measure_names[which], got.of[which],
                            base.of[which], plain);
    }
    return true;
}

/* Plain runs are added until they explain all that the program got, which is usually at once. */
bool judge_accuracy(arena *memory, const yardstick *reference, program_runner *run, void *context,
                    text *verdicts)
{
    const hlo_literal *const *got = run(context, false);
    const hlo_literal *exact = got ? evaluate_unrounded(memory, reference) : NULL;
    TRY(exact);
    const int count = exact->shape->elements.count;
    result *results = NEW_ARRAY(memory, result, count);
    for (int i = 0; i < count; i++)
        results[i] = describe(memory, exact->elements[i], got[i]->shape->type);

    bool is_explained = false;
    for (int number = 0; number < MOST_PLAIN_RUNS && !is_explained; number++) {
        const hlo_literal *plain = evaluate_plainly(memory, reference, number);
        TRY(plain);
        is_explained = true;
        for (int i = 0; i < count; i++) {
            take_plain_run(&results[i], plain->elements[i]);
            is_explained &= is_like_plain(&results[i], got[i]);
        }
    }

    const hlo_literal *const *unfused = is_explained ? got : run(context, true);
    TRY(unfused);
    for (int i = 0; i < count; i++) {
        const bool is_plain = is_like_plain(&results[i], got[i]);
        TRY(is_plain ||
            check_against_unfused(&results[i], i, got[i], unfused[i], reference->error));
        text_format(verdicts, "%s\n",
                    !is_plain                  ? "shared"
                    : is_hopeless(&results[i]) ? "excused"
                                               : "accurate");
    }
    return true;
}
