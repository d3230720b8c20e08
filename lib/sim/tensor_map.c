/* The rules of tensor maps, and their making by the driver and by kernels. */
#include "sim/tensor_map.h"

#include "sim/access.h"
#include "sim/driver.h"
#include "sim/forms.h"
#include "sim/order.h"

static const ptx_type element_types[] = {TYPE_U8,   TYPE_U16,  TYPE_U32, TYPE_S32, TYPE_U64,
                                         TYPE_S64,  TYPE_F16,  TYPE_F32, TYPE_F32, TYPE_F64,
                                         TYPE_BF16, TYPE_TF32, TYPE_TF32};

ptx_type tensor_map_type(const tensor_map *map)
{
    return element_types[map->element];
}

uint32_t tensor_map_row_bytes(const tensor_map *map)
{
    return map->box[0] * ptx_types[tensor_map_type(map)].bits / 8;
}

static const char *im2col_problem(const tensor_map *map)
{
    if (map->channels - 1 >= 256 || map->pixels - 1 >= 1024)
        return "a column must have from 1 to 256 channels, and from 1 to 1024 pixels";
    for (uint32_t axis = 1; axis < map->last_axis; axis++)
        if (map->lower[axis - 1] >= tensor_map_dimension(map, axis) + map->upper[axis - 1])
            return "the bounding box must not be empty";
    return NULL;
}

const char *tensor_map_problem(const tensor_map *map)
{
    if (map->element >= COUNT_OF(element_types) || map->interleave > 2 ||
        map->swizzle > (settings.device->architecture >= 100 ? SWIZZLE_BY_PAIRS : 3u) ||
        map->fills_with_nan > 1)
        return "this device has no such element type, interleave, swizzle or fill";
    if (map->last_axis >= MAX_TENSOR_RANK || (map->interleave && map->last_axis < 2))
        return "the rank must be from 1 to 5, and at least 3 with an interleave";
    const uint64_t alignment = map->interleave == 2 ? 32 : 16;
    if (map->address % alignment)
        return "the tensor's address must be a multiple of 16";
    for (uint32_t axis = 0; axis <= map->last_axis; axis++) {
        if (axis && (map->strides[axis - 1] % alignment || map->strides[axis - 1] >> 40))
            return "each stride must be a multiple of 16 bytes, and below 2^40";
        if (!map->is_im2col && map->box[axis] - 1 >= 256)
            return "each side of the box must be from 1 to 256";
        if (map->steps[axis] - 1 >= 8)
            return "each element stride must be from 1 to 8";
    }
    if (map->interleave == 2 && map->swizzle != 1)
        return "an interleave of 32 bytes needs a swizzle of 32 bytes";
    if (!map->interleave && tensor_map_row_bytes(map) % 16)
        return "a row of the box must be a multiple of 16 bytes";
    if (!map->interleave && map->swizzle && tensor_map_row_bytes(map) > tensor_map_span(map))
        return "a row of the box must fit in the span of the swizzle";
    if (map->fills_with_nan && ptx_types[tensor_map_type(map)].kind != KIND_FLOAT)
        return "only floats can be filled with NaN";
    return map->is_im2col ? im2col_problem(map) : NULL;
}

/* The driver API has f64 and bf16 before the f32 that flushes, and PTX has them after. */
static uint32_t ptx_element(uint32_t driver_element)
{
    return driver_element == 10 ? 8 : driver_element + (driver_element - 8 < 2);
}

/* What the two modes have in common. */
static CUresult encode(CUtensorMap *encoded, tensor_map map, const uint64_t *dimensions,
                       const uint64_t *strides, const uint32_t *steps, int promotion)
{
    if (settings.device->architecture < 90)
        return refuse(CUDA_ERROR_NOT_SUPPORTED, "this device has no tensor maps");
    REQUIRE_VALID(encoded && map.address && dimensions && (strides || map.last_axis == 0) && steps,
                  "an argument that describes a tensor is NULL");
    REQUIRE_VALID((uintptr_t)encoded % TENSOR_MAP_ALIGNMENT == 0,
                  "a tensor map must be aligned to 64 bytes");
    REQUIRE_VALID(promotion >= 0 && promotion <= 3, "there is no L2 promotion %d", promotion);
    for (uint32_t axis = 0; axis <= map.last_axis && map.last_axis < MAX_TENSOR_RANK; axis++) {
        REQUIRE_VALID(dimensions[axis] - 1 <= UINT32_MAX, "each dimension must be from 1 to 2^32");
        map.dimensions[axis] = dimensions[axis];
        map.steps[axis] = steps[axis];
        if (axis)
            map.strides[axis - 1] = strides[axis - 1];
    }
    const char *problem = tensor_map_problem(&map);
    REQUIRE_VALID(!problem, "invalid tensor map: %s", problem);
    memcpy(encoded, &map, sizeof map);
    return CUDA_SUCCESS;
}

