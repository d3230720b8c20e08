/* The tensor memory accelerator: cp.async.bulk and cp.reduce.async.bulk, of ranges and of boxes. */
#include "sim/atomic.h"
#include "sim/forms.h"
#include "sim/mbarrier.h"
#include "sim/tensor_map.h"

#include <inttypes.h>

enum { CHUNK_BYTES = 16, BOX_ALIGNMENT = 128, MAX_COPY_BYTES = 1 << 20 };

/* One lane's copy. It reaches device memory in chunks, an access of 32 at a time. */
typedef struct {
    memory_access access; /* first, so that `update` can find the rest */
    char *places[WARP_SIZE];
    int count;

    warp *w;
    const instruction *self;
    int lane;
    ptx_type type;
    uint32_t size;
    uint64_t address; /* of a range */
    tensor_map map;   /* or of a box, if the instruction's `detail` gives a rank */
    s64 corner[MAX_TENSOR_RANK];
    u16 offsets[MAX_TENSOR_RANK]; /* zeros, but in im2col mode */
} bulk_copy;

static bool is_im2col(const instruction *self)
{
    return self->flags & FLAG_IM2COL;
}

static void reduce_chunk(const warp *w, memory_access *a, int lane, char *memory)
{
    const ptx_type type = ((const bulk_copy *)a)->type;
    atomic_apply(w->executing, type == TYPE_TF32 ? TYPE_F32 : type, memory,
                 a->data + lane * a->stride, a->size, 0, true);
}

static void flush(bulk_copy *c)
{
    memory_access *a = &c->access;
    if (!c->count)
        return;
    a->mask = ALL_LANES >> (WARP_SIZE - c->count);
    for (int i = 0; a->kind != ACCESS_READ && i < c->count; i++)
        memcpy(a->data + i * CHUNK_BYTES, c->places[i], CHUNK_BYTES);
    access_perform(c->w, a);
    if (a->kind == ACCESS_READ && a->size < CHUNK_BYTES)
        memcpy(c->places[0], a->data, a->size);
    else if (a->kind == ACCESS_READ)
        for (int i = 0; i < c->count; i++)
            memcpy(c->places[i], a->data + i * CHUNK_BYTES, CHUNK_BYTES);
    c->count = 0;
}

INLINE void add_chunk(bulk_copy *c, uint64_t address, char *place)
{
    c->access.addresses[c->count] = address;
    c->places[c->count] = place;
    if (++c->count == WARP_SIZE)
        flush(c);
}

/* The chunk in which a tensor's row ends. */
static void add_part_of_chunk(bulk_copy *c, uint64_t address, char *place, uint32_t size)
{
    flush(c);
    c->access.size = size;
    add_chunk(c, address, place);
    flush(c);
    c->access.size = CHUNK_BYTES;
}

static void fill_chunk(const bulk_copy *c, char *place)
{
    const u16 half = c->map.fills_with_nan ? 0x7ff7 : 0; /* repeated, a NaN of every width */
    for (int at = 0; at < CHUNK_BYTES; at += sizeof half)
        memcpy(place + at, &half, sizeof half);
}

static uint32_t box_side(const tensor_map *map, uint32_t axis)
{
    return (map->box[axis] + map->steps[axis] - 1) / map->steps[axis];
}

/* In im2col mode, moves on to the next base pixel: along a row of the bounding box, and at its end
 * to the start of the next row, or of the next image. */
static void next_pixel(const tensor_map *map, s64 *pixel)
{
    for (uint32_t axis = 1; axis < map->last_axis; axis++) {
        pixel[axis] += map->steps[axis];
        if (pixel[axis] < tensor_map_dimension(map, axis) + map->upper[axis - 1])
            return;
        pixel[axis] = map->lower[axis - 1];
    }
    pixel[map->last_axis] += map->steps[map->last_axis];
}

/* The same for a row of a tiled box. */
static void next_row(const bulk_copy *c, s64 *row)
{
    for (uint32_t axis = 1; axis <= c->map.last_axis; axis++) {
        row[axis] += c->map.steps[axis];
        if (row[axis] < c->corner[axis] + c->map.box[axis])
            return;
        row[axis] = c->corner[axis];
    }
}

/* Finds where a row of the box would start if its first coordinate were 0. */
static bool row_is_inside(const bulk_copy *c, const s64 *row, uint64_t *address)
{
    const tensor_map *map = &c->map;
    *address = map->address;
    for (uint32_t axis = 1; axis <= map->last_axis; axis++) {
        const s64 at = row[axis] + c->offsets[axis];
        if (at < 0 || at >= tensor_map_dimension(map, axis))
            return false;
        *address += at * map->strides[axis - 1];
    }
    return true;
}

