/* Sides of a raw operand whose group is data, and may change with each element of the depth, as in
 * GPTQ's act-order:
 *
 *     (codes[k, line] - zeros[g_idx[k], line]) * scales[g_idx[k], line]
 *
 * A block puts the values of all groups for its lines in shared memory, and the group of each k. A
 * transposing ldmatrix takes an address for each of its rows, so it gathers a fragment's values
 * straight into the order that the tensor cores want. */
#pragma once

#include "kernel/config.h"
#include "kernel/matrix/raw.h"

/* Fills `raw->gathered`, or leaves it empty. `element` is the operand's at a place of variables. */
void find_gathered_sides(index_context *context, raw_operand *raw, index_read element,
                         operand_place place);

bool is_gathered_value(const gathered_sides *gathered, const hlo_instruction *x);

/* The group of an element of the operand. It is an INDEX_ELEMENT. */
const index_expression *group_of_element(index_context *context, const raw_operand *raw,
                                         index_read element);

/* A plane has 16 bits of each of a value's elements. */
static inline int planes_of(const hlo_instruction *value)
{
    return hlo_type_bytes(hlo_type_of(value)) == 4 ? 2 : 1;
}

/* In shared memory: [plane][run of 8 lines][group] rows of 16 bytes, and then the groups. */
enum { TABLE_ROW_LINES = 8, TABLE_ROW_BYTES = 16 };

typedef struct {
    int planes; /* 0 if no side is gathered */
    int runs, pitch;
    hlo_type group_type;
    int groups_offset; /* from `offset` */
    int offset, bytes;
} side_tables;

side_tables plan_side_tables(const raw_operand *raw, const kernel_config *config);

/* What one element takes through the port of shared memory, from those tables and by shuffles. */
double looked_up_bytes(const raw_operand *raw);
