#include "parse/stablehlo/symbols.h"

#include "parse/stablehlo/tree.h"

typedef const size_formula *formula;

enum { MAX_POWER = 62, MAX_TERMS = 256 };

static void **slot_of(export_symbols *symbols, span name)
{
    return map_slot(&symbols->values, name.characters, name.length);
}

void bind_symbol(export_symbols *symbols, span name, formula value)
{
    void **slot = slot_of(symbols, name);
    *slot = *slot ? *slot : (void *)value;
}

/* The next symbol from `*at` on, or none. */
static span next_symbol(const char **at)
{
    while (**at) {
        const span word = mlir_peek_name(*at);
        *at += word.length ? word.length : 1;
        if (word.length && !is_digit(*word.characters) && **at != '(')
            return word;
    }
    return (span){0};
}

bool formula_mentions(const char *spelled, span name)
{
    for (span word; (word = next_symbol(&spelled)).length;)
        if (word.length == name.length && !memcmp(word.characters, name.characters, name.length))
            return true;
    return false;
}

static formula read_sum(const export_symbols *symbols, scanner *in, int depth);

static formula apply(size_context *formulas, span function, formula a, formula b)
{
    if (span_is(function, "max") || span_is(function, "min"))
        return (span_is(function, "max") ? size_maximum : size_minimum)(formulas, a, b);
    const int64_t sign = b->range.high < 0 ? -1 : 1;
    a = size_affine(formulas, sign, a, 0);
    b = size_affine(formulas, sign, b, 0);
    if (b->range.high <= 0)
        return NULL;
    return span_is(function, "mod") ? size_affine(formulas, sign, size_modulo(formulas, a, b), 0)
           : span_is(function, "floordiv") ? size_divide(formulas, a, b)
                                           : NULL;
}

static formula read_factor(const export_symbols *symbols, scanner *in, int depth)
{
    int64_t number;
    if (is_digit(*in->at))
        return scan_integer(in, &number) ? size_constant(symbols->formulas, number) : NULL;
    const span name = mlir_peek_name(in->at);
    scan_move_to(in, in->at + name.length);
    if (!scan_accept(in, '('))
        return map_get(&symbols->values, name.characters, name.length);
    formula a = read_sum(symbols, in, depth + 1);
    formula b = a && scan_accept(in, ',') ? read_sum(symbols, in, depth + 1) : NULL;
    return b && scan_accept(in, ')') ? apply(symbols->formulas, name, a, b) : NULL;
}

static bool is_moderate(formula x)
{
    return x && x->terms.count <= MAX_TERMS && x->range.high <= HLO_MAX_ELEMENTS &&
           x->range.low >= -HLO_MAX_ELEMENTS;
}

static formula read_product(const export_symbols *symbols, scanner *in, int depth)
{
    formula product = size_constant(symbols->formulas, 1);
    do {
        formula factor = read_factor(symbols, in, depth);
        int64_t power = 1, most;
        if (!is_moderate(factor) ||
            (scan_accept(in, '^') && !(scan_integer(in, &power) && power <= MAX_POWER)))
            return NULL;
        for (; power > 0; power--)
            if (__builtin_mul_overflow(product->range.high, factor->range.high, &most) ||
                !is_moderate(product = size_multiply(symbols->formulas, product, factor)))
                return NULL;
    } while (scan_accept(in, '*'));
    return product;
}

static formula read_sum(const export_symbols *symbols, scanner *in, int depth)
{
    formula sum = size_constant(symbols->formulas, 0);
    do {
        const int64_t sign = scan_accept(in, '-') ? -1 : 1;
        formula term = depth < HLO_MAX_NESTING ? read_product(symbols, in, depth) : NULL;
        if (!term || !is_moderate(sum = size_combine(symbols->formulas, sign, term, sum)))
            return NULL;
    } while (*in->at == '-' || scan_accept(in, '+'));
    return sum;
}

formula evaluate_formula(const export_symbols *symbols, const char *spelled)
{
    diagnostic ignored = {.failed = true};
    const source_file file = {"", spelled, strlen(spelled)};
    scanner in = scan_start(&file, &ignored);
    formula value = read_sum(symbols, &in, 0);
    return value && scan_at_end(&in) ? value : NULL;
}

/* Should it be linear at these points and nowhere else, the export's assertions will say so. */
bool read_as_linear(export_symbols *symbols, const char *spelled, linear_formula *found)
{
    const char *next = spelled;
    do
        found->name = next_symbol(&next);
    while (found->name.length && *slot_of(symbols, found->name));
    REQUIRE(found->name.length);
    formula values[3];
    for (int i = 0; i < 3; i++) {
        *slot_of(symbols, found->name) = (void *)size_constant(symbols->formulas, i);
        values[i] = evaluate_formula(symbols, spelled);
    }
    *slot_of(symbols, found->name) = NULL;
    REQUIRE(values[0] && values[1] && values[2]);
    formula step = size_subtract(symbols->formulas, values[1], values[0]);
    found->factor = step->constant;
    found->rest = values[0];
    return !size_varies(step) && step->constant > 0 &&
           size_subtract(symbols->formulas, values[2], values[1]) == step;
}

/* "b, mod(t, 2))" */
static word_list read_tuple(arena *memory, const char **at)
{
    word_list items = {0};
    const char *start = *at;
    for (int depth = 1; **at && depth; ++*at) {
        depth += (**at == '(') - (**at == ')');
        if (depth > 1 || (depth && **at != ','))
            continue;
        start += strspn(start, " ");
        if (start < *at)
            PUSH(memory, &items, arena_string(memory, start, (size_t)(*at - start)));
        start = *at + 1;
    }
    return items;
}

shape_formulas formulas_in_message(arena *memory, const char *message)
{
    static const char opening[] = ".shape = (";
    shape_formulas shapes = {0};
    for (const char *at = message; (at = strstr(at, opening));) {
        at += strlen(opening);
        PUSH(memory, &shapes, read_tuple(memory, &at));
    }
    return shapes;
}
