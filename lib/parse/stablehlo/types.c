/* MLIR's types, as shapes. */
#include "parse/stablehlo/tree.h"

#include <ctype.h>
#include <stdio.h>

const hlo_shape mlir_unwritten_type = {HLO_TOKEN};

/* i32, si32 and ui32 are s32, s32 and u32. A float has HLO's name, in mixed case. */
static bool find_element_type(span name, hlo_type *type)
{
    char spelled[24];
    const char *word = name.characters;
    REQUIRE(name.length < sizeof spelled);
    if (span_is(name, "i1") || span_is(name, "index")) {
        *type = name.length == 2 ? HLO_PRED : HLO_S64;
        return true;
    }
    const int prefix = word[0] == 'i' ? 1 : name.length > 1 && word[1] == 'i' ? 2 : 0;
    snprintf(spelled, sizeof spelled, "%s%.*s",
             !prefix          ? ""
             : word[0] == 'u' ? "u"
                              : "s",
             (int)name.length - prefix, word + prefix);
    for (char *each = spelled; *each; each++)
        *each = (char)tolower((unsigned char)*each);
    return hlo_type_from_name(spelled, strlen(spelled), type) &&
           (prefix ? hlo_is_integer(*type) : hlo_is_float(*type));
}

static bool read_real_type(scanner *in, hlo_type *type)
{
    const span name = mlir_peek_name(in->at + (*in->at == '!'));
    if (!name.length)
        return scan_expected(in, "an element type");
    if (*in->at == '!' || !find_element_type(name, type))
        return scan_fails(in, in->at, "unknown element type '%.*s'", SPAN_TEXT(name));
    scan_move_to(in, name.characters + name.length);
    return true;
}

static bool read_element_type(scanner *in, hlo_type *type)
{
    const char *start = in->at;
    if (!scan_accept_word(in, "complex"))
        return read_real_type(in, type);
    TRY(scan_expect(in, '<') && read_real_type(in, type) && scan_expect(in, '>'));
    if (*type != HLO_F32 && *type != HLO_F64)
        return scan_fails(in, start, "there is no complex type made of %s", hlo_type_name(*type));
    *type = *type == HLO_F32 ? HLO_C64 : HLO_C128;
    return true;
}

/* 0.5:-3, where the zero point may be left out. */
static bool read_scale(arena *memory, scanner *in, mlir_quantization *into)
{
    int64_t zero_point = 0;
    PUSH(memory, &into->scales, 0);
    TRY(scan_real(in, &LAST(&into->scales)));
    TRY(!scan_accept(in, ':') || scan_integer(in, &zero_point));
    PUSH(memory, &into->zero_points, (double)zero_point);
    return true;
}

/* <i8<-127:127>:f32, 0.5:3>, or <u8:f32:1, {0.5:3, 0.25}> with a pair for each index of
 * dimension 1. */
static bool read_quantized_type(arena *memory, scanner *in, hlo_type *stored,
                                mlir_quantization *into)
{
    TRY(scan_expect(in, '<'));
    const span name = mlir_peek_name(in->at);
    const bool is_known = hlo_type_from_name(name.characters, name.length, stored) /* u8 */ ||
                          find_element_type(name, stored);
    if (!is_known || !hlo_is_integer(*stored) || hlo_type_bits(*stored) > 32)
        return scan_expected(in, "an integer type of 2 to 32 bits");
    scan_move_to(in, in->at + name.length);

    const int64_t count = INT64_C(1) << hlo_type_bits(*stored);
    *into =
        (mlir_quantization){.least = hlo_is_unsigned(*stored) ? 0 : -count / 2, .dimension = -1};
    into->greatest = into->least + count - 1;
    if (scan_accept(in, '<'))
        TRY(scan_integer(in, &into->least) && scan_expect(in, ':') &&
            scan_integer(in, &into->greatest) && scan_expect(in, '>'));
    TRY(scan_expect(in, ':') && read_real_type(in, &into->expressed));
    if (!scan_accept(in, ':'))
        return scan_expect(in, ',') && read_scale(memory, in, into) && scan_expect(in, '>');
    TRY(scan_integer(in, &into->dimension) && scan_expect(in, ',') && scan_expect(in, '{'));
    while (scan_next_item(in, '}', into->scales.count))
        TRY(read_scale(memory, in, into));
    return scan_is_well(in) && scan_expect(in, '>');
}

