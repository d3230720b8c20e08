#include "llvm/kernels/gemm/prefetch.h"

#include "base/integer.h"
#include "hlo/query.h"
#include "kernel/layout.h"
#include "llvm/tensor.h"

typedef const index_expression *expression;

enum { MOST_OPERANDS = 4 };

/* Where in an operand the epilogue reads for the products' element at a row and a column. */
static expression offset_read(const pipeline *self, const epilogue *work,
                              const hlo_instruction *parameter, const expression lines[2])
{
    element_emitter *emitter = self->at->emitter;
    const index_point *point = epilogue_operand_point(
        emitter->indices, work->outputs, emitter->order, parameter,
        product_point(emitter->indices, work->outputs, work->batch, lines[0], lines[1]));
    return point ? index_linearize(emitter->indices, point, hlo_sizes(parameter)) : NULL;
}

/* How far apart along the tile's rows and columns its elements read different cache lines. False
 * unless the operand lies along one of the two. */
static bool find_spacing(const pipeline *self, const epilogue *work,
                         const hlo_instruction *parameter, const int sizes[2], int spacing[2])
{
    index_context *indices = self->at->emitter->indices;
    expression lines[2];
    for (int side = 0; side < 2; side++)
        lines[side] = index_variable(indices, output_line_count(work->outputs, side == 0));
    expression offset = offset_read(self, work, parameter, lines);
    REQUIRE(offset && !picks_by_index(offset));
    bool is_dense = false;
    for (int side = 0; side < 2; side++) {
        const int64_t stride = stride_along(offset, lines[side]);
        is_dense |= stride == 1;
        spacing[side] = stride == 0   ? sizes[side]
                        : stride == 1 ? CACHE_LINE_BYTES / hlo_type_bytes(hlo_type_of(parameter))
                                      : 1;
    }
    return is_dense;
}

static bool prefetch_operand(const pipeline *self, const epilogue *work,
                             const hlo_instruction *parameter)
{
    element_emitter *emitter = self->at->emitter;
    index_context *indices = emitter->indices;
    const int sizes[] = {emitter->kernel->config.rows, emitter->kernel->config.columns};
    int spacing[2];
    REQUIRE(find_spacing(self, work, parameter, sizes, spacing));
    const int64_t across = ceiling_divide(sizes[1], spacing[1]);
    const int64_t count = across * ceiling_divide(sizes[0], spacing[0]);
    ELEMENT_FOR (emitter, loop, ceiling_divide(count, self->threads)) {
        expression number = index_combine(indices, self->threads, loop.trip, self->thread);
        expression lines[] = {
            index_combine(indices, spacing[0], index_divide(indices, number, across), work->row),
            index_combine(indices, spacing[1], index_modulo(indices, number, across),
                          work->column)};
        for (int side = 0; side < 2; side++)
            lines[side] =
                index_confine(indices, lines[side], output_line_count(work->outputs, side == 0));
        ELEMENT_IF (emitter, index_below(indices, number, count))
            tensor_prefetch_line(
                emitter->ir,
                element_address(emitter, emitter->operands[parameter->attributes->number],
                                hlo_type_of(parameter), offset_read(self, work, parameter, lines)));
    }
    return true;
}

void prefetch_epilogue(const pipeline *self, const epilogue *work)
{
    const kernel_problem *problem = &self->at->emitter->kernel->layout->problem;
    int left = scope_is_nested(&problem->scope) ? 0 : MOST_OPERANDS;
    FOR_EACH (parameter, &problem->computation->parameters)
        if (left > 0)
            left -= prefetch_operand(self, work, *parameter);
}
