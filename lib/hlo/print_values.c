#include "hlo/print_values.h"

#include "hlo/collective.h"
#include "hlo/number.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* A NaN shows its mantissa where that is not the usual one. */
static void print_nan(hlo_type type, uint64_t bits, text *out)
{
    const hlo_float_format *format = &hlo_types[type].format;
    const bool has_sign = format->style == HLO_IEEE || format->style == HLO_FINITE_NAN;
    const uint64_t payload = bits & ((UINT64_C(1) << format->mantissa_bits) - 1);
    text_append(out, has_sign && bits >> (hlo_type_bits(type) - 1) ? "-nan" : "nan");
    if (format->style == HLO_IEEE && payload != UINT64_C(1) << (format->mantissa_bits - 1))
        text_format(out, "(0x%" PRIx64 ")", payload);
}

static void print_float(hlo_type type, uint64_t bits, text *out)
{
    const double value = hlo_float_decode(type, bits);
    if (isnan(value)) {
        print_nan(type, bits, out);
        return;
    }
    char digits[32];
    for (int precision = type == HLO_F64 ? 15 : 6; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        if (hlo_float_encode(type, strtod(digits, NULL)) == bits)
            break;
    }
    text_append(out, digits);
}

static void print_element(const hlo_literal *array, int64_t position, text *out)
{
    const hlo_type type = array->shape->type;
    if (hlo_is_complex(type)) {
        for (int part = 0; part < 2; part++) {
            text_append(out, part ? ", " : "(");
            print_float(hlo_real_type(type), hlo_literal_bits(array, 2 * position + part), out);
        }
        text_append(out, ")");
    } else if (hlo_is_float(type)) {
        print_float(type, hlo_literal_bits(array, position), out);
    } else if (type == HLO_PRED) {
        text_append(out, hlo_literal_bits(array, position) ? "true" : "false");
    } else if (type == HLO_U64) {
        text_format(out, "%" PRIu64, hlo_literal_bits(array, position));
    } else {
        hlo_print_integer(hlo_literal_integer(array, position), out);
    }
}

static void print_elements(const hlo_literal *array, int dimension, int64_t *position, text *out)
{
    const hlo_list sizes = array->shape->sizes;
    if (dimension == sizes.count) {
        print_element(array, (*position)++, out);
        return;
    }
    text_append(out, "{");
    for (int64_t i = 0; i < sizes.items[dimension]; i++) {
        text_append(out, i ? ", " : "");
        print_elements(array, dimension + 1, position, out);
    }
    text_append(out, "}");
}

void hlo_print_literal(const hlo_literal *literal, text *out)
{
    const hlo_shape *shape = literal->shape;
    if (hlo_is_tuple(shape)) {
        text_append(out, "(");
        for (int i = 0; i < shape->elements.count; i++) {
            text_append(out, i ? ", " : "");
            hlo_print_literal(literal->elements[i], out);
        }
        text_append(out, ")");
    } else if (shape->type == HLO_TOKEN) {
        text_append(out, "token");
    } else if (hlo_element_count(shape) == 0) {
        text_append(out, "{}");
    } else {
        print_elements(literal, 0, &(int64_t){0}, out);
    }
}

static bool needs_escape(char byte)
{
    return (unsigned char)byte < ' ' || byte == '"' || byte == '\\' || byte == 0x7f;
}

void hlo_print_quoted(const char *string, text *out)
{
    text_append(out, "\"");
    while (*string) {
        const char *start = string;
        while (!needs_escape(*string))
            string++;
        text_append_bytes(out, start, (size_t)(string - start));
        if (*string == '"' || *string == '\\')
            text_format(out, "\\%c", *string++);
        else if (*string)
            text_format(out, "\\%03o", (unsigned)*string++);
    }
    text_append(out, "\"");
}

static void print_slice(const hlo_attributes *slice, text *out)
{
    text_append(out, "{");
    for (int i = 0; i < slice->starts.count; i++) {
        text_format(out, "%s[%" PRId64 ":%" PRId64, i ? ", " : "", slice->starts.items[i],
                    slice->limits.items[i]);
        if (slice->strides.items[i] != 1)
            text_format(out, ":%" PRId64, slice->strides.items[i]);
        text_append(out, "]");
    }
    text_append(out, "}");
}

/* Lists of one length, as "a0_b0xa1_b1". */
static void print_by_dimension(const hlo_list *lists, int count, text *out)
{
    for (int dimension = 0; dimension < lists[0].count; dimension++) {
        for (int i = 0; i < count; i++) {
            text_append(out, i ? "_" : dimension ? "x" : "");
            hlo_print_integer(lists[i].items[dimension], out);
        }
    }
}

static void print_padding(const hlo_attributes *pad, text *out)
{
    const hlo_list lists[] = {pad->padding_low, pad->padding_high, pad->padding_interior};
    print_by_dimension(lists, hlo_list_all_are(pad->padding_interior, 0) ? 2 : 3, out);
}

