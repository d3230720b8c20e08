#include "llvm/kernels/matrix/panel.h"

#include "base/integer.h"
#include "kernel/matrix/tma.h"
#include "llvm/formula.h"
#include "llvm/kernels/matrix/line_reduces.h"
#include "llvm/scalar.h"
#include "llvm/tensor.h"

typedef const index_expression *expression;

enum { BANK_ROW_BYTES = 128 };

/* Addresses */

LLVMValueRef shared_at(element_emitter *emitter, LLVMValueRef base, expression bytes)
{
    return element_address(emitter, base, HLO_U8, bytes);
}

/* The start of the row of a strip that holds an element. */
static expression row_offset(index_context *indices, const panel_plan *planned, expression major,
                             expression minor)
{
    expression row =
        index_combine(indices, planned->major, index_divide(indices, minor, planned->span), major);
    return index_affine(indices, (int64_t)planned->span * hlo_type_bytes(planned->type), row,
                        planned->offset);
}

expression panel_plain_offset(index_context *indices, const panel_plan *planned, expression line,
                              expression depth)
{
    expression minor = planned->is_depth_minor ? depth : line;
    return index_combine(
        indices, hlo_type_bytes(planned->type), index_modulo(indices, minor, planned->span),
        row_offset(indices, planned, planned->is_depth_minor ? line : depth, minor));
}

/* The number of a piece within its row, or of a pair of them, is xored with that of its 128 bytes.
 */
LLVMValueRef panel_address(element_emitter *emitter, panel at, expression line, expression depth)
{
    index_context *indices = emitter->indices;
    const panel_plan *planned = at.planned;
    const int size = hlo_type_bytes(planned->type), span_bytes = planned->span * size;
    expression major = planned->is_depth_minor ? line : depth;
    expression minor = planned->is_depth_minor ? depth : line;
    const int moved_bytes = WIDEST_ACCESS_BYTES * (planned->swizzles_pairs ? 2 : 1);
    expression phase =
        index_modulo(indices, index_divide(indices, major, BANK_ROW_BYTES / span_bytes),
                     span_bytes / moved_bytes);
    const ir_value within = element_index(
        emitter, index_affine(indices, size, index_modulo(indices, minor, planned->span), 0));
    const ir_value twist = element_index(emitter, index_affine(indices, moved_bytes, phase, 0));

    /* All but the base and the constant stays the same from one step to the next. */
    expression row = row_offset(indices, planned, major, minor);
    const ir_value swizzled = ir_xor(emitter->ir, within, twist);
    const ir_value varying =
        ir_add(emitter->ir, element_index(emitter, index_varying_part(indices, row)), swizzled);
    return shared_at(emitter, gpu_element_address(emitter->ir, at.base, HLO_U8, varying),
                     index_constant(indices, index_constant_term(row)));
}

/* Dividing a panel among threads */

/* A patch is what a thread takes at once. Neighbouring threads take neighbours in the operand. */
typedef struct {
    int lines, depth;
} patch_form;

typedef struct {
    expression line, depth; /* within the panel */
    expression exists;
} patch;

static int patch_count(const panel_job *job, patch_form form)
{
    return job->target.planned->lines / form.lines * (job->target.planned->depth / form.depth);
}

static int patches_each(const panel_job *job, patch_form form)
{
    return job->turns ? job->turns : (int)ceiling_divide(patch_count(job, form), job->threads);
}

static patch patch_of(index_context *indices, const panel_job *job, patch_form form, int turn)
{
    const panel_plan *planned = job->target.planned;
    const bool along_depth = planned->operand->is_depth_minor;
    const int across = along_depth ? planned->depth / form.depth : planned->lines / form.lines;
    expression number = index_affine(indices, 1, job->thread, (int64_t)turn * job->threads);
    expression minor = index_modulo(indices, number, across);
    expression major = index_divide(indices, number, across);
    patch made = {.exists = index_below(indices, number, patch_count(job, form))};
    made.line = index_affine(indices, form.lines, along_depth ? major : minor, 0);
    made.depth = index_affine(indices, form.depth, along_depth ? minor : major, 0);
    return made;
}