/* 4x?xf32> */
static bool read_tensor(mlir_tree *tree, scanner *in, const hlo_shape **type)
{
    arena *memory = tree->memory;
    const char *start = in->at;
    int64_t sizes[HLO_MAX_GIVEN_RANK], least_sizes[HLO_MAX_GIVEN_RANK];
    int rank = 0;
    if (*start == '*')
        return scan_fails(in, start, "a tensor of unknown rank is not supported");
    for (; is_digit(*in->at) || *in->at == '?'; rank++) {
        if (rank == HLO_MAX_GIVEN_RANK)
            return scan_fails(in, start, "this rank is over the limit of %d", HLO_MAX_GIVEN_RANK);
        sizes[rank] = MLIR_DYNAMIC;
        TRY((scan_accept(in, '?') || scan_integer(in, &sizes[rank])) && scan_expect(in, 'x'));
        least_sizes[rank] = sizes[rank] == MLIR_DYNAMIC ? 0 : sizes[rank];
    }
    if (!hlo_sizes_are_valid((hlo_list){least_sizes, rank}))
        return scan_fails(in, start, "this array is too large: the limit is 2^48 elements");
    hlo_type element = HLO_F32;
    mlir_quantization *quantization =
        scan_accept_word(in, "!quant.uniform") ? NEW(memory, mlir_quantization) : NULL;
    TRY(quantization ? read_quantized_type(memory, in, &element, quantization)
                     : read_element_type(in, &element));
    if (*in->at == ',')
        return scan_fails(in, in->at,
                          "bounded dynamic dimensions and other encodings of a tensor are not "
                          "supported: export the program with fixed or symbolic sizes");
    *type = hlo_array_shape(memory, element, (hlo_list){sizes, rank});
    if (quantization)
        *MAP_SLOT(&tree->quantizations, *type) = quantization;
    return scan_expect(in, '>');
}

/* A module has few types, and spells them many times. */
static bool read_shared_tensor(mlir_tree *tree, scanner *in, const hlo_shape **type)
{
    const size_t length = strcspn(in->at, "<>");
    if (in->at[length] != '>')
        return read_tensor(tree, in, type);
    const char *spelling = in->at;
    if ((*type = map_get(&tree->types, spelling, length))) {
        scan_move_to(in, spelling + length + 1);
        return true;
    }
    TRY(read_tensor(tree, in, type));
    *map_slot(&tree->types, spelling, length) = (void *)*type;
    return true;
}

/* The types that the arithmetic of sizes is in. A scalar is an array with no dimensions. */
static bool accept_scalar_type(arena *memory, scanner *in, const hlo_shape **type)
{
    hlo_type element = HLO_S64;
    hlo_list sizes = HLO_NO_LIST;
    const span name = mlir_peek_name(in->at);
    if (scan_accept_word(in, "!shape.shape"))
        sizes = hlo_list_repeat(memory, MLIR_DYNAMIC, 1);
    else if (scan_accept_word(in, "!shape.witness"))
        element = HLO_PRED;
    else if (name.length && find_element_type(name, &element))
        scan_move_to(in, in->at + name.length);
    else
        REQUIRE(scan_accept_word(in, "!shape.size"));
    *type = hlo_array_shape(memory, element, sizes);
    return true;
}

static bool read_nested_type(mlir_tree *tree, scanner *in, int depth, const hlo_shape **type)
{
    if (scan_accept_word(in, "tensor"))
        return scan_expect(in, '<') && read_shared_tensor(tree, in, type);
    if (scan_accept_word(in, "!stablehlo.token") || scan_accept_word(in, "!mhlo.token")) {
        *type = hlo_array_shape(tree->memory, HLO_TOKEN, HLO_NO_LIST);
        return true;
    }
    if (accept_scalar_type(tree->memory, in, type))
        return true;
    if (depth == HLO_MAX_NESTING)
        return scan_fails(in, in->at, "tuples nest deeper than the limit of %d", HLO_MAX_NESTING);
    if (scan_accept_word(in, "!stablehlo.future")) /* which is its value, as all is done in order */
        return scan_expect(in, '<') && read_nested_type(tree, in, depth + 1, type) &&
               scan_expect(in, '>');
    if (!scan_accept_word(in, "tuple"))
        return scan_expected(in, "a tensor, tuple or token type");
    VECTOR(const hlo_shape *) elements = {0};
    TRY(scan_expect(in, '<'));
    while (scan_next_item(in, '>', elements.count)) {
        PUSH(tree->memory, &elements, NULL);
        TRY(read_nested_type(tree, in, depth + 1, &LAST(&elements)));
    }
    *type = hlo_tuple_shape(tree->memory, elements.items, elements.count);
    return scan_is_well(in);
}

bool mlir_read_type(mlir_tree *tree, scanner *in, const hlo_shape **type)
{
    return read_nested_type(tree, in, 0, type);
}

bool mlir_is_static(const hlo_shape *type)
{
    FOR_EACH (element, &type->elements)
        REQUIRE(mlir_is_static(*element));
    return hlo_list_find(type->sizes, MLIR_DYNAMIC) < 0;
}

bool mlir_type_admits(const hlo_shape *type, const hlo_shape *shape)
{
    if (type == &mlir_unwritten_type)
        return true;
    REQUIRE(type->type == shape->type && type->sizes.count == shape->sizes.count &&
            type->elements.count == shape->elements.count);
    for (int i = 0; i < type->sizes.count; i++)
        REQUIRE(type->sizes.items[i] == MLIR_DYNAMIC ||
                type->sizes.items[i] == shape->sizes.items[i]);
    for (int i = 0; i < type->elements.count; i++)
        REQUIRE(mlir_type_admits(type->elements.items[i], shape->elements.items[i]));
    return true;
}

const char *mlir_type_string(arena *memory, const hlo_shape *type)
{
    text out = {.memory = memory};
    const char *rest = hlo_shape_string(memory, type);
    for (const char *dynamic; (dynamic = strstr(rest, "-1")); rest = dynamic + strlen("-1"))
        text_format(&out, "%.*s?", (int)(dynamic - rest), rest);
    text_append(&out, rest);
    return text_string(&out);
}
