/* Emits elementwise HLO from formulas written as text. The text is the compiler's own, so a fault
 * in it is a bug, and stops at an assertion. */
#include "hlo/notation.h"

#include <assert.h>
#include <ctype.h>
#include <float.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_NAME = 32, MAX_VARIABLES = 32 };

typedef struct {
    char characters[MAX_NAME];
} word;

typedef struct {
    hlo_builder *builder;
    const char *const *formulas;
    const char *next;
    struct {
        word name;
        hlo_instruction *value;
    } variables[MAX_VARIABLES];
    int variable_count;
} reader;

/* By precedence, and each before any that it starts with. */
static const struct {
    const char *spelling;
    int precedence;
    hlo_opcode opcode;
    hlo_direction direction;
} operators[] = {
    {"||", 1, HLO_OR},
    {"&&", 2, HLO_AND},
    {"==", 3, HLO_COMPARE, HLO_EQ},
    {"!=", 3, HLO_COMPARE, HLO_NE},
    {"<=", 3, HLO_COMPARE, HLO_LE},
    {"<", 3, HLO_COMPARE, HLO_LT},
    {">=", 3, HLO_COMPARE, HLO_GE},
    {">", 3, HLO_COMPARE, HLO_GT},
    {"+", 4, HLO_ADD},
    {"-", 4, HLO_SUBTRACT},
    {"*", 5, HLO_MULTIPLY},
    {"/", 5, HLO_DIVIDE},
};

static bool accept(reader *in, const char *token)
{
    in->next += strspn(in->next, " ");
    REQUIRE(strncmp(in->next, token, strlen(token)) == 0);
    in->next += strlen(token);
    return true;
}

static void expect(reader *in, const char *token)
{
    if (!accept(in, token))
        assert(!"a formula is malformed");
}

static word read_name(reader *in)
{
    word name = {0};
    in->next += strspn(in->next, " ");
    for (int i = 0; i < MAX_NAME - 1 && (isalnum(*in->next) || *in->next == '_'); i++, in->next++)
        name.characters[i] = *in->next == '_' ? '-' : *in->next;
    return name;
}

static bool is_word(const word *name, const char *spelling)
{
    return strcmp(name->characters, spelling) == 0;
}

static hlo_instruction *number(const reader *in, double value)
{
    return hlo_splat_like(in->builder, in->variables[0].value, value);
}

static hlo_instruction *named_value(const reader *in, const word *name)
{
    for (int i = in->variable_count - 1; i >= 0; i--)
        if (is_word(name, in->variables[i].name.characters))
            return in->variables[i].value;
    const bool is_double = hlo_type_of(in->variables[0].value) == HLO_F64;
    if (is_word(name, "largest"))
        return number(in, is_double ? DBL_MAX : FLT_MAX);
    if (is_word(name, "smallest"))
        return number(in, is_double ? DBL_MIN : FLT_MIN);
    assert(is_word(name, "inf") || is_word(name, "nan"));
    return number(in, strtod(name->characters, NULL));
}

static hlo_instruction *sign_bit(hlo_builder *builder, hlo_instruction *x)
{
    x = hlo_bitcast_convert(builder, x,
                            hlo_integer_type(HLO_SIGNED, hlo_type_bits(hlo_type_of(x))));
    return hlo_compare(builder, HLO_LT, x, hlo_splat_like(builder, x, 0));
}

static formula_values one(hlo_instruction *value)
{
    return (formula_values){{value}, 1};
}

static formula_values call(const reader *in, const word *name, formula_values arguments)
{
    hlo_opcode opcode;
    if (hlo_opcode_from_name(name->characters, strlen(name->characters), &opcode))
        return one(
            hlo_build(in->builder, &(hlo_request){opcode, {arguments.items, arguments.count}}));
    if (is_word(name, "signbit"))
        return one(sign_bit(in->builder, arguments.items[0]));
    const formula_values results =
        build_formula(in->builder, in->formulas, name->characters, arguments);
    assert(results.count);
    return results;
}

