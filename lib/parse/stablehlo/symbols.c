#include "parse/stablehlo/symbols.h"

#include "base/integer.h"
#include "parse/stablehlo/tree.h"

enum { MAX_POWER = 62 };

void bind_symbol(map *symbols, span name, int64_t value)
{
    void **slot = map_slot(symbols, name.characters, name.length);
    if (!*slot)
        *slot = COPY_ARRAY(symbols->memory, &value, 1);
}

bool formula_mentions(const char *formula, span name)
{
    while (*formula) {
        const span word = mlir_peek_name(formula);
        if (word.length && word.length == name.length && !is_digit(*formula) &&
            formula[word.length] != '(' && !memcmp(formula, name.characters, name.length))
            return true;
        formula += word.length ? word.length : 1;
    }
    return false;
}

static bool read_sum(const map *symbols, scanner *in, int depth, int64_t *sum);

/* As in Python, a quotient is rounded down, and a remainder has the divisor's sign. */
static bool apply(span function, int64_t a, int64_t b, int64_t *value)
{
    if (span_is(function, "max") || span_is(function, "min")) {
        *value = span_is(function, "max") ? maximum(a, b) : minimum(a, b);
        return true;
    }
    REQUIRE(b && a != INT64_MIN);
    const bool overshoots = a % b && (a < 0) != (b < 0);
    *value = span_is(function, "mod") ? a % b + (overshoots ? b : 0) : a / b - overshoots;
    return span_is(function, "mod") || span_is(function, "floordiv");
}

static bool read_factor(const map *symbols, scanner *in, int depth, int64_t *value)
{
    if (is_digit(*in->at))
        return scan_integer(in, value);
    const span name = mlir_peek_name(in->at);
    scan_move_to(in, in->at + name.length);
    if (scan_accept(in, '(')) {
        int64_t a, b;
        return read_sum(symbols, in, depth + 1, &a) && scan_accept(in, ',') &&
               read_sum(symbols, in, depth + 1, &b) && scan_accept(in, ')') &&
               apply(name, a, b, value);
    }
    const int64_t *bound = map_get(symbols, name.characters, name.length);
    *value = bound ? *bound : 0;
    return bound;
}

static bool read_product(const map *symbols, scanner *in, int depth, int64_t *product)
{
    do {
        int64_t factor, power = 1;
        REQUIRE(read_factor(symbols, in, depth, &factor));
        REQUIRE(!scan_accept(in, '^') || (scan_integer(in, &power) && power <= MAX_POWER));
        for (; power > 0; power--)
            REQUIRE(!__builtin_mul_overflow(*product, factor, product));
    } while (scan_accept(in, '*'));
    return true;
}

static bool read_sum(const map *symbols, scanner *in, int depth, int64_t *sum)
{
    REQUIRE(depth < HLO_MAX_NESTING);
    *sum = 0;
    do {
        int64_t term = scan_accept(in, '-') ? -1 : 1;
        REQUIRE(read_product(symbols, in, depth, &term) &&
                !__builtin_add_overflow(*sum, term, sum));
    } while (*in->at == '-' || scan_accept(in, '+'));
    return true;
}

bool evaluate_formula(const map *symbols, const char *formula, int64_t *value)
{
    diagnostic ignored = {.failed = true};
    const source_file file = {"", formula, strlen(formula)};
    scanner in = scan_start(&file, &ignored);
    return read_sum(symbols, &in, 0, value) && scan_at_end(&in);
}
