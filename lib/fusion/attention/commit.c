#include "fusion/attention/commit.h"

#include "fusion/attention/region.h"
#include "fusion/merge.h"
#include "hlo/query.h"
#include "kernel/attention/match.h"
#include "kernel/choose.h"

#include <math.h>

/* Of the cheap instructions that a sweep repeats from outside it, such as those of a mask. */
enum { MOST_REPEATED = 96 };

typedef struct {
    arena *memory;
    const sweep_draft *draft;
    merge merging;
    int repeated;
} gathering;

static bool is_index_like(const hlo_instruction *x)
{
    return hlo_is_signed(hlo_type_of(x)) || hlo_type_of(x) == HLO_PRED;
}

/* Moves are free, and a mask has to be inside for its tiles to be skipped. */
static bool is_repeated(const hlo_instruction *x)
{
    if (hlo_is_free_move(x) || x->opcode == HLO_SLICE)
        return true;
    double choices[2];
    if (find_choice(x, choices) || passes_ranges(x))
        return true;
    return hlo_opcode_is(x->opcode, HLO_ELEMENTWISE) && !hlo_opcode_is(x->opcode, HLO_COSTLY) &&
           is_index_like(x) && is_index_like(hlo_operand(x, 0));
}

static void gather_members(gathering *self, hlo_instruction *x)
{
    const bool is_own = x->id >= self->draft->first_id && x->id < self->draft->id_limit;
    if (has_instruction(self->merging.members, x) || hlo_is_free_to_repeat(x) ||
        (!is_own && (!is_repeated(x) || ++self->repeated > MOST_REPEATED)))
        return;
    PUSH(self->memory, &self->merging.members, x);
    FOR_EACH (operand, &x->operands)
        gather_members(self, *operand);
}

static bool is_used_beyond(const merge *merging, const hlo_instruction *x)
{
    FOR_EACH (user, &x->users)
        if (!has_instruction(merging->members, *user))
            return true;
    return hlo_is_root(x);
}

/* A product can go straight to wherever its only reader would move it. */
static hlo_instruction *final_place(const swept_sink *sink)
{
    hlo_instruction *x = sink->canonical;
    while (hlo_rank(sink->canonical) == 3 && x->users.count == 1 && !hlo_is_root(x) &&
           only_reorders(x->users.items[0]))
        x = x->users.items[0];
    return x;
}

typedef enum { ON_TRIAL, AS_CANONICAL, IN_FINAL_PLACES } sweep_outputs;

/* On trial nothing is used yet, so every sink is an output. */
static merge gather_sweep(arena *memory, const sweep_draft *draft, sweep_outputs outputs)
{
    gathering self = {memory, draft};
    hlo_instructions results = {0};
    for (const swept_sink *sink = &LAST(&draft->sinks) + 1; sink-- > draft->sinks.items;) {
        if (!sink->canonical->parent)
            continue;
        PUSH(memory, &results, outputs == IN_FINAL_PLACES ? final_place(sink) : sink->canonical);
        gather_members(&self, LAST(&results));
    }
    FOR_EACH (result, &results)
        if (outputs == ON_TRIAL || is_used_beyond(&self.merging, *result))
            PUSH(memory, &self.merging.results, *result);
    return self.merging;
}

static const char *refusal_of(const merge *merging, const kernel_scope *scope)
{
    static const char no_sweep[] = "it would not be one sweep of attention";
    if (merging->results.count == 0)
        return no_sweep;
    hlo_module *trial = hlo_module_create("trial");
    const kernel_problem problem =
        analyze_fusion(trial->memory, merge_draft(trial->memory, merging, trial), scope);
    hlo_module_destroy(trial);
    return problem.refusal ? problem.refusal : problem.kind == KERNEL_ATTENTION ? NULL : no_sweep;
}

double price_sweep(arena *memory, const sweep_draft *draft, const kernel_scope *scope)
{
    const merge merging = gather_sweep(memory, draft, ON_TRIAL);
    hlo_module *trial = hlo_module_create("trial");
    kernel_problem problem =
        analyze_fusion(trial->memory, merge_draft(trial->memory, &merging, trial), scope);
    const bool is_sweep = !problem.refusal && problem.kind == KERNEL_ATTENTION;
    if (is_sweep)
        choose_config(&problem, NULL);
    hlo_module_destroy(trial);
    return is_sweep ? problem.seconds : INFINITY;
}

void remove_unused_from(arena *memory, hlo_computation *computation, int first_id)
{
    hlo_instructions built = {0};
    for (hlo_instruction *each = computation->last; each && each->id >= first_id;
         each = each->previous)
        PUSH(memory, &built, each);
    FOR_EACH (each, &built)
        hlo_remove_if_dead(*each);
}

static void replace_sinks(arena *memory, sweep_drafts drafts)
{
    hlo_computation *computation = drafts.items->sinks.items->original->parent;
    FOR_EACH (draft, &drafts)
        FOR_EACH (sink, &draft->sinks)
            hlo_replace_uses(sink->original, sink->replacement);
    FOR_EACH (draft, &drafts)
        FOR_EACH (sink, &draft->sinks)
            hlo_remove_if_dead(sink->original);
    remove_unused_from(memory, computation, drafts.items->first_id);
}

const char *commit_sweeps(arena *memory, sweep_drafts drafts, const kernel_scope *scope)
{
    FOR_EACH (draft, &drafts) {
        const merge merging = gather_sweep(memory, draft, ON_TRIAL);
        const char *refusal = refusal_of(&merging, scope);
        if (refusal)
            return refusal;
    }
    replace_sinks(memory, drafts);
    FOR_EACH (draft, &drafts) {
        for (sweep_outputs outputs = IN_FINAL_PLACES; outputs > ON_TRIAL; outputs--) {
            const merge merging = gather_sweep(memory, draft, outputs);
            if (!refusal_of(&merging, scope)) {
                merge_commit(&merging, KERNEL_ATTENTION);
                break;
            }
        }
    }
    return NULL;
}
