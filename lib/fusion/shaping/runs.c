/* A group norm with its features last sums a few neighbouring features of every pixel. A kernel
 * that gave each group its threads would use a fraction of each cache line. So one reduce sums each
 * feature over a strip of pixels, reading whole lines, and a small one finishes the groups:
 *
 *     reduce(x[n, p, g, c], {p, c})  =>  reduce(reduce(x[n, s, p / s, g, c], {p / s}), {s, c}) */
#include "base/integer.h"
#include "cost/cost.h"
#include "fusion/shaping/rules.h"
#include "hlo/query.h"
#include "index/map.h"

/* A strip is so long that its totals are few beside it, and so short that strips fill the device.
 */
enum { LONGEST_STRIP = 128, SHORTEST_STRIP = 32 };

/* The reduced dimensions [first, limit) that come just before the last kept ones. */
typedef struct {
    int first, limit;
    int64_t pixels;
} strided_part;

static bool is_reduced(const hlo_instruction *reduce, int dimension)
{
    return hlo_list_find(reduce->attributes->dimensions, dimension) >= 0;
}

static bool find_strided_part(const hlo_instruction *reduce, strided_part *part)
{
    enum { LONGEST_RUN = CACHE_LINE_BYTES / 2, FEWEST_PIXELS = 512 };
    const hlo_list sizes = hlo_sizes(hlo_operand(reduce, 0));
    int64_t run = 1, kept = 1;
    int i = sizes.count;
    for (; i > 0 && (is_reduced(reduce, i - 1) || sizes.items[i - 1] == 1); i--)
        run *= sizes.items[i - 1];
    for (; i > 0 && !is_reduced(reduce, i - 1); i--)
        kept *= sizes.items[i - 1];
    *part = (strided_part){.limit = i, .pixels = 1};
    for (; i > 0 && is_reduced(reduce, i - 1); i--)
        part->pixels *= sizes.items[i - 1];
    part->first = i;
    return run > 1 && run < LONGEST_RUN && kept > 1 && part->pixels >= FEWEST_PIXELS;
}

bool has_short_runs(const hlo_instruction *reduce)
{
    return find_strided_part(reduce, &(strided_part){0});
}

static int64_t strip_length(int64_t pixels)
{
    for (int64_t length = LONGEST_STRIP; length >= SHORTEST_STRIP; length--)
        if (pixels % length == 0)
            return length;
    return pixels;
}

static hlo_instruction *reduce_like(hlo_builder *builder, const hlo_instruction *reduce,
                                    hlo_instructions arrays, hlo_list dimensions)
{
    for (int i = reduce->operands.count / 2; i < reduce->operands.count; i++)
        PUSH(hlo_builder_memory(builder), &arrays, hlo_operand(reduce, i));
    hlo_request request = {HLO_REDUCE, arrays, reduce->called, .attributes = *reduce->attributes};
    request.attributes.dimensions = dimensions;
    return hlo_build(builder, &request);
}

/* Does a result only count the elements, as one of a variance's moments does? */
static bool is_count(const hlo_instruction *reduce, int number)
{
    const hlo_computation *reducer = reduce->called.items[0];
    const int count = hlo_result_count(reduce);
    REQUIRE(reducer->root->opcode == HLO_TUPLE &&
            hlo_splat_value(hlo_operand(reduce, number)) == 1 &&
            hlo_splat_value(hlo_operand(reduce, count + number)) == 0);
    const hlo_instruction *step = hlo_operand(reducer->root, number);
    return step->opcode == HLO_ADD && hlo_operand(step, 0) == reducer->parameters.items[number] &&
           hlo_operand(step, 1) == reducer->parameters.items[count + number];
}

/* What is made of the totals, such as a deviation, is to be made once by the kernel that finishes
 * them. A thread that spreads them has a vector that spans groups, and would do so for each
 * element.
 */
static void store_before_spreading(hlo_builder *builder, hlo_instruction *value, map *seen)
{
    hlo_instruction *stored = NULL;
    hlo_instructions users = value->users;
    users.items = COPY_ARRAY(seen->memory, users.items, users.count);
    FOR_EACH (each, &users) {
        hlo_instruction *user = *each;
        if (MAP_GET(seen, user))
            continue;
        *MAP_SLOT(seen, user) = user;
        if (user->opcode == HLO_BROADCAST)
            hlo_set_operand(user, 0,
                            stored = stored ? stored : hlo_unary(builder, HLO_OPT_BARRIER, value));
        else if (user->opcode == HLO_GET_TUPLE_ELEMENT || user->opcode == HLO_RESHAPE ||
                 hlo_opcode_is(user->opcode, HLO_ELEMENTWISE))
            store_before_spreading(builder, user, seen);
    }
}

/* A narrow sum would be rounded on the way. */
hlo_instruction *reduce_by_strips(void *context, hlo_builder *builder, hlo_instruction *reduce)
{
    const int count = hlo_result_count(reduce);
    strided_part part;
    if (!find_strided_part(reduce, &part) || scope_is_nested(((const shaping *)context)->scope) ||
        hlo_rank(hlo_operand(reduce, 0)) == HLO_MAX_RANK)
        return NULL;
    for (int i = 0; i < count; i++)
        if (hlo_is_narrow_float(hlo_type_of(hlo_operand(reduce, i))))
            return NULL;

    arena *memory = hlo_builder_memory(builder);
    store_before_spreading(builder, reduce, &(map){.memory = ((const shaping *)context)->memory});
    const hlo_list old = hlo_sizes(hlo_operand(reduce, 0));
    const int64_t length = strip_length(part.pixels);
    const hlo_list sizes =
        hlo_list_join(memory,
                      hlo_list_join(memory, (hlo_list){old.items, part.first},
                                    HLO_LIST(part.pixels / length, length)),
                      (hlo_list){old.items + part.limit, old.count - part.limit});
    hlo_instructions arrays = {0}, totals = {0};
    for (int i = 0; i < count; i++)
        PUSH(memory, &arrays, hlo_reshape(builder, hlo_operand(reduce, i), sizes));
    hlo_instruction *strips = reduce_like(builder, reduce, arrays, HLO_LIST(part.first + 1));
    for (int i = 0; i < count; i++) {
        const hlo_shape *shape = hlo_result_shape(strips, i);
        PUSH(memory, &totals,
             is_count(reduce, i) ? hlo_splat(builder, shape->type, shape->sizes, (double)length)
             : hlo_is_tuple(strips->shape) ? hlo_element(builder, strips, i)
                                           : strips);
    }

    hlo_list rest = {0};
    for (int i = 0; i < old.count; i++)
        if (is_reduced(reduce, i) && (i <= part.first || i >= part.limit))
            rest = hlo_list_join(memory, rest,
                                 HLO_LIST(i <= part.first ? i : i - (part.limit - part.first) + 1));
    return reduce_like(builder, reduce, totals, rest);
}
