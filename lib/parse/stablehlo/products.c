/* Dots and convolutions, and the attributes that say how exact a result must be. */
#include "parse/stablehlo/translator.h"

#include <inttypes.h>

const char *translate_accuracy(site *at)
{
    static const char *const modes[] = {"DEFAULT", "HIGHEST", "TOLERANCE", NULL};
    mlir_tree *tree = at->tree;
    const mlir_dictionary fields = mlir_fields_of(tree, attribute(at, "result_accuracy"));
    const unsigned mode = mlir_choice(tree, mlir_find(fields, "mode"), modes);
    if (mode < 2)
        return mode ? "{mode=highest}" : NULL;
    return arena_format(at->context->scratch, "{tolerance={atol=%g,rtol=%g,ulps=%" PRId64 "}}",
                        mlir_real(tree, mlir_find(fields, "atol")),
                        mlir_real(tree, mlir_find(fields, "rtol")),
                        mlir_integer(tree, mlir_find(fields, "ulps")));
}

static void translate_precision(site *at)
{
    static const char *const levels[] = {"DEFAULT", "HIGH", "HIGHEST", NULL};
    const mlir_items sides = mlir_items_of(at->tree, attribute(at, "precision_config|precision"));
    for (int side = 0; side < 2 && side < sides.count; side++)
        at->request.attributes.precision[side] = mlir_choice(at->tree, sides.items[side], levels);
}

/* HLO names an algorithm for its types and its number of passes: dot_bf16_bf16_f32_x3. */
static const char *translate_algorithm(site *at, mlir_dictionary fields)
{
    static const char *const parts[] = {"lhs_precision_type", "rhs_precision_type",
                                        "accumulation_type"};
    text name = {.memory = at->context->scratch};
    text_append(&name, "dot");
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        const span type = mlir_find(fields, parts[i]);
        const span word = mlir_peek_name(mlir_has(type) ? type.characters : "");
        if (!word.length)
            site_fails(at, "its algorithm needs a %s", parts[i]);
        else if (!strncmp(word.characters, "f8", 2))
            text_append(&name, "_any_f8");
        else
            text_format(&name, "_%.*s", SPAN_TEXT(word));
    }
    const int64_t passes = mlir_integer(at->tree, mlir_find(fields, "num_primitive_operations"));
    if (passes > 1)
        text_format(&name, "_x%" PRId64, passes);
    if (mlir_integer(at->tree, mlir_find(fields, "allow_imprecise_accumulation")))
        text_append(&name, "_fast_accum");
    return name.characters;
}

/* Scales, zero points and the indices of sparse operands are further operands. */
static void translate_storage(site *at)
{
    static const char *const names[] = {"block_scaling_config", "sparsity_config"};
    text kept = {.memory = at->context->scratch};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const mlir_dictionary sides = mlir_fields_of(at->tree, attribute(at, names[i]));
        FOR_EACH (side, &sides)
            text_format(&kept, ", %s={%.*s=%.*s}", names[i], SPAN_TEXT(side->name),
                        (int)side->value.length, side->value.characters);
    }
    if (!kept.length)
        return;
    at->request.opcode = HLO_DOT_GENERAL;
    at->request.attributes.others = kept.characters;
    if (!mlir_is_static(at->request.shape))
        site_fails(at, "cannot have symbolic sizes with block scaling or sparsity");
}

hlo_instruction *translate_dot(site *at)
{
    translate_storage(at);
    const mlir_dictionary algorithm = mlir_fields_of(at->tree, attribute(at, "algorithm"));
    if (algorithm.count)
        at->request.attributes.algorithm = translate_algorithm(at, algorithm);
    translate_precision(at);
    return build_request(at);
}

hlo_instruction *translate_plain_dot(site *at)
{
    hlo_list *contracting = at->request.attributes.contracting;
    contracting[0] = hlo_list_repeat(at->context->scratch, hlo_rank(operand(at, 0)) - 1, 1);
    contracting[1] = hlo_list_repeat(at->context->scratch, 0, 1);
    return translate_dot(at);
}

/* As a composite, it has the same lists in the same order, but with no names. */
hlo_instruction *translate_ragged_dot(site *at)
{
    hlo_attributes *dot = &at->request.attributes;
    const struct {
        const char *name;
        hlo_list *list;
    } parts[] = {
        {"lhs_batching_dimensions", &dot->batch[0]},
        {"rhs_batching_dimensions", &dot->batch[1]},
        {"lhs_contracting_dimensions", &dot->contracting[0]},
        {"rhs_contracting_dimensions", &dot->contracting[1]},
        {"lhs_ragged_dimensions", &dot->ragged},
        {"rhs_group_dimensions", &dot->groups},
    };
    const span numbers = required_attribute(at, "ragged_dot_dimension_numbers");
    const bool is_listed = mlir_has(numbers) && *numbers.characters == '[';
    const mlir_items items = mlir_items_of(at->tree, is_listed ? numbers : (span){0});
    const mlir_dictionary fields = mlir_fields_of(at->tree, is_listed ? (span){0} : numbers);
    for (int i = 0; i < (int)COUNT_OF(parts); i++)
        *parts[i].list = mlir_integers(
            at->tree, i < items.count ? items.items[i] : mlir_find(fields, parts[i].name));
    return translate_dot(at);
}

