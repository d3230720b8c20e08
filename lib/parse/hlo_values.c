/* Lists, shapes and literals in HLO text. */
#include "parse/hlo_parser.h"

#include "hlo/number.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

bool parse_list(hlo_parser *parser, hlo_list *list)
{
    scanner *in = parser->in;
    VECTOR(int64_t) items = {0};
    TRY(scan_expect(in, '{'));
    while (scan_next_item(in, '}', items.count)) {
        PUSH(parser->scratch, &items, 0);
        TRY(scan_integer(in, &LAST(&items)));
    }
    *list = (hlo_list){items.items, items.count};
    return scan_is_well(in);
}

bool starts_shape(const scanner *in)
{
    return *in->at == '(' || (*in->at != '%' && scan_peek_past_name(in) == '[');
}

/* Braces after a shape may instead open a computation. */
static bool starts_layout(const scanner *in)
{
    scanner ahead = *in;
    return scan_accept(&ahead, '{') &&
           (is_digit(*ahead.at) || *ahead.at == ':' || (*ahead.at == '}' && in->at[-1] == ']'));
}

/* {1,0:T(8,128)E(4)S(1)}: what follows the colon is for other devices, or implied by the type. */
static bool parse_layout(scanner *in, int rank, int64_t *layout)
{
    const char *start = in->at;
    uint64_t seen = 0;
    int count = 0;
    TRY(scan_expect(in, '{'));
    bool is_permutation = true;
    while (is_permutation && *in->at != ':' && *in->at != '}') {
        int64_t dimension;
        TRY((count == 0 || scan_expect(in, ',')) && scan_integer(in, &dimension));
        is_permutation = dimension >= 0 && dimension < rank && !(seen >> dimension & 1);
        if (is_permutation) {
            seen |= UINT64_C(1) << dimension;
            layout[count++] = dimension;
        }
    }
    if (!is_permutation || count != rank)
        return scan_fails(in, start, "this layout does not list each of %d dimensions once", rank);
    span dropped;
    TRY(!scan_accept(in, ':') || *in->at == '}' || scan_verbatim(in, &dropped));
    return scan_expect(in, '}');
}

static bool parse_sizes(scanner *in, int64_t *sizes, int *rank)
{
    const char *start = in->at;
    TRY(scan_expect(in, '['));
    for (*rank = 0; scan_next_item(in, ']', *rank); ++*rank) {
        if (*in->at == '?' || *in->at == '<')
            return scan_fails(in, in->at,
                              "dynamic dimensions are not supported: export the program with fixed "
                              "sizes, padding to the largest if they vary");
        if (*rank == HLO_MAX_GIVEN_RANK)
            return scan_fails(in, start, "this rank is over the limit of %d", HLO_MAX_GIVEN_RANK);
        if (*in->at == '-')
            return scan_fails(in, in->at, "a size cannot be negative");
        TRY(scan_integer(in, &sizes[*rank]));
    }
    TRY(scan_is_well(in));
    return hlo_sizes_are_valid((hlo_list){sizes, *rank}) ||
           scan_fails(in, start, "this array is too large: the limit is 2^48 elements");
}

static bool parse_array_shape(hlo_parser *parser, const hlo_shape **shape)
{
    scanner *in = parser->in;
    int64_t sizes[HLO_MAX_GIVEN_RANK], layout[HLO_MAX_GIVEN_RANK];
    hlo_shape array = {.sizes.items = sizes};
    span name;
    TRY(scan_name(in, "a shape", &name));
    if (!hlo_type_from_name(name.characters, name.length, &array.type))
        return scan_fails(in, name.characters, "unknown element type '%.*s'", SPAN_TEXT(name));
    TRY(parse_sizes(in, sizes, &array.sizes.count));
    if (array.type == HLO_TOKEN && array.sizes.count)
        return scan_fails(in, name.characters, "a token has no dimensions");
    const bool has_layout = starts_layout(in);
    TRY(!has_layout || parse_layout(in, array.sizes.count, layout));
    *shape = hlo_shape_with_layout(parser->memory, &array,
                                   (hlo_list){layout, has_layout ? array.sizes.count : 0});
    return true;
}

static bool parse_nested_shape(hlo_parser *parser, int depth, const hlo_shape **shape)
{
    scanner *in = parser->in;
    if (*in->at == '(' && depth == HLO_MAX_NESTING)
        return scan_fails(in, in->at, "tuples nest deeper than the limit of %d", HLO_MAX_NESTING);
    if (!scan_accept(in, '('))
        return parse_array_shape(parser, shape);
    VECTOR(const hlo_shape *) elements = {0};
    while (scan_next_item(in, ')', elements.count)) {
        PUSH(parser->scratch, &elements, NULL);
        TRY(parse_nested_shape(parser, depth + 1, &LAST(&elements)));
    }
    *shape = hlo_tuple_shape(parser->memory, elements.items, elements.count);
    return scan_is_well(in);
}

bool parse_shape(hlo_parser *parser, const hlo_shape **shape)
{
    return parse_nested_shape(parser, 0, shape);
}

static bool out_of_range(const scanner *in, const char *start, hlo_type type)
{
    return scan_fails(in, start, "this value is out of range for %s", hlo_type_name(type));
}