static void print_window(const hlo_window *window, text *out)
{
    text_append(out, "{");
    for (int i = 0; i < HLO_WINDOW_SYNTAX_COUNT; i++) {
        const hlo_window_syntax *syntax = &hlo_window_lists[i];
        const hlo_list *list = (const hlo_list *)((const char *)window + syntax->offset);
        if (!hlo_list_all_are(*list, syntax->usual)) {
            text_format(out, "%s%s=", i ? " " : "", syntax->name);
            print_by_dimension(list, 1, out);
        }
    }
    if (!hlo_list_all_are(window->padding_low, 0) || !hlo_list_all_are(window->padding_high, 0)) {
        text_append(out, " pad=");
        print_by_dimension((const hlo_list[]){window->padding_low, window->padding_high}, 2, out);
    }
    text_append(out, "}");
}

static void print_labels(const hlo_convolution_labels labels[3], text *out)
{
    static const char *const separators[] = {"", "_", "->"};
    for (int i = 0; i < 3; i++) {
        text_append(out, separators[i]);
        for (int dimension = 0; dimension < labels[i].spatial.count + 2; dimension++) {
            const int spatial = hlo_list_find(labels[i].spatial, dimension);
            if (spatial >= 0)
                hlo_print_integer(spatial, out);
            else
                text_append_bytes(out, &hlo_label_letters[i][dimension == labels[i].feature], 1);
        }
    }
}

static void print_groups(hlo_groups groups, text *out)
{
    text_append(out, "{");
    HLO_FOR_EACH_GROUP (group, groups) {
        text_append(out, group.items == groups.members.items ? "" : ",");
        hlo_list_print(group, "{}", out);
    }
    text_append(out, "}");
}

static bool has_something_to_say(const hlo_syntax *syntax, const hlo_attributes *attributes,
                                 const void *field)
{
    const bool always = syntax->presence != HLO_OPTIONAL;
    switch (syntax->kind) {
    case HLO_SYNTAX_INTEGER: return always || *(const int64_t *)field;
    case HLO_SYNTAX_COUNT: return *(const int64_t *)field > 1;
    case HLO_SYNTAX_BOOLEAN: return always || *(const bool *)field;
    case HLO_SYNTAX_LIST: return always || ((const hlo_list *)field)->count;
    case HLO_SYNTAX_CHOICE: return always || *(const unsigned *)field;
    case HLO_SYNTAX_STRING:
    case HLO_SYNTAX_VERBATIM: return *(const char *const *)field != NULL;
    case HLO_SYNTAX_PADDING: return attributes->padding_low.count;
    case HLO_SYNTAX_WINDOW: return attributes->window.sizes.count;
    case HLO_SYNTAX_PRECISION: return attributes->precision[0] || attributes->precision[1];
    case HLO_SYNTAX_COMPARISON: return attributes->total_order;
    default: return always;
    }
}

void hlo_print_attribute(const hlo_syntax *syntax, const hlo_attributes *attributes, text *out)
{
    const void *field = (const char *)attributes + syntax->place;
    if (syntax->presence == HLO_NEVER_PRINTED || !has_something_to_say(syntax, attributes, field))
        return;
    text_append(out, ", ");
    text_append(out, syntax->name);
    text_append(out, "=");
    switch (syntax->kind) {
    case HLO_SYNTAX_INTEGER:
    case HLO_SYNTAX_COUNT: hlo_print_integer(*(const int64_t *)field, out); break;
    case HLO_SYNTAX_BOOLEAN: text_append(out, *(const bool *)field ? "true" : "false"); break;
    case HLO_SYNTAX_REAL:
        print_float(HLO_F64, hlo_float_encode(HLO_F64, *(const double *)field), out);
        break;
    case HLO_SYNTAX_LIST: hlo_list_print(*(const hlo_list *)field, "{}", out); break;
    case HLO_SYNTAX_GROUPS: print_groups(*(const hlo_groups *)field, out); break;
    case HLO_SYNTAX_CHOICE: text_append(out, syntax->choices[*(const unsigned *)field]); break;
    case HLO_SYNTAX_STRING: hlo_print_quoted(*(const char *const *)field, out); break;
    case HLO_SYNTAX_VERBATIM: text_append(out, *(const char *const *)field); break;
    case HLO_SYNTAX_SLICE: print_slice(attributes, out); break;
    case HLO_SYNTAX_PADDING: print_padding(attributes, out); break;
    case HLO_SYNTAX_WINDOW: print_window(&attributes->window, out); break;
    case HLO_SYNTAX_LABELS: print_labels(attributes->labels, out); break;
    case HLO_SYNTAX_PRECISION:
        text_format(out, "{%s,%s}", syntax->choices[attributes->precision[0]],
                    syntax->choices[attributes->precision[1]]);
        break;
    case HLO_SYNTAX_COMPARISON: text_append(out, syntax->choices[0]); break;
    default: break;
    }
}
