#include "llvm/kernels/matrix/line_reduces.h"

#include "hlo/query.h"
#include "kernel/matrix/line_reduces.h"
#include "llvm/kernels/team.h"

typedef const index_expression *expression;

static void reduce_line(team lanes, const hlo_instruction *reduce, const index_point *result)
{
    element_emitter *emitter = lanes.at->emitter;
    index_context *indices = emitter->indices;
    tile_layout terms = {0};
    expression always[LINE_RUN];
    for (int i = 0; i < LINE_RUN; i++) {
        expression step = index_affine(indices, LINE_RUN, lanes.member, i);
        PUSH(emitter->memory, &terms, index_reads_of(indices, reduce, result, step).items[0].point);
        always[i] = indices->one;
    }
    running_reduce running = team_start(&lanes, reduce);
    team_take_steps(&lanes, &running, terms, always);
    team_share(&lanes, (running_reduces){&running, 1});
    element_define_lines(emitter, reduce, (tile_layout){&result, 1},
                         carried_get(emitter, running.carried));
}

void take_line_reduces(element_emitter *emitter, const panel_job *job, tile_layout elements)
{
    const matrix_operand *operand = job->target.planned->operand;
    const line_reduces *found = operand->reduces;
    const int count = (int)(operand->depth / LINE_RUN);
    const team_tiling teams = {count, 1, (int)(job->thread->high / count + 1), 1, 1, 1};
    const team lanes =
        team_of_thread(&(kernel_frame){.emitter = emitter, .thread = job->thread}, &teams);
    FOR_EACH (reduce, &found->reduces)
        for (int i = 0; i < elements.count; i += LINE_RUN) {
            const index_points read = points_read(emitter->indices, &found->way,
                                                  hlo_operand(operand->product, operand->side),
                                                  elements.items[i], *reduce);
            FOR_EACH (result, &read)
                reduce_line(lanes, *reduce, *result);
        }
}
