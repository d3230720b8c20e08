/* MLIR's types, as shapes. */
#include "parse/stablehlo/tree.h"

#include <ctype.h>
#include <stdio.h>

/* i32, si32 and ui32 are s32, s32 and u32. A float has HLO's name, in mixed case. */
static bool find_element_type(span name, hlo_type *type)
{
    char spelled[24];
    const char *word = name.characters;
    TRY(name.length < sizeof spelled);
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

/* 4x?xf32> */
static bool read_tensor(arena *memory, scanner *in, const hlo_shape **type)
{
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
    TRY(read_element_type(in, &element));
    if (*in->at == ',')
        return scan_fails(in, in->at,
                          "bounded dynamic dimensions and other encodings of a tensor are not "
                          "supported: export the program with fixed or symbolic sizes");
    *type = hlo_array_shape(memory, element, (hlo_list){sizes, rank});
    return scan_expect(in, '>');
}

/* A module has few types, and spells them many times. */
static bool read_shared_tensor(mlir_tree *tree, scanner *in, const hlo_shape **type)
{
    const size_t length = strcspn(in->at, "<>");
    if (in->at[length] != '>')
        return read_tensor(tree->memory, in, type);
    const char *spelling = in->at;
    if ((*type = map_get(&tree->types, spelling, length))) {
        scan_move_to(in, spelling + length + 1);
        return true;
    }
    TRY(read_tensor(tree->memory, in, type));
    *map_slot(&tree->types, spelling, length) = (void *)*type;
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
    if (depth == HLO_MAX_NESTING)
        return scan_fails(in, in->at, "tuples nest deeper than the limit of %d", HLO_MAX_NESTING);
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
        TRY(mlir_is_static(*element));
    return hlo_list_find(type->sizes, MLIR_DYNAMIC) < 0;
}

bool mlir_type_admits(const hlo_shape *type, const hlo_shape *shape)
{
    TRY(type->type == shape->type && type->sizes.count == shape->sizes.count &&
        type->elements.count == shape->elements.count);
    for (int i = 0; i < type->sizes.count; i++)
        TRY(type->sizes.items[i] == MLIR_DYNAMIC || type->sizes.items[i] == shape->sizes.items[i]);
    for (int i = 0; i < type->elements.count; i++)
        TRY(mlir_type_admits(type->elements.items[i], shape->elements.items[i]));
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