/* Copies */

/* The first of a run of elements, moved inside the operand if it is not. */
static expression confine_run(index_context *indices, expression first, int width, int64_t count)
{
    expression run = index_divide(indices, first, width);
    return index_affine(indices, width, index_confine(indices, run, ceiling_divide(count, width)),
                        0);
}

static void copy_patch(element_emitter *emitter, const panel_job *job, patch_form form, patch at,
                       expression is_wanted)
{
    index_context *indices = emitter->indices;
    ir_builder *ir = emitter->ir;
    const panel_plan *planned = job->target.planned;
    const matrix_operand *operand = planned->operand;
    expression line = index_combine(indices, 1, job->origin.line, at.line);
    expression depth = index_combine(indices, 1, job->origin.depth, at.depth);
    operand_place inside = {job->origin.batch};
    inside.line = confine_run(indices, line, form.lines, operand->lines);
    inside.depth = confine_run(indices, depth, form.depth, operand->depth);
    const operand_source source = operand_source_at(indices, operand, inside);
    expression exists = index_both(indices, is_wanted, source.condition);
    exists = index_both(indices, exists, index_below(indices, line, operand->lines));
    exists = index_both(indices, exists, index_below(indices, depth, operand->depth));

    const int size = hlo_type_bytes(planned->type), width = operand->run_bytes / size;
    const int64_t count = planned->is_depth_minor ? operand->depth : operand->lines;
    ir_value present = ir_integer(ir, HLO_U32, operand->run_bytes);
    if (count % width) {
        expression is_whole =
            index_below(indices, planned->is_depth_minor ? depth : line, count - count % width);
        present = element_choose(emitter, is_whole, present,
                                 ir_integer(ir, HLO_U32, count % width * size));
    }
    present = element_choose(emitter, exists, present, ir_integer(ir, HLO_U32, 0));
    LLVMValueRef from =
        element_address(emitter, emitter->operands[operand->parameter->attributes->number],
                        planned->type, source.offset);
    tensor_copy(ir, panel_address(emitter, job->target, at.line, at.depth), from,
                operand->run_bytes, present);
}

static patch_form copied_form(const panel_plan *planned)
{
    const int width = planned->operand->run_bytes / hlo_type_bytes(planned->type);
    return planned->is_depth_minor ? (patch_form){1, width} : (patch_form){width, 1};
}

void panel_copy(element_emitter *emitter, const panel_job *job, expression is_wanted)
{
    panel_copy_some(emitter, job, is_wanted, 0, 1);
}

void panel_copy_some(element_emitter *emitter, const panel_job *job, expression is_wanted,
                     double from, double to)
{
    const patch_form form = copied_form(job->target.planned);
    const int turns = patches_each(job, form);
    for (int turn = (int)(from * turns); turn < (int)(to * turns); turn++) {
        const patch at = patch_of(emitter->indices, job, form, turn);
        ELEMENT_IF (emitter, at.exists)
            copy_patch(emitter, job, form, at, is_wanted);
    }
}

void panel_round_copies(element_emitter *emitter, const panel_job *job)
{
    const patch_form form = copied_form(job->target.planned);
    const int width = form.lines * form.depth;
    for (int turn = 0; turn < patches_each(job, form); turn++) {
        const patch at = patch_of(emitter->indices, job, form, turn);
        ELEMENT_IF (emitter, at.exists) {
            LLVMValueRef address = panel_address(emitter, job->target, at.line, at.depth);
            ir_value words[WIDEST_ACCESS_BYTES];
            gpu_load(emitter->ir, address, HLO_U32, width, false, words);
            for (int i = 0; i < width; i++)
                words[i] = tensor_round_to_tf32(emitter->ir, words[i]);
            gpu_store(emitter->ir, address, words, width);
        }
    }
}

