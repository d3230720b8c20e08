/* Weights stay on the chip. The shared memory that a crew has left over goes to what its blocks
 * would read again on each trip from the kernel's operands, which nothing writes. That is first the
 * tiles that a grid's blocks take of them, and then the operands that a block reads all of, or all
 * of its part of. */
#include "base/integer.h"
#include "hlo/visitor.h"
#include "kernel/gemm/layout.h"
#include "kernel/row/layout.h"
#include "loops/crew.h"

/* What a multiprocessor holds at the most, and what the system takes there for each block. */
enum { MOST_RESIDENT_THREADS = 2048, MOST_RESIDENT_BLOCKS = 32, RESERVED_SHARED_BYTES = 1024 };

/* A product with a few vectors reduces a broadcast of its matrix, which is kept once for each. */
enum { MOST_REPEATS = 4 };

/* A plain guest's use of an operand of the kernel. */
typedef struct {
    crew_array **array; /* in its step */
    crew_part part;
    double readings; /* of all that part, by all of a crew's blocks on all trips */
} reading;

typedef struct {
    arena *memory, *scratch;
    resident_loop *loop;
    int64_t most_shared_bytes;
    crew_steps keepers; /* the steps that have been given memory for tiles */
    VECTOR(reading) readings;
} keeper;

/* As many blocks must fit a multiprocessor as the launch could put there. */
static int64_t most_shared_bytes(const resident_loop *loop, const device_model *device)
{
    const int64_t together =
        minimum(ceiling_divide(loop->blocks, device->machine->multiprocessors),
                minimum(MOST_RESIDENT_THREADS / loop->threads, MOST_RESIDENT_BLOCKS));
    return together <= 1 ? device->block_shared_bytes
                         : device->block_shared_bytes / together - RESERVED_SHARED_BYTES;
}

static int64_t next_offset(const keeper *keeping)
{
    return round_up(keeping->loop->shared_bytes, GUEST_SHARED_ALIGNMENT);
}

static bool has_room(const keeper *keeping, int64_t bytes)
{
    return next_offset(keeping) + round_up(bytes, WIDEST_ACCESS_BYTES) <=
           keeping->most_shared_bytes;
}

static int64_t claim(const keeper *keeping, int64_t bytes)
{
    const int64_t offset = next_offset(keeping);
    keeping->loop->shared_bytes = (int)(offset + round_up(bytes, WIDEST_ACCESS_BYTES));
    return offset;
}

/* Tiles */

/* What an instruction of a guest is made from. */
typedef struct {
    bool changes;        /* might its value differ from one run to the next? */
    int64_t most_stored; /* the elements of the largest operand */
} sources;

static const sources *find_sources(arena *scratch, const crew_step *step)
{
    const hlo_computation *fused = step->guest->fusion->called.items[0];
    const hlo_instructions order = hlo_post_order(scratch, fused);
    sources *by_id = NEW_ARRAY(scratch, sources, fused->id_limit);
    FOR_EACH (each, &order) {
        const hlo_instruction *instruction = *each;
        sources *own = &by_id[instruction->id];
        if (instruction->opcode == HLO_PARAMETER)
            *own =
                (sources){step->arrays.items[instruction->attributes->number]->home != HOME_OPERAND,
                          hlo_element_count(instruction->shape)};
        FOR_EACH (operand, &instruction->operands) {
            own->changes |= by_id[(*operand)->id].changes;
            own->most_stored = maximum(own->most_stored, by_id[(*operand)->id].most_stored);
        }
    }
    return by_id;
}

/* Adds to what each of a guest's blocks keeps. Returns where, or NOT_KEPT if there is no room. */
static int keep_tile(const keeper *keeping, crew_step *step, int64_t bytes)
{
    const int64_t offset = step->kept_bytes;
    if (!has_room(keeping, step->slots * step->rounds * (offset + bytes)))
        return NOT_KEPT;
    step->kept_bytes += bytes;
    return (int)offset;
}

static void keep_panels(const keeper *keeping, crew_step *step, plan_tiling *tiling)
{
    const sources *of = find_sources(keeping->scratch, step);
    tiling->gemm = COPY_ARRAY(keeping->memory, tiling->gemm, 1);
    pipeline_plan *pipeline = &tiling->gemm->pipeline;
    for (panel_plan *panel = pipeline->panels; panel < pipeline->panels + pipeline->panel_count;
         panel++) {
        const matrix_operand *operand = panel->operand;
        if (of[hlo_operand(operand->product, operand->side)->id].changes)
            continue;
        const int offset =
            keep_tile(keeping, step, panel->bytes * ceiling_divide(operand->depth, panel->depth));
        panel->is_kept = offset != NOT_KEPT;
        panel->offset = panel->is_kept ? offset : panel->offset;
    }
}

