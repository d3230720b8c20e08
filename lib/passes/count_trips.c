/* Writes each counted loop's trips on it, while its counter can still be seen.
 * What the module came with is replaced, since passes may have made it false. */
#include "hlo/query.h"
#include "hlo/visitor.h"
#include "passes/passes.h"
#include "passes/support.h"
#include "passes/trip_count.h"

static hlo_instruction *record_trips(UNUSED void *context, hlo_builder *builder,
                                     hlo_instruction *loop)
{
    arena *memory = hlo_builder_memory(builder);
    hlo_attributes attributes = *loop->attributes;
    int64_t trips;
    attributes.is_counted = while_trip_count(loop, &trips);
    attributes.trip_count = attributes.is_counted ? trips : 0;
    attributes.backend_config = NULL; /* where XLA writes its own count */
    if (hlo_attributes_equal(&attributes, loop->attributes))
        return NULL;
    loop->attributes = COPY_ARRAY(memory, &attributes, 1);
    return loop;
}

bool count_trips(pass_context *pass)
{
    static const hlo_rewriter counter = {.on[HLO_WHILE] = record_trips};
    return hlo_rewrite_module(pass->module, &counter, NULL, &pass->changed, pass->error);
}