static void add_box(bulk_copy *c, char *shared, uint32_t offset)
{
    const uint32_t row_bytes = tensor_map_row_bytes(&c->map), span = tensor_map_span(&c->map);
    const int element = ptx_types[c->type].bits / 8;
    const s64 start = c->corner[0] * element, end = tensor_map_dimension(&c->map, 0) * element;
    s64 row[MAX_TENSOR_RANK];
    memcpy(row, c->corner, sizeof row);
    for (uint32_t count = 0; count < c->size / row_bytes; count++) {
        uint64_t address;
        const bool inside = row_is_inside(c, row, &address);
        for (s64 at = start; at < start + row_bytes; at += CHUNK_BYTES, offset += CHUNK_BYTES) {
            char *place = shared + (c->map.swizzle == SWIZZLE_BY_PAIRS ? swizzled_by_pairs(offset)
                                                                       : swizzled(offset, span));
            const s64 present = inside && at >= 0 ? end - at : 0;
            if (present >= CHUNK_BYTES) {
                add_chunk(c, address + at, place);
                continue;
            }
            if (c->access.kind == ACCESS_READ)
                fill_chunk(c, place);
            if (present > 0)
                add_part_of_chunk(c, address + at, place, present);
        }
        if (c->map.is_im2col)
            next_pixel(&c->map, row);
        else
            next_row(c, row);
    }
}

/* Moves the data between device memory and one piece of shared memory. */
static void move(bulk_copy *c, access_kind kind, const shared_pieces *piece)
{
    char *shared = piece->owner->shared;
    access_begin_bulk(&c->access, SPACE_GLOBAL, kind, c->lane, CHUNK_BYTES);
    c->access.flags = kind == ACCESS_UPDATE ? FLAG_STRONG : 0;
    c->access.update = reduce_chunk;
    c->count = 0;
    if (c->self->detail)
        add_box(c, shared, *piece->offsets);
    else
        for (uint32_t at = 0; at < c->size; at += CHUNK_BYTES)
            add_chunk(c, c->address + at, shared + *piece->offsets + at);
    flush(c);
    c->w->counters->accesses++;
}

static void read_map(bulk_copy *c, uint64_t address)
{
    const uint64_t window = address >> WINDOW_BITS;
    if (address % TENSOR_MAP_ALIGNMENT || window == SPACE_SHARED || window == SPACE_LOCAL)
        fault(c->w, c->lane, CUDA_ERROR_ILLEGAL_ADDRESS,
              "a tensor map must be aligned to 64 bytes, and be a grid-constant parameter or lie "
              "in constant or device memory");
    access_range(c->w, c->lane, SPACE_GENERIC, ACCESS_READ, address, &c->map, sizeof c->map);
    const tensor_map *map = &c->map;
    const char *problem = tensor_map_problem(map);
    if (!problem && map->last_axis + 1 != c->self->detail)
        problem = "its rank is not the instruction's";
    if (!problem && map->is_im2col != is_im2col(c->self))
        problem = "its mode, tiled or im2col, is not the instruction's";
    if (problem)
        fault(c->w, c->lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, "invalid tensor map: %s", problem);
    if (map->interleave || (map->swizzle && tensor_map_row_bytes(map) != tensor_map_span(map)))
        fault(
            c->w, c->lane, CUDA_ERROR_NOT_SUPPORTED,
            "an interleave, or a row of a box that is shorter than its swizzle, is not simulated");
}

/* `far` is the operand that names device memory, and `size` the one that gives a range's bytes. */
static void describe(bulk_copy *c, const operand *far, const operand *size)
{
    c->type = c->self->types[0];
    c->address = lane_address(c->w, far, c->lane);
    u64 bytes = c->self->detail ? 0 : lane_value(c->w, size, c->lane);
    if (c->self->detail) {
        read_map(c, c->address);
        c->type = tensor_map_type(&c->map);
        bytes = tensor_map_row_bytes(&c->map);
        for (uint32_t axis = 0; axis <= c->map.last_axis; axis++) {
            c->corner[axis] = (s32)lane_value(c->w, far + 1 + axis, c->lane);
            bytes *= axis && !c->map.is_im2col ? box_side(&c->map, axis) : 1;
        }
        bytes *= c->map.is_im2col ? c->map.pixels : 1;
        if (c->corner[0] * ptx_types[c->type].bits / 8 % CHUNK_BYTES)
            fault(c->w, c->lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                  "misaligned box: its first coordinate, %d, is not at a multiple of 16 bytes",
                  (int)c->corner[0]);
    }
    if (bytes % CHUNK_BYTES || bytes > MAX_COPY_BYTES)
        fault(c->w, c->lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
              "a bulk copy cannot have %" PRIu64 " bytes", bytes);
    c->size = bytes;
}