/* Computed panels */

/* A panel that lies the other way than its operand is turned in squares of a word's side. An
 * operand that must be loaded an element at a time is taken in words, so that a warp's loads lie
 * together. */
static patch_form computed_form(const panel_plan *planned)
{
    const int size = hlo_type_bytes(planned->type);
    const int width =
        is_loaded_singly(planned->operand) ? (int)maximum(4 / size, 1) : WIDEST_ACCESS_BYTES / size;
    if (planned->is_depth_minor != planned->operand->is_depth_minor)
        return (patch_form){4 / size, 4 / size};
    return planned->is_depth_minor ? (patch_form){1, width} : (patch_form){width, 1};
}

ir_value *panel_compute(element_emitter *emitter, const panel_job *job)
{
    index_context *indices = emitter->indices;
    const panel_plan *planned = job->target.planned;
    const matrix_operand *operand = planned->operand;
    const patch_form form = computed_form(planned);
    tile_layout layout = {0};
    expressions conditions = {0};
    for (int turn = 0; turn < patches_each(job, form); turn++) {
        const patch at = patch_of(indices, job, form, turn);
        expression first_line = index_combine(indices, 1, job->origin.line, at.line);
        expression first_depth = index_combine(indices, 1, job->origin.depth, at.depth);
        for (int i = 0; i < form.lines * form.depth; i++) {
            expression line = index_affine(indices, 1, first_line, i / form.depth);
            expression depth = index_affine(indices, 1, first_depth, i % form.depth);
            operand_place inside = {job->origin.batch};
            inside.line = index_confine(indices, line, operand->lines);
            inside.depth = index_confine(indices, depth, operand->depth);
            const index_read read = operand_read(indices, operand, inside);
            PUSH(emitter->memory, &layout, read.point);
            PUSH(emitter->memory, &conditions,
                 index_both(indices, read.condition, index_below(indices, depth, operand->depth)));
        }
    }
    if (operand->reduces)
        take_line_reduces(emitter, job, layout);
    ir_value *values = element_emit(emitter, hlo_operand(operand->product, operand->side), layout);
    const ir_value zero = ir_constant(emitter->ir, planned->type, 0);
    for (int i = 0; i < layout.count; i++)
        values[i] =
            element_choose(emitter, conditions.items[i],
                           scalar_convert_unrounded(emitter->ir, values[i], planned->type), zero);
    return values;
}

void panel_store(element_emitter *emitter, const panel_job *job, const ir_value *values)
{
    const panel_plan *planned = job->target.planned;
    const patch_form form = computed_form(planned);
    const int count = form.lines * form.depth,
              run = planned->is_depth_minor ? form.depth : form.lines;
    for (int turn = 0; turn < patches_each(job, form); turn++, values += count) {
        const patch at = patch_of(emitter->indices, job, form, turn);
        ELEMENT_IF (emitter, at.exists) {
            for (int i = 0; i < count / run; i++) {
                expression line = index_affine(emitter->indices, 1, at.line, i);
                gpu_store(emitter->ir, panel_address(emitter, job->target, line, at.depth),
                          values + (ptrdiff_t)i * run, run);
            }
        }
    }
}

/* The first so many of a thread's turns have all the lines that the operand has. A step of decoding
 * has only a few queries for a tile. */
static int turns_with_lines(const panel_job *job, patch_form form)
{
    const panel_plan *planned = job->target.planned;
    if (!planned->operand->is_depth_minor || planned->operand->lines >= planned->lines)
        return patches_each(job, form);
    const int64_t down = ceiling_divide(planned->operand->lines, form.lines);
    return (int)ceiling_divide(down * (planned->depth / form.depth), job->threads);
}

