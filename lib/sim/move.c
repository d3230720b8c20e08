/* Moves, special registers, and conversions of addresses. */
#include "sim/forms.h"
#include "sim/machine.h"

SIGNLESS(copy, a);
UNIFORM(pack_2_16, u32, (a & 0xffff) | b << 16)
UNIFORM(pack_2_8, u32, (a & 0xff) | b << 8)
UNIFORM(pack_4_8, u32, (a & 0xff) | (b & 0xff) << 8 | (c & 0xff) << 16 | e << 24)
LANEWISE(pack_2_32, u64, u32, u32, u32, a | (u64)b << 32)
LANEWISE(pack_4_16, u64, u32, u32, u32,
         (a & 0xffff) | b << 16 | (u64)((c & 0xffff) | e << 16) << 32)

VECTORIZED EXECUTE(execute_unpack)
{
    const int count = self->operand_count - 1, bits = ptx_types[self->types[0]].bits / count;
    const word *whole = source(w, &self->operands[count]);
    for (int i = 0; i < count; i++) {
        const word *plane = whole + i * bits / 32 * WARP_SIZE;
        const int shift = i * bits % 32;
        word part[WARP_SIZE];
        EACH_LANE (lane)
            part[lane] = plane[lane] >> shift;
        write_plane(w, destination(w, &self->operands[i]), part, active);
    }
}

/* In the order of `special_value`. Each of the first group has an .x, a .y and a .z. */
/* clang-format off */
#define SPECIAL_REGISTERS(X) \
    X(tid) X(ntid) X(ctaid) X(nctaid) X(clusterid) X(nclusterid) X(cluster_ctaid) \
    X(cluster_nctaid) \
    X(laneid) X(warpid) X(nwarpid) X(smid) X(nsmid) X(gridid) X(cluster_ctarank) \
    X(cluster_nctarank) X(is_explicit_cluster) X(lanemask_eq) X(lanemask_lt) X(lanemask_le) \
    X(lanemask_gt) X(lanemask_ge) X(dynamic_smem_size) X(total_smem_size) X(clock) X(clock64) \
    X(globaltimer) X(envreg1) X(envreg2)
/* clang-format on */

#define X(name) SPECIAL_##name,
typedef enum { SPECIAL_REGISTERS(X) SPECIAL_COUNT } special_register;
#undef X

static u64 special_value(const warp *w, special_register which, int axis, int lane)
{
    const launch *l = w->cluster->launch;
    const launch_request *shape = &l->request;
    const lanes bit = lane_bits[lane];
    switch (which) {
    case SPECIAL_ntid: return shape->block[axis];
    case SPECIAL_ctaid: return w->block->index[axis];
    case SPECIAL_nctaid: return shape->grid[axis];
    case SPECIAL_clusterid: return w->cluster->index[axis];
    case SPECIAL_nclusterid: return shape->grid[axis] / shape->cluster[axis];
    case SPECIAL_cluster_ctaid: return w->block->index[axis] % shape->cluster[axis];
    case SPECIAL_cluster_nctaid: return shape->cluster[axis];
    case SPECIAL_laneid: return lane;
    case SPECIAL_warpid: return w->index;
    case SPECIAL_nwarpid: return settings.device->threads / WARP_SIZE;
    case SPECIAL_smid: return w->block->index[0] % settings.device->multiprocessors;
    case SPECIAL_nsmid: return settings.device->multiprocessors;
    case SPECIAL_envreg1: return l->grid_workspace >> 32;
    case SPECIAL_envreg2: return (u32)l->grid_workspace;
    case SPECIAL_gridid: return l->serial;
    case SPECIAL_cluster_ctarank: return w->block->rank;
    case SPECIAL_cluster_nctarank: return l->cluster_blocks;
    case SPECIAL_is_explicit_cluster: return shape->explicit_cluster;
    case SPECIAL_lanemask_eq: return bit;
    case SPECIAL_lanemask_lt: return bit - 1;
    case SPECIAL_lanemask_le: return bit | (bit - 1);
    case SPECIAL_lanemask_gt: return (lanes) ~(bit | (bit - 1));
    case SPECIAL_lanemask_ge: return (lanes) ~(bit - 1);
    case SPECIAL_dynamic_smem_size: return shape->dynamic_shared_bytes;
    case SPECIAL_total_smem_size:
        return shape->kernel->static_shared_bytes + shape->dynamic_shared_bytes;
    default: return w->counters->warp_instructions; /* the clocks only ever advance */
    }
}

VECTORIZED EXECUTE(execute_read_special)
{
    const special_register which = self->detail / 3;
    const int axis = self->detail % 3;
    const u32 *sizes = w->cluster->launch->request.block;
    word values[2 * WARP_SIZE];
    if (which == SPECIAL_tid && axis == 0 && sizes[1] * sizes[2] == 1) {
        EACH_LANE (lane)
            put_u64(values, lane, w->index * WARP_SIZE + lane);
    } else if (which == SPECIAL_tid) {
        for (int lane = 0; lane < WARP_SIZE; lane++) {
            u32 index[3];
            thread_index(w, lane, index);
            put_u64(values, lane, index[axis]);
        }
    } else if (which < SPECIAL_laneid) {
        const u64 value = special_value(w, which, axis, 0);
        EACH_LANE (lane)
            put_u64(values, lane, value);
    } else {
        for (int lane = 0; lane < WARP_SIZE; lane++)
            put_u64(values, lane, special_value(w, which, axis, lane));
    }
    for (int i = 0; i < self->operands[0].planes * WARP_SIZE; i += WARP_SIZE)
        write_plane(w, destination(w, &self->operands[0]) + i, values + i, active);
}

