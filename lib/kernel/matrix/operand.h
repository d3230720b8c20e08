/* An operand of a product as a batch of matrices, and how directly it can be had from memory.
 *
 * Each has lines, which are the product's rows for the left operand and its columns for the right,
 * and a depth. That is all that tells a dot from a convolution: the rest is in the index maps. */
#pragma once

#include "index/map.h"

typedef struct {
    const index_expression *batch, *line, *depth;
} operand_place;

typedef struct im2col_view im2col_view;

typedef struct {
    const hlo_instruction *product;
    index_matrix shape; /* of the product */
    int side;
    int64_t lines, depth;
    bool is_depth_minor;    /* are neighbours along the depth nearer in memory than two lines? */
    bool may_reorder_lines; /* it has the rows of a kernel that takes them in any order */

    /* If it is a parameter that is only moved or padded with zeros on its way: the parameter, and
     * how many bytes along the minor direction are always adjacent and aligned. Otherwise 0. */
    const hlo_instruction *parameter;
    int run_bytes;

    /* Then also, as a rule: are neighbours along the other direction a constant apart? And how many
     * lines of a cache have a part of the elements that would fill one? */
    bool has_even_majors;
    double cache_lines;

    /* If moreover its offset is start + minor + pitch * major + batch_pitch * f(batch), with
     * nothing padded and all of that aligned to 16 bytes, a tensor map can describe it. For a
     * convolution's kernel that need only hold within each tap's run of the depth, and f then also
     * takes the run's number. */
    bool is_strided;
    int64_t start, pitch, batch_pitch, batch_span; /* in elements; f(batch) < batch_span */
    int64_t run_depth;                             /* the whole depth, if that will do */
    int64_t run_lines; /* if not 0, it is the lines that are cut into runs, as those of fans are */

    /* If not 0, the major direction runs through groups of this many, as the queries of grouped
     * heads do. `pitch` is then from one group to the next, and `member_pitch` within one. */
    int64_t group, member_pitch;

    const im2col_view *im2col; /* or else, for a convolution's input, this may; if not, NULL */

    /* Of the source of a computed operand: which instructions, by id, have the parameter's values
     * in theirs; and how many of the operand's elements share one of the parameter's. Those are
     * neighbours along the minor direction, unless they are packed across it; or they lie
     * `field_gap` apart along the depth, if that is not 0. */
    const bool *is_made_from_parameter;
    int packing, field_gap;
    bool is_packed_across;

    const struct line_reduces *reduces; /* if a kind lets lanes share them: line_reduces.h */
} matrix_operand;

/* The product must pass `index_as_matrix`. `order` is that of its computation. */
matrix_operand describe_operand(index_context *context, hlo_instructions order,
                                const hlo_instruction *product, int side);

/* For an operand that is not strided: it may be so in groups whose size divides 16. */
void find_grouped_strides(index_context *context, matrix_operand *operand);

/* The source of a computed operand is the largest parameter that it is made from, seen as an
 * operand itself. The first finds it, and the second, once its packing is set, says how directly it
 * can be had. */
bool find_operand_source(index_context *context, hlo_instructions order,
                         const matrix_operand *operand, matrix_operand *source);
void describe_source(index_context *context, matrix_operand *source);

operand_place any_place_in(index_context *context, const matrix_operand *operand);

/* What the value of an element is made from. That is what it reads, but for a lookup, whose value
 * follows from its index. */
index_reads formula_reads(index_context *context, index_read element);

/* The place along the packed direction of one of the fields of a source's element. */
const index_expression *place_of_field(index_context *context, const matrix_operand *source,
                                       const index_expression *element, int field);

/* One step back from an element of something that is made from the operand's parameter. */
index_read read_toward_parameter(index_context *context, const matrix_operand *operand,
                                 index_read read);

static inline hlo_type operand_type(const matrix_operand *operand)
{
    return hlo_type_of(operand->parameter ? operand->parameter
                                          : hlo_operand(operand->product, operand->side));
}

static inline bool is_packed_along_depth(const matrix_operand *source)
{
    return source->is_depth_minor != source->is_packed_across;
}

/* Is it only moved, and yet without so much as a word that is always adjacent and aligned? */
static inline bool is_loaded_singly(const matrix_operand *operand)
{
    return operand->parameter && !operand->run_bytes;
}

static inline bool has_tensor_map(const matrix_operand *operand)
{
    return operand->is_strided || operand->im2col;
}

/* Can runs of so many elements be cut into rows that are long enough for TMA to be worth it? */
bool suits_tma(const matrix_operand *operand, int64_t run);

/* The first element of a box, along each axis of a tensor map. Where `exists` fails, the box is to
 * be zeros. Only im2col has offsets. */
enum { MAX_TMA_RANK = 5 };
typedef struct {
    const index_expression *coordinates[MAX_TMA_RANK], *offsets[MAX_TMA_RANK - 2], *exists;
} tma_place;

/* The element at a place inside the operand. Where the condition fails it is zero. */
index_read operand_read(index_context *context, const matrix_operand *operand, operand_place place);

/* The same as an offset in the operand's `parameter`. */
typedef struct {
    const index_expression *offset, *condition;
} operand_source;

operand_source operand_source_at(index_context *context, const matrix_operand *operand,
                                 operand_place place);

/* The same for any read of the product's operand. */
operand_source source_of_read(index_context *context, const matrix_operand *operand,
                              index_read read);

/* The parameter that an array is, but for moves and a padding of zeros; or NULL. */
const hlo_instruction *moved_parameter(const hlo_instruction *array);

/* Follows a read back to the largest array that it is made from, as far as the maps go. */
index_read principal_read(index_context *context, hlo_instructions order, index_read read);

/* Does an expression have a variable in it? */
bool mentions_variable(const index_expression *x, const index_expression *variable);

/* Could the element at a point change with a variable, for all that broadcasts show? */
bool moves_with_variable(index_context *context, const hlo_instruction *x, const index_point *point,
                         const index_expression *variable);
