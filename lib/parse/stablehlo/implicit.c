/* Operations that leave it to the reader to work out which dimensions meet: chlo's that broadcast,
 * einsum, and PyTorch's index_select. */
#include "parse/stablehlo/translator.h"

#include "base/integer.h"

/* Where an operand's dimensions lie among `rank`: as the attribute says, or else last. */
static hlo_list places_of(site *at, const hlo_instruction *x, int rank)
{
    const span given = attribute(at, "broadcast_dimensions");
    return mlir_has(given) && hlo_rank(x) < rank
               ? mlir_integers(at->tree, given)
               : hlo_list_range(at->context->scratch, rank - hlo_rank(x), rank);
}

const size_formula *broadcast_size(site *at, const size_formula *x, const size_formula *y)
{
    return sizes_agree(at->context->module->sizes, x, y)
               ? x
               : size_maximum(formulas_of(at->context), x, y);
}

hlo_instruction *translate_implicit_broadcast(site *at)
{
    const span name = at->source->name;
    const size_t skipped = strlen(IMPLICIT_BROADCAST);
    const operation_rule *rule =
        name.length > skipped && !strncmp(name.characters, IMPLICIT_BROADCAST, skipped)
            ? find_rule(at->context, (span){name.characters + skipped, name.length - skipped})
            : NULL;
    if (!rule || rule == at->rule)
        return site_fails(at, "is not supported");

    int rank = 0;
    FOR_EACH (x, &at->request.operands)
        rank = (int)maximum(rank, hlo_rank(*x));
    hlo_list sizes = hlo_list_repeat(at->context->scratch, 1, rank);
    size_context *formulas = formulas_of(at->context);
    size_list *given = &at->given.sizes;
    *given = formulas ? size_list_of(formulas, sizes) : *given;
    FOR_EACH (x, &at->request.operands) {
        const hlo_list places = places_of(at, *x, rank);
        for (int i = 0; i < minimum(places.count, hlo_rank(*x)); i++) {
            const int64_t place = places.items[i];
            if (hlo_size(*x, i) == 1 || place < 0 || place >= rank)
                continue;
            sizes = hlo_list_with(at->context->scratch, sizes, place, hlo_size(*x, i));
            if (formulas)
                given->items[place] =
                    broadcast_size(at, given->items[place], run_sizes_of(at->context, *x).items[i]);
        }
    }
    FOR_EACH (x, &at->request.operands)
        *x = broadcast_to(at, *x, sizes, places_of(at, *x, rank));
    *given = (size_list){0};
    return has_failed(at) ? NULL : apply_rule(at, rule);
}

hlo_instruction *translate_constant_like(site *at)
{
    at->request.shape =
        hlo_array_shape(at->context->scratch, at->request.shape->type, hlo_sizes(operand(at, 0)));
    hlo_instruction *constant = translate_constant(at);
    if (constant)
        set_run_shape(at->context, constant, run_shape_of(at->context, operand(at, 0)));
    return constant;
}

/* An array of an einsum, with a label for each dimension. */
typedef struct {
    hlo_instruction *array;
    hlo_list labels;
} term;

/* A letter is its own label. The `dotted` dimensions that "..." stands for count back from -1, so
 * that terms agree on the last of them. */
static hlo_list read_labels(arena *memory, span letters, int dotted)
{
    VECTOR(int64_t) labels = {0};
    for (size_t i = 0; i < letters.length; i++) {
        const char letter = letters.characters[i];
        while (letter == '.' && dotted > 0)
            PUSH(memory, &labels, -dotted--);
        if (letter != '.' && letter != ' ')
            PUSH(memory, &labels, (unsigned char)letter);
    }
    return (hlo_list){labels.items, labels.count};
}

/* Takes the diagonal where a label repeats, and sums over the labels that are not `needed`. */
static term simplified(site *at, term given, hlo_list needed)
{
    arena *scratch = at->context->scratch;
    hlo_builder *builder = &at->builder;
    hlo_instruction *x = given.array;
    VECTOR(int64_t) summed = {0};
    for (int i = 0; i < given.labels.count; i++) {
        const int first = hlo_list_find(given.labels, given.labels.items[i]);
        if (first != i && hlo_size(x, first) != hlo_size(x, i))
            site_fails(at, "dimensions %d and %d have one label, but differ in size", first, i);
        if (first != i) {
            hlo_instruction *row = hlo_iota(builder, HLO_S64, hlo_sizes(x), first);
            hlo_instruction *column = hlo_iota(builder, HLO_S64, hlo_sizes(x), i);
            hlo_instruction *is_diagonal = hlo_compare(builder, HLO_EQ, row, column);
            x = hlo_select(builder, is_diagonal, x, hlo_splat_like(builder, x, 0));
        }
        if (first != i || hlo_list_find(needed, given.labels.items[i]) < 0)
            PUSH(scratch, &summed, i);
        if (has_failed(at))
            return given;
    }
    const hlo_type result = at->request.shape->type;
    if (summed.count && hlo_type_bits(result) > hlo_type_bits(hlo_type_of(x)))
        x = hlo_convert(builder, x, result); /* as a dot sums in its result's type */
    const hlo_list dimensions = {summed.items, summed.count};
    const hlo_list kept = hlo_list_others(scratch, given.labels.count, dimensions);
    return (term){summed.count ? hlo_reduce(builder, HLO_ADD, x, dimensions) : x,
                  hlo_list_pick(scratch, given.labels, kept)};
}

