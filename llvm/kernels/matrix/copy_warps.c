/* How copy warps fill a stage: see kernel/matrix/copy_warps.h.
 *
 * A warp's lanes lie along the operand's minor direction, and the warp goes through adjacent
 * majors. An access is guarded and its place is not clamped, so as a rule it is a constant away
 * from the one before, and is a single instruction. What lies outside the operand becomes zeros. */
#include "kernel/matrix/copy_warps.h"
#include "base/integer.h"
#include "kernel/matrix/tma.h"
#include "llvm/formula.h"
#include "llvm/kernels/matrix/stages.h"
#include "llvm/tensor.h"

typedef const index_expression *expression;

enum { WORD_BYTES = 4 };

typedef struct {
    expression minor, major; /* within the panel */
    expression exists;
} patch_place;

typedef VECTOR(patch_place) patch_places;

/* In patches: a warp covers `lanes` across at once, and the warps lie `abreast` side by side. */
static patch_places places_of_thread(element_emitter *emitter, const panel_job *job)
{
    index_context *indices = emitter->indices;
    const panel_plan *planned = job->target.planned;
    const copied_patch patch = copied_patch_of(planned);
    const bool along_depth = planned->operand->is_depth_minor;
    const int across = (along_depth ? planned->depth : planned->lines) / patch.minor;
    const int down = (along_depth ? planned->lines : planned->depth) / patch.major;
    const int lanes = (int)common_divisor(across, WARP_SIZE), rows = WARP_SIZE / lanes;
    const int warps = job->threads / WARP_SIZE,
              abreast = (int)common_divisor(across / lanes, warps);
    const int turns = (int)ceiling_divide(down, warps / abreast * rows);

    expression warp = index_divide(indices, job->thread, WARP_SIZE);
    expression lane = index_modulo(indices, job->thread, WARP_SIZE);
    expression minor = index_combine(indices, lanes, index_modulo(indices, warp, abreast),
                                     index_modulo(indices, lane, lanes));
    expression major =
        index_combine(indices, (int64_t)turns * rows, index_divide(indices, warp, abreast),
                      index_divide(indices, lane, lanes));
    patch_places places = {0};
    for (int64_t first = 0; first < across; first += (int64_t)abreast * lanes) {
        for (int64_t turn = 0; turn < turns; turn++) {
            expression own = index_affine(indices, 1, major, turn * rows);
            const patch_place place = {
                index_affine(indices, patch.minor, minor, first * patch.minor),
                index_affine(indices, patch.major, own, 0), index_below(indices, own, down)};
            PUSH(emitter->memory, &places, place);
        }
    }
    return places;
}

static LLVMValueRef target_of(element_emitter *emitter, const panel_job *job, patch_place place)
{
    return job->target.planned->operand->is_depth_minor
               ? panel_address(emitter, job->target, place.major, place.minor)
               : panel_address(emitter, job->target, place.minor, place.major);
}

typedef struct {
    ir_value address, exists;
} guarded_source;

/* Of the run at a place. Where it does not exist, the address may be outside the operand. */
static guarded_source source_of(element_emitter *emitter, const panel_job *job, patch_place place)
{
    index_context *indices = emitter->indices;
    const panel_plan *planned = job->target.planned;
    const matrix_operand *operand = planned->operand;
    const bool along_depth = operand->is_depth_minor;
    expression line =
        index_combine(indices, 1, job->origin.line, along_depth ? place.major : place.minor);
    expression depth =
        index_combine(indices, 1, depth_in_operand(indices, planned, job->origin.depth),
                      along_depth ? place.minor : place.major);
    operand_place inside = {job->origin.batch};
    inside.line = index_confine(indices, line, operand->lines);
    inside.depth = index_confine(indices, depth, operand->depth);
    const operand_source source = operand_source_at(indices, operand, inside);
    expression exists = index_both(indices, place.exists, source.condition);
    exists = index_both(indices, exists, index_below(indices, line, operand->lines));
    exists = index_both(indices, exists, index_below(indices, depth, operand->depth));
    expression offset = index_unconfine(indices, source.offset, &exists);
    const ir_value address = element_unchecked_address(
        emitter, emitter->operands[operand->parameter->attributes->number], planned->type, offset);
    return (guarded_source){address, element_condition(emitter, exists)};
}

static void copy_share(element_emitter *emitter, const panel_job *job)
{
    const panel_plan *planned = job->target.planned;
    const int bytes = copied_patch_of(planned).run * hlo_type_bytes(planned->type);
    const patch_places places = places_of_thread(emitter, job);
    FOR_EACH (place, &places) {
        ELEMENT_IF (emitter, place->exists) {
            const guarded_source source = source_of(emitter, job, *place);
            tensor_copy_or_zero(emitter->ir, target_of(emitter, job, *place), source.address, bytes,
                                source.exists);
        }
    }
}

/* Starts the loads of the thread's share, whose words `store_share` puts in the panel. */
static ir_value *fetch_share(element_emitter *emitter, const panel_job *job)
{
    index_context *indices = emitter->indices;
    const panel_plan *planned = job->target.planned;
    const copied_patch patch = copied_patch_of(planned);
    const int bytes = patch.run * hlo_type_bytes(planned->type);
    const patch_places places = places_of_thread(emitter, job);
    ir_value *words =
        NEW_ARRAY(emitter->memory, ir_value, places.count * patch.minor * patch.major);
    ir_value *next = words;
    FOR_EACH (place, &places) {
        for (int i = 0; i < patch.minor * patch.major; i += patch.run) {
            patch_place own = *place;
            own.minor = index_affine(indices, 1, own.minor, i % patch.minor);
            own.major = index_affine(indices, 1, own.major, i / patch.minor);
            const guarded_source source = source_of(emitter, job, own);
            tensor_load_or_zero(emitter->ir, source.address, bytes, source.exists, next);
            next += ceiling_divide(bytes, WORD_BYTES);
        }
    }
    return words;
}