/* The terms of the reduces are followed back, element for element, to where they are read. So what
 * is kept is as narrow as it is stored. */
static void keep_rows(const keeper *keeping, crew_step *step, plan_tiling *tiling)
{
    const hlo_computation *fused = step->guest->fusion->called.items[0];
    const sources *of = find_sources(keeping->scratch, step);
    row_tiling *row = tiling->row = COPY_ARRAY(keeping->memory, tiling->row, 1);
    bool *is_term = NEW_ARRAY(keeping->scratch, bool, fused->id_limit);
    FOR_EACH (hero, &tiling->analysis.heroes)
        for (int i = 0; i < (*hero)->operands.count / 2; i++)
            is_term[hlo_operand(*hero, i)->id] = row->passes == 1;

    hlo_instructions order = hlo_post_order(keeping->scratch, fused);
    while (order.count) {
        const hlo_instruction *array = POP(&order);
        if (!is_term[array->id])
            continue;
        if (hlo_opcode_is(array->opcode, HLO_ELEMENTWISE) || array->opcode == HLO_RESHAPE) {
            FOR_EACH (operand, &array->operands)
                is_term[(*operand)->id] = true;
        } else if (!of[array->id].changes && array->opcode != HLO_GET_TUPLE_ELEMENT &&
                   !index_is_reduction(array) &&
                   hlo_element_count(array->shape) <= MOST_REPEATS * of[array->id].most_stored) {
            const int64_t bytes = step->guest->threads * hlo_type_bytes(hlo_type_of(array)) *
                                  (row_swept_elements(row) + row_rest_elements(row));
            const row_weights weights = {array, keep_tile(keeping, step, bytes)};
            if (weights.offset != NOT_KEPT)
                PUSH(keeping->memory, &row->weights, weights);
        }
    }
}

/* As the two halves of a loop that takes two trips at a time do. */
static bool have_same_weights(const crew_step *a, const crew_step *b)
{
    TRY(a->guest->fusion->called.items[0] == b->guest->fusion->called.items[0] &&
        a->reach == b->reach);
    for (int i = 0; i < a->guest->operand_count; i++) {
        const crew_array *x = a->arrays.items[i], *y = b->arrays.items[i];
        TRY(x == y || (x->home != HOME_OPERAND && y->home != HOME_OPERAND));
    }
    return true;
}

static bool share_tiles(const keeper *keeping, crew_step *step)
{
    FOR_EACH (each, &keeping->keepers) {
        const crew_step *earlier = *each;
        if (have_same_weights(earlier, step)) {
            step->guest = earlier->guest;
            step->kept_offset = earlier->kept_offset;
            step->kept_bytes = earlier->kept_bytes;
            return true;
        }
    }
    return false;
}

/* Each of the guest's blocks runs in the same slot and round on each trip, and has memory there. */
static void keep_tiles(keeper *keeping, crew_step *step)
{
    const kernel_kind kind = guest_analysis(step)->kind;
    if (!kind_is(kind, KIND_KEEPS_WEIGHTS) || (kind != KERNEL_GEMM && step->reach != REACH_GRID) ||
        share_tiles(keeping, step))
        return;
    plan_kernel *guest = COPY_ARRAY(keeping->memory, step->guest, 1);
    plan_tiling *tiling = COPY_ARRAY(keeping->memory, guest->tiling, 1);
    guest->tiling = tiling;
    (kind == KERNEL_GEMM ? keep_panels : keep_rows)(keeping, step, tiling);
    if (step->kept_bytes) {
        step->guest = guest;
        step->kept_offset = claim(keeping, step->slots * step->rounds * step->kept_bytes);
        PUSH(keeping->scratch, &keeping->keepers, step);
    }
}

/* Operands, and parts of them */

/* The cut whose coordinate is a slice's start along a dimension, or -1. */
static int64_t cut_sliced_at(const keeper *keeping, const crew_step *step,
                             const hlo_instruction *slice, int dimension)
{
    const hlo_instruction *start = hlo_operand(slice, 1 + dimension);
    if (start->opcode != HLO_PARAMETER || hlo_size(slice, dimension) != 1)
        return -1;
    const crew_array *array = step->arrays.items[start->attributes->number];
    return array->home == HOME_COORDINATE && keeping->loop->cuts.items[array->number].size ==
                                                 hlo_size(hlo_operand(slice, 0), dimension)
               ? array->number
               : -1;
}

