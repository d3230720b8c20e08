/* One form for each collective, whatever the module's spelling. The planner overlaps communication
 * with work by its own estimates, so XLA's starts and finishes are not kept. */
#include "hlo/tuple.h"
#include "hlo/verifier.h"
#include "hlo/visitor.h"
#include "passes/support.h"
#include "ranks/localiser.h"

static hlo_instruction *operands_of(hlo_builder *builder, const hlo_instruction *start)
{
    const hlo_shape *stated = start->shape->elements.items[0];
    hlo_instruction *all = start->operands.count == 1 && !hlo_is_tuple(stated)
                               ? hlo_operand(start, 0)
                               : hlo_tuple(builder, start->operands);
    return hlo_shape_compatible(all->shape, stated) ? all : build_zeros(builder, stated);
}

/* The whole operation, in the tuple that its start gives. That may pass through loops. */
static hlo_instruction *run_started(hlo_builder *builder, const hlo_instruction *start)
{
    const bool gives_result = start->opcode == HLO_ALL_REDUCE_START;
    hlo_instruction *result = hlo_build(
        builder, &(hlo_request){hlo_started_opcode(start->opcode), start->operands, start->called,
                                gives_result ? start->shape : start->shape->elements.items[1],
                                *start->attributes});
    if (gives_result)
        return result;
    hlo_instructions parts = {0};
    FOR_EACH (shape, &start->shape->elements) {
        hlo_instruction *part = parts.count == 0   ? operands_of(builder, start)
                                : parts.count == 1 ? result
                                                   : build_zeros(builder, *shape);
        PUSH(hlo_builder_memory(builder), &parts, part);
    }
    if (!hlo_shape_compatible(result->shape, start->shape->elements.items[1]))
        refuse(builder->error, start, "%s: the result is %s", hlo_opcode_name(start->opcode),
               hlo_shape_string(hlo_builder_memory(builder), result->shape));
    return hlo_tuple(builder, parts);
}

static hlo_instruction *make_synchronous(UNUSED void *context, hlo_builder *builder,
                                         hlo_instruction *instruction)
{
    const hlo_opcode opcode = instruction->opcode;
    if (hlo_opcode_is(opcode, HLO_STARTS))
        return run_started(builder, instruction);
    if (opcode == HLO_ALL_REDUCE_DONE || opcode == HLO_ASYNC_UPDATE)
        return hlo_operand(instruction, 0);
    return hlo_opcode_is(opcode, HLO_FINISHES)
               ? hlo_element(builder, hlo_operand(instruction, 0), 1)
               : NULL;
}

bool finish_at_once(localiser *self)
{
    static const hlo_rewriter rewriter = {.otherwise = make_synchronous};
    return hlo_rewrite_module(self->pass.module, &rewriter, NULL, &self->pass.changed,
                              self->pass.error);
}

static hlo_instruction *device_number(const localiser *self, hlo_builder *builder,
                                      const hlo_instruction *number)
{
    const bool is_partition = number->opcode == HLO_PARTITION_ID;
    if ((is_partition ? self->partitions : self->replicas) == 1)
        return hlo_scalar(builder, HLO_U32, 0);
    hlo_instruction *rank = hlo_build(builder, &(hlo_request){HLO_REPLICA_ID});
    if ((is_partition ? self->replicas : self->partitions) == 1)
        return rank;
    return hlo_binary(builder, is_partition ? HLO_REMAINDER : HLO_DIVIDE, rank,
                      hlo_scalar(builder, HLO_U32, (double)self->partitions));
}

static hlo_instruction *renumber(void *context, hlo_builder *builder, hlo_instruction *instruction)
{
    const localiser *self = context;
    if (!hlo_involves_ranks(instruction))
        return NULL;
    if (!hlo_opcode_is(instruction->opcode, HLO_COLLECTIVE))
        return device_number(self, builder, instruction);
    hlo_attributes attributes = {.dimensions = instruction->attributes->dimensions};
    if (!hlo_resolve_groups(self->pass.scratch, instruction, &attributes.replica_groups,
                            builder->error))
        return NULL;
    instruction->attributes = hlo_attributes_copy(hlo_builder_memory(builder), &attributes);
    return instruction;
}

/* With the groups known, the verifier can check the shapes that depend on them. */
bool number_ranks(localiser *self)
{
    static const hlo_rewriter rewriter = {.otherwise = renumber};
    hlo_module *module = self->pass.module;
    TRY(hlo_rewrite_module(module, &rewriter, self, &self->pass.changed, self->pass.error));
    module->replica_count = hlo_rank_count(module);
    module->partition_count = 1;
    return hlo_verify(module, self->pass.error);
}