/* One word from the low ends of one, two or four. */
static ir_value join_pieces(ir_builder *ir, const ir_value *pieces, int count)
{
    enum { LOWEST_BYTES = 0x40, LOWER_HALVES = 0x5410 };
    if (count == 1)
        return *pieces;
    ir_value halves[2];
    for (size_t i = 0; i < 2; i++)
        halves[i] = count == 2 ? pieces[i]
                               : tensor_pick_bytes(ir, pieces[2 * i], pieces[2 * i + 1],
                                                   ir_integer(ir, HLO_U32, LOWEST_BYTES));
    return tensor_pick_bytes(ir, halves[0], halves[1], ir_integer(ir, HLO_U32, LOWER_HALVES));
}

static void store_share(element_emitter *emitter, const panel_job *job, const ir_value *fetched)
{
    ir_builder *ir = emitter->ir;
    const panel_plan *planned = job->target.planned;
    const copied_patch patch = copied_patch_of(planned);
    const int size = hlo_type_bytes(planned->type);
    const int count = patch.minor * patch.major * size / WORD_BYTES;
    const int pieces = (int)maximum(WORD_BYTES / (patch.run * size), 1);
    const patch_places places = places_of_thread(emitter, job);
    FOR_EACH (place, &places) {
        ir_value words[WIDEST_ACCESS_BYTES / WORD_BYTES];
        for (int i = 0; i < count; i++, fetched += pieces) {
            words[i] = join_pieces(ir, fetched, pieces);
            if (planned->rounding == ROUNDED_BY_COPY_WARPS)
                words[i] = tensor_round_to_tf32(ir, words[i]);
        }
        ELEMENT_IF (emitter, place->exists)
            gpu_store(ir, target_of(emitter, job, *place), words, count);
    }
}

/* ptxas joins the pieces of a word as early as it can, and so waits for them before any TMA that
 * follows their loads. */
static bool joins_pieces(const pipeline_plan *planned)
{
    for (const panel_plan *each = planned->panels; each < planned->panels + planned->panel_count;
         each++)
        if (each->fill == LOAD_FETCHED &&
            copied_patch_of(each).run * hlo_type_bytes(each->type) < WORD_BYTES)
            return true;
    return false;
}

static void take_stage(const pipeline *self, const panel_job *jobs, ir_value count)
{
    await_stage(self, EMPTY, count);
    if (has_fill(self->planned, LOAD_TMA))
        ELEMENT_IF (self->at->emitter, self->drives_tma)
            load_mapped_panels(self, jobs, count, ~0u);
}

/* The loads need no stage, and as a rule start before it is empty. Their places are worked out anew
 * in each step, or LLVM would keep them all in registers. */
static void feed_step_as_team(const pipeline *self, panel_job *jobs, ir_value count)
{
    element_emitter *emitter = self->at->emitter;
    index_context *indices = emitter->indices;
    ir_builder *ir = emitter->ir;
    const pipeline_plan *planned = self->planned;
    const int threads = team_threads(planned);
    expression lane = element_variable(
        emitter, masked(ir, gpu_fresh_thread_number(ir), WARP_SIZE - 1), WARP_SIZE);
    ir_value warp = element_index(emitter, index_modulo(indices, self->warp, threads / WARP_SIZE));
    tensor_pin(ir, &warp, 1);
    expression thread = index_combine(indices, WARP_SIZE,
                                      element_variable(emitter, warp, threads / WARP_SIZE), lane);
    const ir_value *fetched[MAX_PIPELINE_PANELS] = {0};
    for (int i = 0; i < planned->panel_count; i++) {
        jobs[i].thread = thread;
        jobs[i].threads = threads;
    }
    const bool takes_stage_first = has_fill(planned, LOAD_TMA) && joins_pieces(planned);
    if (takes_stage_first)
        take_stage(self, jobs, count);
    for (int i = 0; i < planned->panel_count; i++)
        if (planned->panels[i].fill == LOAD_FETCHED)
            fetched[i] = fetch_share(emitter, &jobs[i]);
    if (!takes_stage_first)
        take_stage(self, jobs, count);
    for (int i = 0; i < planned->panel_count; i++)
        if (planned->panels[i].fill == LOAD_CP_ASYNC)
            copy_share(emitter, &jobs[i]);
    if (has_fill(planned, LOAD_CP_ASYNC))
        mbarrier_arrive_after_copies(ir, stage_barrier(self, FULL, count));
    for (int i = 0; i < planned->panel_count; i++)
        if (fetched[i])
            store_share(emitter, &jobs[i], fetched[i]);
    if (has_fill(planned, LOAD_FETCHED)) {
        tensor_publish_shared(ir);
        mbarrier_arrive(ir, stage_barrier(self, FULL, count));
    }
}

/* A team's last step was at most a lap of the stages ago, so it cannot mistake one lap for another.
 */
static expression is_turn_of_team(const pipeline *self, ir_value count)
{
    element_emitter *emitter = self->at->emitter;
    ir_builder *ir = emitter->ir;
    const int teams = self->planned->copy_teams;
    if (teams == 1)
        return emitter->indices->one;
    const ir_value team = element_index(
        emitter, index_divide(emitter->indices, self->warp, self->planned->copy_warps / teams));
    return as_condition(emitter, ir_compare(ir, HLO_EQ, masked(ir, count, teams - 1), team));
}

void feed_step_by_copy_warps(const pipeline *self, panel_job *jobs, ir_value count)
{
    ELEMENT_IF (self->at->emitter, is_turn_of_team(self, count))
        feed_step_as_team(self, jobs, count);
}