static bool parse_integer_bits(scanner *in, hlo_type type, uint64_t *bits)
{
    const char *start = in->at;
    bool is_negative;
    uint64_t magnitude;
    TRY(scan_magnitude(in, &is_negative, &magnitude));
    const uint64_t most_negative = hlo_is_signed(type) ? hlo_highest_bits(type) + 1 : 0;
    *bits = is_negative ? -magnitude : magnitude;
    return magnitude <= (is_negative ? most_negative : hlo_highest_bits(type)) ||
           out_of_range(in, start, type);
}

/* nan, -nan, or nan(0x7f) with the bits of the mantissa. */
static bool parse_nan_bits(scanner *in, hlo_type type, uint64_t *bits)
{
    const char *start = in->at, *after = start + (*start == '-') + strlen("nan");
    const hlo_float_format *format = &hlo_types[type].format;
    *bits = hlo_float_encode(type, copysign(NAN, *start == '-' ? -1 : 1));
    if (*after == '(') {
        char *end;
        const uint64_t payload = strtoull(after + 1, &end, 16);
        const uint64_t mask = (UINT64_C(1) << format->mantissa_bits) - 1;
        if (*end != ')' || (format->style == HLO_IEEE && (payload == 0 || payload > mask)))
            return scan_fails(in, start, "%s has no such NaN", hlo_type_name(type));
        if (format->style == HLO_IEEE)
            *bits = (*bits & ~mask) | payload;
        after = end + 1;
    }
    scan_move_to(in, after);
    return true;
}

static bool parse_real_bits(scanner *in, hlo_type type, uint64_t *bits)
{
    const char *start = in->at;
    if (type == HLO_PRED && !is_digit(*start)) {
        bool truth;
        TRY(scan_boolean(in, &truth));
        *bits = truth;
        return true;
    }
    if (!hlo_is_float(type))
        return parse_integer_bits(in, type, bits);
    if (!strncmp(start + (*start == '-'), "nan", strlen("nan")))
        return parse_nan_bits(in, type, bits);
    double value;
    TRY(scan_real(in, &value));
    *bits = hlo_float_encode(type, value);
    return !isfinite(value) || value == 0 || isfinite(hlo_float_decode(type, *bits)) ||
           out_of_range(in, start, type);
}

static bool parse_element(scanner *in, hlo_literal *array, int64_t *position)
{
    const hlo_type type = array->shape->type;
    const int part_count = hlo_is_complex(type) ? 2 : 1;
    for (int part = 0; part < part_count; part++) {
        uint64_t bits = 0;
        TRY(part_count == 1 || scan_expect(in, part ? ',' : '('));
        TRY(parse_real_bits(in, hlo_real_type(type), &bits));
        hlo_literal_set_bits(array, (*position)++, bits);
    }
    return part_count == 1 || scan_expect(in, ')');
}

static bool parse_elements(scanner *in, hlo_literal *array, int dimension, int64_t *position)
{
    const hlo_list sizes = array->shape->sizes;
    if (dimension == sizes.count)
        return parse_element(in, array, position);
    const char *start = in->at;
    const int64_t size = sizes.items[dimension];
    int64_t count = 0;
    TRY(scan_expect(in, '{'));
    for (; scan_next_item(in, '}', count); count++) {
        if (count == size)
            return scan_fails(in, in->at, "too many elements: dimension %d has %" PRId64, dimension,
                              size);
        TRY(parse_elements(in, array, dimension + 1, position));
    }
    TRY(scan_is_well(in));
    return count == size || (count == 0 && hlo_element_count(array->shape) == 0) ||
           scan_fails(in, start,
                      "expected %" PRId64 " elements in dimension %d, but found %" PRId64, size,
                      dimension, count);
}

static bool is_elided(const scanner *in)
{
    scanner ahead = *in;
    scan_accept(&ahead, '{');
    return !strncmp(ahead.at, "...", strlen("..."));
}

static bool parse_value(hlo_parser *parser, const hlo_shape *shape, hlo_literal **literal)
{
    scanner *in = parser->in;
    if (is_elided(in))
        return scan_fails(in, in->at,
                          "this constant's values were left out: print the module with "
                          "print_large_constants, or dump it with --xla_dump_large_constants");
    if (hlo_is_tuple(shape)) {
        *literal = NEW(parser->memory, hlo_literal);
        **literal = (hlo_literal){
            shape, .elements = NEW_ARRAY(parser->memory, hlo_literal *, shape->elements.count)};
        TRY(scan_expect(in, '('));
        for (int i = 0; i < shape->elements.count; i++)
            TRY((i == 0 || scan_expect(in, ',')) &&
                parse_value(parser, shape->elements.items[i], &(*literal)->elements[i]));
        return scan_expect(in, ')');
    }
    /* Each element takes a character or more, so a short text cannot ask for much memory. */
    const int64_t count = hlo_element_count(shape);
    if (count > 1024 && (uint64_t)count > in->file->length)
        return scan_fails(in, in->at,
                          "this constant has too few values for its %" PRId64 " elements", count);
    if (!(*literal = hlo_literal_create(parser->memory, shape)))
        return scan_fails(in, in->at, "this constant does not fit in memory");
    if (shape->type == HLO_TOKEN)
        return scan_accept_word(in, "token") || scan_expected(in, "'token'");
    return parse_elements(in, *literal, 0, &(int64_t){0});
}

bool parse_literal(hlo_parser *parser, const hlo_shape *shape, const hlo_literal **literal)
{
    hlo_literal *made = NULL;
    TRY(parse_value(parser, shape, &made));
    *literal = made;
    return true;
}