static void read_offsets(bulk_copy *c, const operand *offsets)
{
    const tensor_map *map = &c->map;
    for (uint32_t axis = 1; axis < map->last_axis; axis++) {
        c->offsets[axis] = (u16)lane_value(c->w, &offsets[axis - 1], c->lane);
        if (c->offsets[axis] >= tensor_map_pixel_range(map))
            fault(c->w, c->lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                  "at this rank, an im2col offset cannot be %d", c->offsets[axis]);
        if (c->corner[axis] < map->lower[axis - 1] ||
            c->corner[axis] >= tensor_map_dimension(map, axis) + map->upper[axis - 1])
            fault(c->w, c->lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                  "the base pixel's coordinate %d is outside the bounding box",
                  (int)c->corner[axis]);
    }
}

/* `offset` is where the piece keeps its offset. */
static shared_pieces piece_at(const bulk_copy *c, uint64_t address, uint32_t *offset)
{
    const uint32_t alignment = c->self->detail ? BOX_ALIGNMENT : CHUNK_BYTES;
    *offset = shared_offset(address);
    if (*offset % alignment)
        fault(c->w, c->lane, CUDA_ERROR_MISALIGNED_ADDRESS,
              "misaligned bulk copy: offset %u of shared memory is not a multiple of %u",
              *offset - SHARED_BASE, alignment);
    return (shared_pieces){shared_owner(c->w, c->lane, address), offset, 1, c->size};
}

static void round_to_tf32(char *bytes, uint32_t size)
{
    for (uint32_t at = 0; at < size; at += sizeof(float)) {
        float value;
        memcpy(&value, bytes + at, sizeof value);
        const u32 rounded = float_rounded(TYPE_TF32, value, ROUND_NEAREST, false);
        memcpy(bytes + at, &rounded, sizeof rounded);
    }
}

/* Writes to the block at `target`, and signals its `barrier`. The first write of a copy takes the
 * data from device memory, and later ones from the first, which is returned. */
static const char *load(bulk_copy *c, uint64_t target, uint64_t barrier, const char *first)
{
    uint32_t offset;
    const shared_pieces piece = piece_at(c, target, &offset);
    mbarrier_attach(c->w, c->lane, barrier, &piece);
    shared_begin_write(c->w, c->lane, &piece);
    char *bytes = piece.owner->shared + offset;
    if (first)
        return memmove(bytes, first, c->size);
    move(c, ACCESS_READ, &piece);
    if (c->type == TYPE_TF32)
        round_to_tf32(bytes, c->size);
    return bytes;
}

/* With .cta_group::2, a copy signals the block of its pair that is like the barrier's in parity. */
static uint64_t barrier_for(const bulk_copy *c, uint64_t barrier, int rank)
{
    if (c->self->flags & FLAG_PAIRED)
        rank = (rank & ~1) + shared_owner(c->w, c->lane, barrier)->rank % 2;
    return shared_address_in(barrier, rank);
}

/* [target], [origin], size, [barrier], blocks; or with a map and coordinates for origin and size,
 * and in im2col mode with offsets before the blocks. */
EXECUTE(execute_load)
{
    const operand *barrier = &self->operands[2 + MAX(self->detail, 1)];
    const operand *blocks = barrier + 1 + (is_im2col(self) ? self->detail - 2 : 0);
    EACH_ACTIVE (lane, active) {
        bulk_copy c = {.w = w, .self = self, .lane = lane};
        describe(&c, &self->operands[1], &self->operands[2]);
        if (is_im2col(self))
            read_offsets(&c, barrier + 1);
        const u32 target = lane_address(w, &self->operands[0], lane);
        const u32 signal = lane_address(w, barrier, lane);
        const char *first = NULL;
        if (self->flags & FLAG_MULTICAST)
            EACH_ACTIVE (rank, (u16)lane_value(w, blocks, lane))
                first =
                    load(&c, shared_address_in(target, rank), barrier_for(&c, signal, rank), first);
        else
            load(&c, target, signal, NULL);
    }
}

/* From the block's shared memory to another's. */
EXECUTE(execute_forward)
{
    EACH_ACTIVE (lane, active) {
        bulk_copy c = {.w = w, .self = self, .lane = lane};
        describe(&c, &self->operands[1], &self->operands[2]);
        uint32_t offset;
        const shared_pieces piece = piece_at(&c, (u32)c.address, &offset);
        shared_begin_read(w, lane, &piece, w->seen, "bulk copy");
        shared_end_read(w, lane, &piece, order_tick(w->cluster), "bulk copy");
        load(&c, (u32)lane_address(w, &self->operands[0], lane),
             (u32)lane_address(w, &self->operands[3], lane), piece.owner->shared + offset);
    }
}