static void clear_turns(element_emitter *emitter, panel_job job, patch_form form, int first)
{
    job.turns = patches_each(&job, form) - first;
    if (job.turns <= 0)
        return;
    job.thread = index_affine(emitter->indices, 1, job.thread, (int64_t)first * job.threads);
    const int count = job.turns * form.lines * form.depth;
    ir_value *zeros = NEW_ARRAY(emitter->memory, ir_value, count);
    for (int i = 0; i < count; i++)
        zeros[i] = ir_constant(emitter->ir, job.target.planned->type, 0);
    panel_store(emitter, &job, zeros);
}

void panel_compute_in_place(element_emitter *emitter, const panel_job *job)
{
    enum { MOST_ELEMENTS = 32 };
    ir_builder *ir = emitter->ir;
    const patch_form form = computed_form(job->target.planned);
    const int turns = turns_with_lines(job, form);
    const int64_t trips = ceiling_divide((int64_t)turns * form.lines * form.depth, MOST_ELEMENTS);
    panel_job part = *job;
    part.turns = (int)ceiling_divide(turns, trips);
    clear_turns(emitter, *job, form, (int)trips * part.turns);
    const ir_value zero = ir_integer(ir, HLO_U32, 0);
    IR_FOR (ir, loop, zero, like(ir, zero, (double)trips), like(ir, zero, 1)) {
        loop.unroll = 1;
        element_begin_scope(emitter);
        part.thread = index_combine(emitter->indices, (int64_t)part.turns * job->threads,
                                    element_variable(emitter, loop.counter, trips), job->thread);
        panel_store(emitter, &part, panel_compute(emitter, &part));
        element_end_scope(emitter);
    }
}

/* TMA */

static ir_value coordinate(element_emitter *emitter, expression x)
{
    return ir_resize(emitter->ir, element_index(emitter, x), HLO_S32);
}

/* A box that is to be zeros starts just past the tensor's last axis. */
static tensor_box box_at(element_emitter *emitter, const panel_plan *planned, operand_place place)
{
    const plan_tensor_map *described = &emitter->kernel->tensor_maps.items[planned->tensor_map];
    const tma_place found = tma_place_of(emitter->indices, planned->operand, place);
    tensor_box box = {.rank = described->rank, .is_im2col = described->is_im2col};
    for (int i = 0; i < box.rank; i++)
        box.coordinates[i] = coordinate(emitter, found.coordinates[i]);
    for (int i = 0; box.is_im2col && i < box.rank - 2; i++)
        box.offsets[i] = coordinate(emitter, found.offsets[i]);
    const int last = box.rank - 1;
    box.coordinates[last] =
        element_choose(emitter, found.exists, box.coordinates[last],
                       ir_integer(emitter->ir, HLO_S32, described->sizes[last]));
    return box;
}

void panel_load(const kernel_frame *at, const panel_job *job, expression rank, LLVMValueRef barrier)
{
    element_emitter *emitter = at->emitter;
    index_context *indices = emitter->indices;
    const panel_plan *planned = job->target.planned;
    const int own_rows = planned->major / planned->sharers;
    for (int row = 0; row < own_rows; row += planned->box_rows) {
        expression major =
            index_affine(indices, own_rows, planned->sharers > 1 ? rank : indices->zero, row);
        for (int strip = 0; strip < planned->minor; strip += planned->span) {
            expression minor = index_constant(indices, strip);
            operand_place place = job->origin;
            place.line =
                index_combine(indices, 1, place.line, planned->is_depth_minor ? major : minor);
            place.depth =
                index_combine(indices, 1, place.depth, planned->is_depth_minor ? minor : major);
            place.depth = depth_in_operand(indices, planned, place.depth);
            tensor_box box = box_at(emitter, planned, place);
            box.is_paired = planned->is_paired;
            LLVMValueRef target =
                shared_at(emitter, job->target.base, row_offset(indices, planned, major, minor));
            tensor_load_box(emitter->ir, target, at->tensor_maps[planned->tensor_map], &box,
                            barrier, planned->sharers);
        }
    }
}
