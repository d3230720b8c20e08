#include "run/reference.h"

#include "eval/evaluator.h"
#include "run/shards.h"

/* A walk through the arrays of the signature, for one rank. */
typedef struct {
    arena *memory;
    const hlo_module *module;
    const hlo_literal **arrays;
    int64_t rank;
    int next;
} cursor;

static hlo_boxes boxes_at(const cursor *at)
{
    return at->module->boxes.count ? at->module->boxes.items[at->next] : (hlo_boxes){0};
}

/* Both of these take one array for each leaf of a shape, and fail if memory is short. */
static hlo_literal *nest(cursor *at, const hlo_shape *shape)
{
    hlo_literal *literal = NEW(at->memory, hlo_literal);
    literal->shape = shape;
    if (!hlo_is_tuple(shape)) {
        const hlo_literal *shard =
            shard_of(at->memory, at->arrays[at->next], shape, boxes_at(at), at->rank);
        at->next++;
        literal->data = shard ? shard->data : NULL;
        return shard ? literal : NULL;
    }
    literal->elements = NEW_ARRAY(at->memory, hlo_literal *, shape->elements.count);
    for (int i = 0; i < shape->elements.count; i++)
        if (!(literal->elements[i] = nest(at, shape->elements.items[i])))
            return NULL;
    return literal;
}

static bool flatten(cursor *at, const hlo_literal *literal)
{
    for (int i = 0; i < literal->shape->elements.count; i++)
        TRY(flatten(at, literal->elements[i]));
    if (hlo_is_tuple(literal->shape))
        return true;
    const hlo_boxes boxes = boxes_at(at);
    const hlo_literal **whole = &at->arrays[at->next++];
    if (at->rank == 0)
        *whole =
            boxes.starts.count
                ? hlo_literal_create(at->memory, hlo_array_shape(at->memory, literal->shape->type,
                                                                 boxes.whole_sizes))
                : literal;
    if (*whole && boxes.starts.count && is_first_holder(boxes, at->rank))
        put_shard((hlo_literal *)*whole, literal, boxes, at->rank);
    return *whole;
}

bool evaluate_arrays(arena *memory, const hlo_module *module, const hlo_literal **arrays,
                     diagnostic *error)
{
    const int64_t ranks = module->is_localised ? module->replica_count : 1;
    VECTOR(const hlo_literal *) arguments = {0};
    const hlo_literal **results = NEW_ARRAY(memory, const hlo_literal *, ranks);
    cursor at = {memory, module, arrays};
    bool has_memory = true;
    for (at.rank = 0; at.rank < ranks && has_memory; at.rank++) {
        at.next = 0;
        FOR_EACH (parameter, &module->entry->parameters) {
            PUSH(memory, &arguments, has_memory ? nest(&at, (*parameter)->shape) : NULL);
            has_memory = LAST(&arguments);
        }
    }
    const int first_result = at.next;
    PUSH(memory, &arguments, NULL); /* so that there is a list, even of none */
    TRY(!has_memory || evaluate_module(memory, module, arguments.items, results, error));
    for (at.rank = 0; at.rank < ranks && has_memory; at.rank++) {
        at.next = first_result;
        has_memory = flatten(&at, results[at.rank]);
    }
    return has_memory || diagnose(error, NOWHERE, "not enough memory for the arrays of each rank");
}