CUresult cuTensorMapEncodeTiled(CUtensorMap *encoded, int type, uint32_t rank, void *address,
                                const uint64_t *dimensions, const uint64_t *strides,
                                const uint32_t *box, const uint32_t *steps, int interleave,
                                int swizzle, int promotion, int fill)
{
    ENTER_SINCE(12000, NEEDS_CONTEXT);
    REQUIRE_VALID(box, "the box of cuTensorMapEncodeTiled is NULL");
    tensor_map map = {.address = (uintptr_t)address,
                      .last_axis = rank - 1,
                      .element = ptx_element(type),
                      .interleave = interleave,
                      .swizzle = swizzle,
                      .fills_with_nan = fill};
    for (uint32_t axis = 0; axis < rank && rank <= MAX_TENSOR_RANK; axis++)
        map.box[axis] = box[axis];
    return encode(encoded, map, dimensions, strides, steps, promotion);
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap *encoded, int type, uint32_t rank, void *address,
                                 const uint64_t *dimensions, const uint64_t *strides,
                                 const int *lower, const int *upper, uint32_t channels,
                                 uint32_t pixels, const uint32_t *steps, int interleave,
                                 int swizzle, int promotion, int fill)
{
    ENTER_SINCE(12000, NEEDS_CONTEXT);
    REQUIRE_VALID(lower && upper, "a corner of cuTensorMapEncodeIm2col is NULL");
    REQUIRE_VALID(rank >= 3 && rank <= MAX_TENSOR_RANK, "the rank for im2col must be from 3 to 5");
    tensor_map map = {.address = (uintptr_t)address,
                      .channels = channels,
                      .pixels = pixels,
                      .last_axis = rank - 1,
                      .element = ptx_element(type),
                      .interleave = interleave,
                      .swizzle = swizzle,
                      .fills_with_nan = fill,
                      .is_im2col = true};
    const int32_t limit = tensor_map_pixel_range(&map) / 2;
    for (uint32_t i = 0; i < rank - 2; i++) {
        REQUIRE_VALID(MIN(lower[i], upper[i]) >= -limit && MAX(lower[i], upper[i]) < limit,
                      "at this rank, a corner of the bounding box must be from %d to %d", -limit,
                      limit - 1);
        map.lower[i] = (int16_t)lower[i];
        map.upper[i] = (int16_t)upper[i];
    }
    return encode(encoded, map, dimensions, strides, steps, promotion);
}

#define FIELDS                                                                                  \
    "#global_address|rank|box_dim|global_dim|global_stride|element_stride|elemtype|interleave_" \
    "layout|swizzle_mode|fill_mode"
#define FIELD(name) {offsetof(tensor_map, name), sizeof(((tensor_map *)0)->name)}

static const extent fields[] = {
    FIELD(address), FIELD(last_axis), FIELD(box),        FIELD(dimensions), FIELD(strides),
    FIELD(steps),   FIELD(element),   FIELD(interleave), FIELD(swizzle),    FIELD(fills_with_nan),
};

/* `detail` is the offset of the field. */
EXECUTE(execute_replace)
{
    memory_access a;
    access_begin(&a, self, ACCESS_WRITE, active, ptx_types[self->types[0]].bits / 8);
    access_take_addresses(w, &a, &self->operands[0]);
    EACH_ACTIVE (lane, active) {
        const u64 value = lane_value(w, &self->operands[self->operand_count - 1], lane);
        a.addresses[lane] += self->detail;
        memcpy(a.data + lane * a.stride, &value, a.size);
    }
    warp_synchronize(w);
    access_perform(w, &a);
}

static void prepare_replace(reader *r, instruction *self)
{
    const extent field = fields[self->variant];
    const uint32_t size = ptx_types[self->types[0]].bits / 8;
    const bool indexed = field.size > sizeof(uint64_t);
    read_operands(r, self, indexed ? "mit" : "mt");
    const u64 axis = indexed ? immediate_value(r, &r->operands.items[1]) : 0;
    if (axis >= field.size / size)
        reject(r, "a tensor map has no such field");
    self->detail = field.offset + axis * size;
    note_access(r, self->space, size);
}

/* Copies a map that was built in shared memory to device memory. */
EXECUTE(execute_publish)
{
    if (!warp_is_whole(w, self, active))
        return;
    tensor_map map;
    warp_synchronize(w);
    access_range(w, 0, SPACE_SHARED, ACCESS_READ, (u32)lane_address(w, &self->operands[1], 0), &map,
                 sizeof map);
    access_range(w, 0, SPACE_GLOBAL, ACCESS_WRITE, lane_address(w, &self->operands[0], 0), &map,
                 sizeof map);
    order_fence(w, self->flags);
}

const form tensor_map_forms[] = {
    {"tensormap replace tile " FIELDS " global|shared::cta? b1024 b32|b64",
     .execute = execute_replace, .prepare = prepare_replace, ANY_SPECIFIC},
    {"tensormap cp_fenceproxy global shared::cta tensormap::generic release " SCOPES
     " sync aligned",
     "mmi", .execute = execute_publish, .since = 90},
    {0},
};
