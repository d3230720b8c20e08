/* Finds the outputs that a loop stacks: arrays of which each trip writes one slice, that nothing in
 * the loop reads, and that are written all over by its end. Their initial value, which JAX gives as
 * zeros, is never seen, so they start unfilled and are updated in place. The inputs that it scans
 * are marked too. */
#include "hlo/visitor.h"
#include "passes/passes.h"
#include "passes/scanned.h"
#include "passes/support.h"

static bool mark_scanned_inputs(const hlo_instruction *loop, int64_t trips)
{
    bool has_marked = false;
    HLO_FOR_EACH_INSTRUCTION (slice, loop->called.items[1]) {
        int dimension;
        progression start;
        if (slice->opcode == HLO_DYNAMIC_SLICE && !hlo_scan_direction(slice) &&
            find_scan(loop, trips, slice, &dimension, &start)) {
            editable_attributes(slice)->mark =
                start.step > 0 ? HLO_MARK_SCANS_FORWARD : HLO_MARK_SCANS_BACKWARD;
            has_marked = true;
        }
    }
    return has_marked;
}

static hlo_instruction *unfill_outputs(void *context, hlo_builder *builder, hlo_instruction *loop)
{
    pass_context *pass = context;
    int64_t trips;
    if (!hlo_known_trip_count(loop, &trips) || !has_plain_state(loop))
        return NULL;
    pass->changed |= mark_scanned_inputs(loop, trips);
    hlo_instruction *initial = hlo_operand(loop, 0);
    hlo_instructions state = {0};
    bool has_changed = false;
    FOR_EACH (value, &initial->operands) {
        const int position = state.count;
        PUSH(pass->scratch, &state, *value);
        if (hlo_is_unfilled(*value) || !is_stacked_output(loop, trips, position))
            continue;
        hlo_instruction *update = hlo_operand(loop->called.items[1]->root, position);
        editable_attributes(update)->mark = HLO_MARK_STACKS;
        LAST(&state) = hlo_build(
            builder, &(hlo_request){HLO_CUSTOM_CALL, .shape = update->shape,
                                    .attributes.custom_call_target = HLO_UNFILLED_TARGET});
        has_changed = true;
    }
    if (!has_changed)
        return NULL;
    hlo_set_operand(loop, 0, hlo_tuple(builder, state));
    hlo_remove_if_dead(initial);
    return loop;
}

bool unfill_stacked_outputs(pass_context *pass)
{
    static const hlo_rewriter rewriter = {.on[HLO_WHILE] = unfill_outputs};
    return hlo_rewrite_module(pass->module, &rewriter, pass, &pass->changed, pass->error);
}
