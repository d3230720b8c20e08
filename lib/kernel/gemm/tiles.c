#include "kernel/gemm/tiles.h"

#include "kernel/gemm/configs.h"

#include "kernel/matrix/bands.h"

#include <string.h>

/* clang-format off */
const tile_form tile_forms[] = {
    {UNIT_TCGEN05, 128, 256, 128, 8, 1}, {UNIT_TCGEN05, 128, 192, 128, 8, 1},
    {UNIT_TCGEN05, 128, 128, 128, 8, 1}, {UNIT_TCGEN05, 128,  64, 128, 8, 1},
    {UNIT_TCGEN05, 128,  32, 128, 8, 1},

    {UNIT_WGMMA, 128, 256, 128, 8, 1}, {UNIT_WGMMA, 256, 128, 128, 8, 1},
    {UNIT_WGMMA, 128, 192, 128, 8, 1}, {UNIT_WGMMA, 128, 128, 128, 8, 1},
    {UNIT_WGMMA, 256,  64, 128, 8, 1}, {UNIT_WGMMA, 128,  64, 128, 8, 1},
    {UNIT_WGMMA,  64, 128, 128, 4, 1}, {UNIT_WGMMA,  64,  64, 128, 4, 1},

    {UNIT_MMA,  128, 256,  64, 2, 4}, {UNIT_MMA,  128, 128,  64, 2, 2},
    {UNIT_MMA,  128, 128,  64, 2, 4}, {UNIT_MMA,  128,  64, 128, 2, 2},
    {UNIT_MMA,  128,  64,  64, 4, 2}, {UNIT_MMA,   64, 128, 128, 2, 2},
    {UNIT_MMA,   64, 128,  64, 2, 4}, {UNIT_MMA,   64,  64, 128, 2, 2},
    {UNIT_MMA,   64,  64,  64, 2, 2}, {UNIT_MMA,  128,  32, 128, 4, 1},
    {UNIT_MMA,   32, 128, 128, 1, 4}, {UNIT_MMA,   32,  64, 128, 1, 4},
    {UNIT_MMA,   64,  16, 256, 4, 1}, {UNIT_MMA,   16, 128, 128, 1, 4},
    {UNIT_MMA,   16,  64, 256, 1, 4}, {UNIT_MMA,   32,  32, 128, 2, 2},
    {UNIT_MMA,   32,  32,  64, 2, 2},

    /* Few columns, and steps deep enough that the codes of one are several kilobytes. */
    {UNIT_WGMMA, 128, 128, 256, 8, 1, true}, {UNIT_WGMMA, 128, 64, 256, 8, 1, true},
    {UNIT_WGMMA, 128,  32, 512, 8, 1, true}, {UNIT_WGMMA, 128, 16, 512, 8, 1, true},
    {UNIT_MMA,   128, 128, 128, 4, 1, true}, {UNIT_MMA,   128, 64, 128, 4, 1, true},
    {UNIT_MMA,   128,  32, 256, 4, 1, true}, {UNIT_MMA,   128, 16, 256, 4, 1, true},

    /* A few vectors as the columns, so that every warp has a share of the epilogue. */
    {UNIT_WGMMA,  64,  32, 256, 4, 1, false, true}, {UNIT_WGMMA, 64, 16, 256, 4, 1, false, true},
    {UNIT_WGMMA, 128,  32, 256, 8, 1, false, true}, {UNIT_WGMMA, 128, 16, 256, 8, 1, false, true},

    /* A few vectors, and a head of over 128. */
    {UNIT_WGMMA, 256,  16, 128, 8, 1, false, true, WIDE_BANDS},
    {UNIT_MMA,   256,  16,  64, 8, 1, false, true, WIDE_BANDS},

    /* Few tiles, with steps deep enough that one warpgroup hides their barriers. */
    {UNIT_WGMMA,  64,  64, 256, 4, 1, false, true},

    /* A narrow convolution. */
    {UNIT_WGMMA, 256,  32, 128, 8, 1, false, true}, {UNIT_WGMMA, 128, 96, 128, 8, 1, false, true},
    {UNIT_WGMMA, 256,  16, 128, 8, 1, false, true, CONVOLUTION},
    {UNIT_MMA,   128,  16, 128, 4, 1, false, true, CONVOLUTION},
    {UNIT_FMA,   256,  16,  64, 4, 1, false, true, CONVOLUTION},

    /* A few more columns than 128. */
    {UNIT_WGMMA, 128, 160, 128, 8, 1, false, true, CONVOLUTION},

    /* Few columns at `highest`, where a warp splits all of them for as many rows as it can hold. */
    {UNIT_MMA,    96,  32,  64,  2, 1, false, true, KERNEL_GRADIENT},

    /* Both sides are the features of three taps. */
    {UNIT_WGMMA, 192, 192, 128, 12, 1, false, true, KERNEL_GRADIENT},
    {UNIT_WGMMA, 192,  96, 128, 12, 1, false, true, KERNEL_GRADIENT},
    {UNIT_MMA,    96,  96,  64,  3, 2, false, true, KERNEL_GRADIENT},
    {UNIT_MMA,    48,  48, 128,  3, 1, false, true, KERNEL_GRADIENT},

    /* A stem's seven lines of taps. */
    {UNIT_MMA,   224,  64,  64,  2, 2, false, true, KERNEL_GRADIENT},

    {UNIT_FMA, 128, 128,  64, 2, 4}, {UNIT_FMA, 128,  64,  64, 4, 2},
    {UNIT_FMA,  64,  64,  64, 2, 2}, {UNIT_FMA,  64,  64,  64, 2, 4},
    {UNIT_FMA,  32,  32, 128, 2, 4}, {UNIT_FMA,  32,  32,  64, 2, 4},
};
/* clang-format on */

const int tile_form_count = COUNT_OF(tile_forms);

bool find_tile_size(const char *name, tile_size *size, text *known)
{
    for (const tile_form *form = tile_forms; form < tile_forms + tile_form_count; form++) {
        const char *listed = arena_format(known->memory, " %dx%d", form->rows, form->columns);
        *size = (tile_size){form->rows, form->columns};
        if (strcmp(listed + 1, name) == 0)
            return true;
        if (!strstr(text_string(known), listed))
            text_append(known, listed);
    }
    return false;
}

bool tile_form_suits(const tile_form *form, const kernel_problem *problem)
{
    if (!form->is_narrow)
        return true;
    const gemm_findings *found = problem->findings.gemm;
    const kernel_config tile = {.rows = form->rows, .columns = form->columns, .cluster = 1};
    const matrix_operand *rows = found->operands;
    if (form->use == WIDE_BANDS)
        return found->outputs.bands && 2 * found->outputs.bands->width > form->rows &&
               found->operands[1].lines <= form->columns;
    REQUIRE(form->use == ANY_PRODUCT || rows->product->opcode == HLO_CONVOLUTION);
    REQUIRE(form->use != KERNEL_GRADIENT ||
            (rows->side == 0 && !rows->is_depth_minor && !scope_is_nested(&problem->scope)));
    return found->operands[1].lines <= form->columns ||
           gemm_tile_count(found, &tile) <= problem->scope.multiprocessors;
}