/* [target], [origin], size; or with a map and coordinates for the target. */
static void store(warp *w, const instruction *self, lanes active, access_kind kind)
{
    EACH_ACTIVE (lane, active) {
        bulk_copy c = {.w = w, .self = self, .lane = lane};
        describe(&c, &self->operands[0], &self->operands[2]);
        for (uint32_t axis = 0; axis < self->detail; axis++)
            if (c.corner[axis] < 0)
                fault(w, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                      "a box that is stored cannot have a negative coordinate");
        if (kind == ACCESS_UPDATE && ptx_types[c.type].bits == 8)
            fault(w, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, "bytes cannot be reduced");
        uint32_t offset;
        const shared_pieces piece =
            piece_at(&c, (u32)lane_address(w, &self->operands[1 + self->detail], lane), &offset);
        shared_begin_read(w, lane, &piece, w->seen, "bulk copy");
        transfer_begin(w, &w->stores, TRANSFER_BULK_READ, lane_bits[lane], &piece);
        move(&c, kind, &piece);
    }
}

EXECUTE(execute_store)
{
    store(w, self, active, ACCESS_WRITE);
}

EXECUTE(execute_reduce)
{
    store(w, self, active, ACCESS_UPDATE);
}

/* `detail` is the rank of the tensor, or 0 for a range. */
static void prepare_bulk(reader *r, instruction *self)
{
    const bool loads = self->execute == execute_load;
    const bool is_tensor = has_modifier(r, "tensor"), multicast = self->flags & FLAG_MULTICAST;
    if ((self->space == SPACE_SHARED) != loads)
        reject(r, "'%.*s' has the wrong way to signal its end", SPELLING(r->opcode));
    if (is_im2col(self))
        read_operands(r, self, multicast ? "mxmh*h?l" : "mxmh*?l");
    else if (loads && is_tensor)
        read_operands(r, self, multicast ? "mxmh?l" : "mxm?l");
    else if (loads)
        read_operands(r, self, multicast ? "mmimh?l" : "mmim?l");
    else
        read_operands(r, self, is_tensor ? "xm?l" : "mmi?l");
    self->detail = is_tensor ? r->group_sizes[loads] - 1 : 0;
    if (is_tensor && (self->detail > MAX_TENSOR_RANK ||
                      !has_modifier(r, (char[]){(char)('0' + self->detail), 'd', 0})))
        reject(r, "'%.*s' has the wrong number of coordinates", SPELLING(r->opcode));
    if (is_im2col(self))
        expect_group(r, 3, (int)self->detail - 2);
    note_access(r, SPACE_SHARED, sizeof(uint64_t));
}

static void prepare_forward(reader *r, UNUSED instruction *self)
{
    note_access(r, SPACE_SHARED, sizeof(uint64_t));
}

static void execute_commit(warp *w, UNUSED const instruction *self, lanes active)
{
    transfers_commit(&w->stores, active);
}

EXECUTE(execute_wait)
{
    transfers_wait(w, &w->stores, active, self->detail);
}

#define BULK(action) .execute = action, .prepare = prepare_bulk, 90
#define TENSOR " tensor 1d|2d|3d|4d|5d tile? "
#define SIGNALLED " mbarrier::complete_tx::bytes "
#define LOAD "shared::cta|shared::cluster global" SIGNALLED "multicast::cluster? L2::cache_hint?"
#define STORE "global shared::cta bulk_group L2::cache_hint?"

const form bulk_forms[] = {
    {"cp async bulk " LOAD, BULK(execute_load)},
    {"cp async bulk" TENSOR "cta_group::1|cta_group::2? " LOAD, BULK(execute_load)},
    {"cp async bulk tensor 3d|4d|5d im2col "
     "cta_group::1|cta_group::2? " LOAD,
     BULK(execute_load)},
    {"cp async bulk " STORE, BULK(execute_store)},
    {"cp async bulk" TENSOR STORE, BULK(execute_store)},
    {"cp reduce async bulk " STORE " " REDUCTIONS
     " noftz? f16|bf16|b32|u32|s32|b64|u64|s64|f32|f64",
     BULK(execute_reduce)},
    {"cp reduce async bulk" TENSOR STORE " " REDUCTIONS, BULK(execute_reduce)},
    {"cp async bulk shared::cluster shared::cta mbarrier::complete_tx::bytes", "mmim",
     .execute = execute_forward, .prepare = prepare_forward, 90},
    {"cp async bulk prefetch L2 global L2::cache_hint?", "mi?l", .execute = execute_nothing,
     .since = 90},
    {"cp async bulk prefetch" TENSOR "L2 global L2::cache_hint?", "x?l", .execute = execute_nothing,
     .since = 90},
    {"cp async bulk commit_group", "", .execute = execute_commit, .since = 90},
    {"cp async bulk wait_group read?", "i", .execute = execute_wait, .prepare = prepare_wait, 90},
    {0},
};