/* A label that both have is of a batch dimension if the result has it too. */
static term contract(site *at, const term sides[2], hlo_list result)
{
    arena *scratch = at->context->scratch;
    hlo_attributes *dot = &at->request.attributes;
    for (int i = 0; i < sides[0].labels.count; i++) {
        const int64_t label = sides[0].labels.items[i];
        const int positions[2] = {i, hlo_list_find(sides[1].labels, label)};
        hlo_list *lists = hlo_list_find(result, label) >= 0 ? dot->batch : dot->contracting;
        for (int side = 0; side < 2 && positions[1] >= 0; side++)
            lists[side] = hlo_list_join(scratch, lists[side], HLO_LIST(positions[side]));
    }
    hlo_list labels = hlo_list_pick(scratch, sides[0].labels, dot->batch[0]);
    for (int side = 0; side < 2; side++) {
        const hlo_list shared = hlo_list_join(scratch, dot->batch[side], dot->contracting[side]);
        const hlo_list own = hlo_list_others(scratch, sides[side].labels.count, shared);
        labels = hlo_list_join(scratch, labels, hlo_list_pick(scratch, sides[side].labels, own));
        at->request.operands.items[side] = sides[side].array;
    }
    return (term){translate_dot(at), labels};
}

/* "ab,bc->ac", or "ab->a" */
hlo_instruction *translate_einsum(site *at)
{
    arena *scratch = at->context->scratch;
    const char *next = mlir_string(at->tree, required_attribute(at, "einsum_config|config"));
    const int count = at->rule->least_operands;
    term terms[2] = {0};
    int most_dotted = 0;
    for (int i = 0; i < count; i++) {
        const span letters = {next, strcspn(next, ",-")};
        const char *separator = i + 1 < count ? "," : "->";
        const int dotted = hlo_rank(operand(at, i)) - read_labels(scratch, letters, 0).count;
        terms[i] = (term){operand(at, i), read_labels(scratch, letters, dotted)};
        if (terms[i].labels.count != hlo_rank(operand(at, i)) ||
            strncmp(next + letters.length, separator, strlen(separator)))
            return site_fails(at, "needs a letter for each dimension of operand %d, and then '%s'",
                              i, separator);
        most_dotted = (int)maximum(most_dotted, dotted);
        next += letters.length + strlen(separator);
    }
    const hlo_list result = read_labels(scratch, (span){next, strlen(next)}, most_dotted);
    for (int i = 0; i < count; i++)
        terms[i] = simplified(at, terms[i], hlo_list_join(scratch, result, terms[!i].labels));
    const term product = count == 2 && !has_failed(at) ? contract(at, terms, result) : terms[0];

    int64_t *order = NEW_ARRAY(scratch, int64_t, result.count);
    for (int i = 0; i < result.count; i++)
        if ((order[i] = hlo_list_find(product.labels, result.items[i])) < 0)
            return site_fails(at, "its result has a letter that no operand has");
    return hlo_transpose(&at->builder, product.array, (hlo_list){order, result.count});
}

/* The indices' own dimensions take the place of `dim`. The first `batch_dims` of both are shared.
 */
hlo_instruction *translate_index_select(site *at)
{
    arena *scratch = at->context->scratch;
    const hlo_instruction *x = operand(at, 0), *indices = operand(at, 1);
    int64_t dimension = mlir_integer(at->tree, required_attribute(at, "dim"));
    int64_t shared = mlir_integer(at->tree, attribute(at, "batch_dims"));
    dimension += dimension < 0 ? hlo_rank(x) : 0;
    shared += shared < 0 ? hlo_rank(indices) : 0;
    if (shared < 0 || shared > hlo_rank(indices) || dimension < shared || dimension >= hlo_rank(x))
        return site_fails(at, "its dim or batch_dims is out of range");

    hlo_attributes *gather = &at->request.attributes;
    gather->slice_sizes = hlo_list_with(scratch, hlo_sizes(x), dimension, 1);
    for (int i = 0; i < shared; i++)
        gather->slice_sizes =
            hlo_list_with(scratch, gather->slice_sizes, i, minimum(hlo_size(x, i), 1));
    if (run_shape_of(at->context, x)) {
        const size_list whole = run_sizes_of(at->context, x);
        at->given.sizes = size_list_of(formulas_of(at->context), gather->slice_sizes);
        for (int64_t i = shared; i < whole.count; i++)
            at->given.sizes.items[i] = i == dimension ? at->given.sizes.items[i] : whole.items[i];
    }
    const int64_t after = dimension + hlo_rank(indices) - shared;
    const hlo_list batch = hlo_list_range(scratch, 0, shared);
    const hlo_list axis = hlo_list_repeat(scratch, dimension, 1);
    gather->indexing = (hlo_indexing){
        .window =
            hlo_list_join(scratch, hlo_list_range(scratch, shared, dimension),
                          hlo_list_range(scratch, after, after + hlo_rank(x) - dimension - 1)),
        .collapsed = axis,
        .start_index_map = axis,
        .operand_batching = batch,
        .indices_batching = batch,
        .index_vector_dimension = hlo_rank(indices),
    };
    return build_request(at);
}