/* A guest reads only a crew's part of an operand if it does nothing with that but slice it there.
 */
static crew_part part_read(const keeper *keeping, const crew_step *step, int position)
{
    const hlo_instruction *array = step->guest->fusion->called.items[0]->parameters.items[position];
    const hlo_shape *whole = array->shape;
    crew_part part = {NULL, hlo_list_repeat(keeping->memory, -1, whole->sizes.count)};
    while (array->users.count == 1 && !hlo_is_root(array) &&
           array->users.items[0]->opcode == HLO_DYNAMIC_SLICE &&
           hlo_operand(array->users.items[0], 0) == array) {
        const hlo_instruction *slice = array->users.items[0];
        for (int i = 0; i < whole->sizes.count; i++) {
            const int64_t cut = cut_sliced_at(keeping, step, slice, i);
            if (cut >= 0 && hlo_size(array, i) == whole->sizes.items[i])
                part = (crew_part){whole, hlo_list_with(keeping->memory, part.cuts, i, cut)};
        }
        array = slice;
    }
    return part;
}

static int64_t bytes_in(const keeper *keeping, const crew_array *array, crew_part part)
{
    return part.whole ? hlo_list_product(crew_part_sizes(keeping->scratch, part)) *
                            hlo_type_bytes(part.whole->type)
                      : array->bytes;
}

static bool holds(crew_part kept, crew_part read)
{
    return !kept.whole || (read.whole && hlo_shape_equal(kept.whole, read.whole) &&
                           hlo_list_equal(kept.cuts, read.cuts));
}

static void note_readings(keeper *keeping, crew_step *step, double runs)
{
    const int64_t readers =
        keeping->loop->crew == REACH_GRID && step->reach != REACH_GRID ? keeping->loop->blocks : 1;
    for (int i = 0; i < step->guest->operand_count; i++) {
        crew_array **array = &step->arrays.items[i];
        if ((*array)->home != HOME_OPERAND)
            continue;
        const crew_part part = part_read(keeping, step, i);
        const bool counts = runs > 1 && !step->kept_bytes &&
                            bytes_touched(step, i) >= bytes_in(keeping, *array, part);
        PUSH(keeping->scratch, &keeping->readings,
             (reading){array, part, counts ? runs * (double)readers : 0});
    }
}

/* Each block makes a copy, so the crew must read it more often than it has blocks. */
static void keep_operand(const keeper *keeping, const crew_array *operand, crew_part part)
{
    resident_loop *loop = keeping->loop;
    const int64_t bytes = bytes_in(keeping, operand, part);
    double readings = 0;
    FOR_EACH (each, &keeping->readings)
        readings += *each->array == operand && holds(part, each->part) ? each->readings : 0;
    if (readings <= (loop->crew == REACH_GRID ? (double)loop->blocks : 1) || !bytes ||
        !has_room(keeping, bytes))
        return;
    crew_array *copy = NEW(keeping->memory, crew_array);
    *copy = (crew_array){loop->arrays.count, HOME_SHARED,         .offset = claim(keeping, bytes),
                         .bytes = bytes,     .original = operand, .part = part};
    PUSH(keeping->memory, &loop->arrays, copy);
    FOR_EACH (each, &keeping->readings)
        if (*each->array == operand && holds(part, each->part))
            *each->array = copy;
}

static void visit_guests(keeper *keeping, const crew_steps *steps, double runs)
{
    FOR_EACH (each, steps) {
        crew_step *step = *each;
        FOR_EACH (body, &step->bodies)
            visit_guests(keeping, body,
                         runs * runs_of(step->kind, step->trip_count, step->bodies.count));
        if (step->guest && runs > 1)
            keep_tiles(keeping, step);
        if (step->guest && kind_runs_in(guest_analysis(step)->kind, SCOPE_BLOCK))
            note_readings(keeping, step, runs);
    }
}

void keep_weights(arena *memory, arena *scratch, resident_loop *loop, const device_model *device)
{
    if (loop->crew == REACH_THREAD)
        return;
    keeper keeping = {memory, scratch, loop, most_shared_bytes(loop, device)};
    visit_guests(&keeping, &loop->steps, 1);
    FOR_EACH (each, &keeping.readings)
        if (each->readings > 0 && (*each->array)->home == HOME_OPERAND)
            keep_operand(&keeping, *each->array, each->part);
}