bool read_special_register(reader *r, instruction *self)
{
#define X(name) "%" #name,
    static const char *const names[] = {SPECIAL_REGISTERS(X)};
#undef X
    token name = *r->at;
    const bool has_axis = name.length > 2 && name.text[name.length - 2] == '.';
    const unsigned axis = has_axis ? name.text[name.length - 1] - 'x' : 0;
    name.length -= 2 * has_axis;
    const bool is_move =
        !strncmp(r->opcode->text, "mov.", 4) || !strncmp(r->opcode->text, "cvt.", 4);
    for (int i = 0; is_move && axis < 3 && i < SPECIAL_COUNT; i++) {
        if (has_axis == (i < SPECIAL_laneid) && token_is(&name, names[i])) {
            r->at++;
            self->compute = NULL;
            self->execute = execute_read_special;
            self->detail = 3 * i + axis;
            return true;
        }
    }
    return false;
}

static u64 address_value(const warp *w, const operand *o, int lane)
{
    return lane_value(w, o, lane) + (o->in_frame ? w->current.frame->local_base : 0);
}

EXECUTE(execute_to_generic)
{
    EACH_ACTIVE (lane, active)
        set_lane(w, &self->operands[0], lane,
                 address_value(w, &self->operands[1], lane) + window_base(self->space));
}

/* An address outside the window becomes one that no access will accept. */
EXECUTE(execute_from_generic)
{
    EACH_ACTIVE (lane, active)
        set_lane(w, &self->operands[0], lane,
                 lane_value(w, &self->operands[1], lane) - window_base(self->space));
}

EXECUTE(execute_is_in_space)
{
    EACH_ACTIVE (lane, active) {
        const u64 window = lane_value(w, &self->operands[1], lane) >> WINDOW_BITS;
        set_lane(w, &self->operands[0], lane, MIN(window, SPACE_GLOBAL) == self->space);
    }
}

EXECUTE(execute_map_to_rank)
{
    EACH_ACTIVE (lane, active) {
        const u64 rank = MIN(lane_value(w, &self->operands[2], lane), MAX_CLUSTER_BLOCKS);
        set_lane(w, &self->operands[0], lane,
                 shared_address_in(lane_value(w, &self->operands[1], lane), rank));
    }
}

EXECUTE(execute_get_rank)
{
    EACH_ACTIVE (lane, active) {
        const int tag = (u32)lane_value(w, &self->operands[1], lane) >> RANK_SHIFT;
        set_lane(w, &self->operands[0], lane, tag ? tag - RANKED : w->block->rank);
    }
}

/* The type of each element of the vector that starts at a token. */
static ptx_type element_type(reader *r, const token *start, ptx_type whole)
{
    int count = 1;
    for (const token *t = start; t->kind != TOKEN_END && !token_is(t, "}"); t++)
        count += token_is(t, ",");
    const int bits = ptx_types[whole].bits / count;
    if (count == 3 || count > 4 || bits < 8)
        reject(r, "'%.*s' cannot have %d parts", SPELLING(r->opcode), count);
    return bits == 8 ? TYPE_B8 : bits == 16 ? TYPE_B16 : bits == 32 ? TYPE_B32 : TYPE_B64;
}

static void prepare_move(reader *r, instruction *self)
{
    const int bits = ptx_types[self->types[0]].bits;
    self->compute = bits == 64 ? copy_u64 : copy_u32;
    if (token_is(r->at, "{")) {
        self->types[1] = element_type(r, r->at, self->types[0]);
        read_operands(r, self, "U*t");
        self->compute = NULL;
        self->execute = execute_unpack;
    } else if (r->at->kind != TOKEN_END && token_is(r->at + 2, "{")) {
        self->types[1] = element_type(r, r->at + 2, self->types[0]);
        read_operands(r, self, "Tu*");
        if (r->group_sizes[1] == 2)
            self->compute = bits == 64 ? pack_2_32 : bits == 32 ? pack_2_16_u32 : pack_2_8_u32;
        else if (r->group_sizes[1] == 4)
            self->compute = bits == 64 ? pack_4_16 : pack_4_8_u32;
    } else {
        read_operands(r, self, "Tt");
        if (r->operands.items[1].in_frame) {
            self->compute = NULL;
            self->execute = execute_to_generic;
        }
    }
}

#define SPACES "global|const|local|param|param::entry|" SHARED

const form move_forms[] = {
    {"mov pred|" BITS "|" INTEGERS "|f32|f64", .prepare = prepare_move},
    {"cvta to? global u64", "Tt", .by_type = copy},
    {"cvta " SPACES " u64", "Tt", .execute = execute_to_generic},
    {"cvta to " SPACES " u64", "Tt", .execute = execute_from_generic},
    {"isspacep " SPACES, "Pl", .execute = execute_is_in_space},
    {"mapa shared::cluster? u32|u64", "Tti", .execute = execute_map_to_rank, .since = 90},
    {"getctarank shared::cluster? u32|u64", "It", .execute = execute_get_rank, .since = 90},
    {0},
};
