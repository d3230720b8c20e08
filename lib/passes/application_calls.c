/* Takes the custom calls that the options bind to the application's functions out of the reach of
 * later passes, which know some targets by name. Such a call then has a flat tuple for its result,
 * and its arrays are as they lie in memory, like the entry's. */
#include "hlo/tuple.h"
#include "hlo/visitor.h"
#include "passes/passes.h"
#include "passes/signature.h"
#include "passes/support.h"

#include <stdlib.h>
#include <string.h>

/* What follows "name=" among the attributes that are kept as text, or NULL. */
static const char *kept_attribute(const hlo_instruction *call, const char *name_and_sign)
{
    const char *others = call->attributes->others;
    const char *found = others ? strstr(others, name_and_sign) : NULL;
    return found ? found + strlen(name_and_sign) : NULL;
}

/* Reads the next of "{f32[3,4]{0,1}, f32[3]{0}}". Gives NULL if it is no layout for the array. */
static const hlo_shape *with_next_layout(arena *memory, const hlo_shape *array, const char **at)
{
    const char *bracket = *at ? strchr(*at, ']') : NULL;
    if (!bracket || bracket[1] != '{') {
        *at = bracket ? bracket + 1 : NULL;
        return hlo_array_shape(memory, array->type, array->sizes);
    }
    const int rank = array->sizes.count;
    int64_t *order = NEW_ARRAY(memory, int64_t, rank);
    char *end = (char *)bracket + 1;
    for (int i = 0; i < rank; i++) {
        const char *start = end + (*end != '\0');
        order[i] = strtoll(start, &end, 10);
        if (end == start || order[i] < 0 || order[i] >= rank ||
            hlo_list_find((hlo_list){order, i}, order[i]) >= 0)
            return NULL;
    }
    *at = end;
    return hlo_shape_with_layout(memory, array, (hlo_list){order, rank});
}

static const char *why_unsupported(const hlo_instruction *call, const hlo_shape_tree *results)
{
    const char *aliases = kept_attribute(call, "output_to_operand_aliasing=");
    if (aliases && strncmp(aliases, "{}", 2) != 0)
        return "aliases a result to an operand; drop its input_output_aliases";
    if (call->called.count)
        return "calls a computation";
    FOR_EACH (operand, &call->operands)
        if (!hlo_is_array((*operand)->shape))
            return "has an operand that is a tuple or a token";
    FOR_EACH (leaf, &results->leaves)
        if (!hlo_is_array((*leaf)->shape))
            return "has a result that is a token";
    return results->leaves.count && holds_no_data(call->shape) ? "has only empty results" : NULL;
}

static bool store_operands(arena *memory, hlo_builder *builder, const hlo_instruction *call,
                           hlo_instructions *stored)
{
    const char *layouts = kept_attribute(call, "operand_layout_constraints=");
    FOR_EACH (operand, &call->operands) {
        const hlo_shape *shape = with_next_layout(memory, (*operand)->shape, &layouts);
        if (!shape)
            return refuse(builder->error, call,
                          "the operand_layout_constraints do not fit the operands");
        PUSH(memory, stored, build_stored(memory, builder, *operand, shape));
    }
    return true;
}

static hlo_instruction *bind(void *context, hlo_builder *builder, hlo_instruction *call)
{
    const pass_options *options = ((const pass_context *)context)->options;
    const char *target = call->attributes->custom_call_target;
    int number = options->application_function_count;
    while (number && strcmp(options->application_functions[number - 1].target, target) != 0)
        number--;
    if (number == 0)
        return NULL;

    arena *memory = hlo_builder_memory(builder);
    const hlo_shape_tree results = hlo_shape_tree_create(memory, call->shape);
    const char *reason = why_unsupported(call, &results);
    if (reason)
        refuse(builder->error, call, "the custom call '%s' is not supported: it %s", target,
               reason);
    hlo_request request = {.opcode = HLO_CUSTOM_CALL,
                           .attributes = {.custom_call_target = "application",
                                          .number = number,
                                          .backend_config = call->attributes->backend_config,
                                          .has_side_effect = call->attributes->has_side_effect}};
    if (reason || !store_operands(memory, builder, call, &request.operands))
        return NULL;
    const hlo_shape **shapes = NEW_ARRAY(memory, const hlo_shape *, results.leaves.count);
    for (int i = 0; i < results.leaves.count; i++)
        shapes[i] = stored_shape(memory, results.leaves.items[i]->shape);
    request.shape = hlo_tuple_shape(memory, shapes, results.leaves.count);

    hlo_instruction *bound = hlo_build(builder, &request);
    const hlo_instructions stored = hlo_tuple_elements(memory, builder, bound);
    for (int i = 0; i < stored.count; i++)
        results.leaves.items[i]->value =
            build_from_stored(memory, builder, stored.items[i], results.leaves.items[i]->shape);

    /* The copy has the call's layout, by which a bitcast or the entry's caller reads it. */
    hlo_instruction *value = hlo_unary(builder, HLO_COPY, hlo_tuple_assemble(builder, &results));
    value->shape = call->shape;
    return value;
}

bool bind_application_calls(pass_context *pass)
{
    static const hlo_rewriter rewriter = {.on[HLO_CUSTOM_CALL] = bind};
    return pass->options->application_function_count == 0 ||
           hlo_rewrite_module(pass->module, &rewriter, pass, &pass->changed, pass->error);
}