static formula_values read_list(reader *in);
static formula_values read_expression(reader *in);

/* Horner's rule, on what follows "polynomial(". */
static formula_values read_polynomial(reader *in)
{
    hlo_instruction *x = read_expression(in).items[0];
    expect(in, ",");
    hlo_instruction *sum = read_expression(in).items[0];
    while (accept(in, ",")) {
        sum = hlo_multiply(in->builder, sum, x);
        sum = hlo_add(in->builder, sum, read_expression(in).items[0]);
    }
    expect(in, ")");
    return one(sum);
}

static formula_values read_operand(reader *in)
{
    if (accept(in, "-"))
        return one(hlo_unary(in->builder, HLO_NEGATE, read_operand(in).items[0]));
    if (accept(in, "!"))
        return one(hlo_unary(in->builder, HLO_NOT, read_operand(in).items[0]));
    if (isdigit(*in->next)) {
        char *end;
        const double value = strtod(in->next, &end);
        in->next = end;
        return one(number(in, value));
    }
    const word name = read_name(in);
    if (!accept(in, "("))
        return one(named_value(in, &name));
    if (is_word(&name, "polynomial"))
        return read_polynomial(in);
    const formula_values values = read_list(in);
    expect(in, ")");
    return name.characters[0] ? call(in, &name, values) : values;
}

/* Reads operators of at least a precedence. */
static formula_values read_operations(reader *in, int precedence)
{
    formula_values left = read_operand(in);
    for (size_t i = 0; i < COUNT_OF(operators);) {
        if (operators[i].precedence < precedence || !accept(in, operators[i].spelling)) {
            i++;
            continue;
        }
        hlo_instruction *x = left.items[0];
        hlo_instruction *y = read_operations(in, operators[i].precedence + 1).items[0];
        left = one(operators[i].opcode == HLO_COMPARE
                       ? hlo_compare(in->builder, operators[i].direction, x, y)
                       : hlo_binary(in->builder, operators[i].opcode, x, y));
        i = 0;
    }
    return left;
}

/* A choice may be between pairs: c ? (x, y) : f(z). */
static formula_values read_expression(reader *in)
{
    const formula_values condition = read_operations(in, 1);
    if (!accept(in, "?"))
        return condition;
    formula_values chosen = read_expression(in);
    expect(in, ":");
    const formula_values other = read_expression(in);
    assert(chosen.count == other.count);
    for (int i = 0; i < chosen.count; i++)
        chosen.items[i] =
            hlo_select(in->builder, condition.items[0], chosen.items[i], other.items[i]);
    return chosen;
}

/* An expression with two values adds both to the list. */
static formula_values read_list(reader *in)
{
    formula_values list = {0};
    do {
        const formula_values values = read_expression(in);
        assert(list.count + values.count <= FORMULA_MAX_VALUES);
        FOR_EACH (value, &values)
            list.items[list.count++] = *value;
    } while (accept(in, ","));
    return list;
}

/* Gives the names that are listed at `names` their values. */
static void bind(reader *in, const char *names, formula_values values)
{
    reader list = {.next = names};
    FOR_EACH (value, &values) {
        assert(in->variable_count < MAX_VARIABLES);
        in->variables[in->variable_count].name = read_name(&list);
        in->variables[in->variable_count++].value = *value;
        accept(&list, ",");
    }
}

formula_values build_formula(hlo_builder *builder, const char *const *formulas, const char *name,
                             formula_values arguments)
{
    for (const char *const *formula = formulas; *formula; formula++) {
        reader in = {builder, formulas, *formula};
        const word found = read_name(&in);
        if (!is_word(&found, name))
            continue;
        bind(&in, in.next + 1, arguments);
        in.next = strchr(in.next, ':') + 1;
        while (strchr(in.next, ';')) {
            const char *names = in.next;
            in.next = strchr(names, '=') + 1;
            bind(&in, names, read_list(&in));
            expect(&in, ";");
        }
        const formula_values results = read_list(&in);
        expect(&in, "");
        assert(!*in.next);
        return results;
    }
    return (formula_values){0};
}