void split_padding(site *at, hlo_list pairs)
{
    const int rank = pairs.count / 2;
    int64_t *low = NEW_ARRAY(at->context->scratch, int64_t, pairs.count), *high = low + rank;
    if (pairs.count % 2)
        site_fails(at, "its padding must be pairs");
    for (int i = 0; i < 2 * rank; i++)
        (i % 2 ? high : low)[i / 2] = pairs.items[i];
    at->request.attributes.window.padding_low = (hlo_list){low, rank};
    at->request.attributes.window.padding_high = (hlo_list){high, rank};
}

void split_padding_operand(site *at, const hlo_instruction *pairs)
{
    size_list formulas;
    split_padding(at, varying_integers(at, pairs, &formulas));
    for (int i = 0; i < formulas.count; i++)
        PUSH(at->context->scratch, i % 2 ? &at->given.high : &at->given.low, formulas.items[i]);
}

/* [b, 0, 1, f], in which each of the two letters and each number from 0 stands once. */
static bool read_labels(arena *memory, scanner *in, const char letters[2],
                        hlo_convolution_labels *labels)
{
    const char *start = in->at;
    VECTOR(int64_t) parts = {0}; /* the letters are -2 and -1 */
    TRY(scan_expect(in, '['));
    while (parts.count <= HLO_MAX_RANK && scan_next_item(in, ']', parts.count)) {
        PUSH(memory, &parts,
             scan_accept(in, letters[0])   ? -2
             : scan_accept(in, letters[1]) ? -1
                                           : 0);
        TRY(LAST(&parts) || scan_integer(in, &LAST(&parts)));
    }
    int64_t *positions = NEW_ARRAY(memory, int64_t, parts.count + 2);
    for (int i = 0; i < parts.count || i < 2; i++)
        if ((positions[i] = hlo_list_find((hlo_list){parts.items, parts.count}, i - 2)) < 0)
            return scan_fails(in, start,
                              "these labels must be %c, %c and numbers from 0, once each",
                              letters[0], letters[1]);
    *labels =
        (hlo_convolution_labels){positions[0], positions[1], {positions + 2, parts.count - 2}};
    return scan_is_well(in);
}

/* input_batch_dimension = 0, input_feature_dimension = 1, ...> */
static bool read_raw_labels(mlir_tree *tree, scanner *in, hlo_convolution_labels labels[3])
{
    static const char *const names[3][3] = {
        {"input_batch_dimension", "input_feature_dimension", "input_spatial_dimensions"},
        {"kernel_output_feature_dimension", "kernel_input_feature_dimension",
         "kernel_spatial_dimensions"},
        {"output_batch_dimension", "output_feature_dimension", "output_spatial_dimensions"},
    };
    const char *start = in->at;
    mlir_dictionary fields = {0};
    TRY(mlir_read_fields(tree, in, '>', &fields));
    for (int i = 0; i < 3; i++) {
        labels[i] = (hlo_convolution_labels){mlir_integer(tree, mlir_find(fields, names[i][0])),
                                             mlir_integer(tree, mlir_find(fields, names[i][1])),
                                             mlir_integers(tree, mlir_find(fields, names[i][2]))};
        const hlo_list all = hlo_list_join(
            tree->memory, HLO_LIST(labels[i].batch, labels[i].feature), labels[i].spatial);
        if (all.count > HLO_MAX_RANK || hlo_list_others(tree->memory, all.count, all).count)
            return scan_fails(in, start, "%s and its kin must name each dimension once",
                              names[i][0]);
    }
    return scan_is_well(in);
}

/* [b, 0, f]x[0, i, o]->[b, 0, f], perhaps inside #stablehlo.conv<...>; or the raw numbers. */
static bool read_all_labels(site *at, hlo_convolution_labels labels[3])
{
    const span value = required_attribute(at, "dimension_numbers|dim_numbers");
    TRY(mlir_has(value));
    scanner in = mlir_scan(at->tree, value);
    if (scan_accept(&in, '#'))
        TRY(scan_name(&in, "stablehlo.conv", &(span){0}) && scan_expect(&in, '<'));
    if (scan_accept_word(&in, "raw"))
        return read_raw_labels(at->tree, &in, labels);
    for (int i = 0; i < 3; i++) {
        TRY(i != 1 || scan_expect(&in, 'x'));
        TRY(i != 2 || (scan_expect(&in, '-') && scan_expect(&in, '>')));
        TRY(read_labels(at->context->scratch, &in, hlo_label_letters[i], &labels[i]));
    }
    return true;
}

hlo_instruction *translate_convolution(site *at)
{
    hlo_attributes *convolution = &at->request.attributes;
    const hlo_list kernel = hlo_sizes(operand(at, 1));
    if (!read_all_labels(at, convolution->labels))
        return NULL;
    if (convolution->labels[1].spatial.count + 2 != kernel.count)
        return site_fails(at, "its kernel has %d dimensions, but not as many labels", kernel.count);
    convolution->window.sizes =
        hlo_list_pick(at->context->scratch, kernel, convolution->labels[1].spatial);
    if (run_shape_of(at->context, operand(at, 1)))
        at->given.sizes =
            size_list_pick(formulas_of(at->context), run_sizes_of(at->context, operand(at, 1)),
                           convolution->labels[1].spatial);
    if (at->rule->least_operands == 3)
        split_padding_operand(at, POP(&at->request.operands));
    else
        split_padding(at, mlir_integers(at->tree, attribute(at, "padding|pad")));
    translate_precision(at);
    return build_request(at);
}
