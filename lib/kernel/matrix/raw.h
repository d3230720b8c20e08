/* Raw operands: a computed operand whose source is copied to shared memory as it is stored, and
 * converted in the registers of the warps that multiply it. This is how quantised weights stay
 * small all the way to the tensor cores.
 *
 *     element = formula(code, sides)
 *
 * Each element has one code, which is an element of the source or a field of one, of 4 or 8 bits.
 * The sides are whatever else the formula reads, such as scales and zero points. */
#pragma once

#include "base/integer.h"
#include "kernel/matrix/operand.h"

/* The tensor cores take this much of a 16-bit type at once, and codes are loaded for two such. */
enum { RAW_SLICE_DEPTH = 16, RAW_CHUNK_DEPTH = 2 * RAW_SLICE_DEPTH };

/* Sides are loaded for this many steps at once, where the four lanes of a row need the same ones.
 */
enum { RAW_ROUND_STEPS = 4 };

typedef struct {
    bool moves_with_line;
    bool is_same_in_slice; /* throughout each slice of the depth, provably */
    int64_t run;           /* of the depth, that shares one element of it, as a rule */
    int repeats;           /* how many sides back the formula first read the same element, or 0 */
} raw_side;

/* Sides that are gathered for each element of the depth: see gathered.h. */
typedef struct {
    VECTOR(const hlo_instruction *) values; /* as often as the formula has them, in its order */
    const hlo_instruction *gather;          /* one of those that make them */
    int dimension;                          /* of its operand, along which it picks a group */
    int64_t groups;
} gathered_sides;

enum { MOST_FIELDS_IN_WORD = 8 };

typedef struct {
    matrix_operand source;
    const hlo_instruction *codes; /* the source's parameter, or the fields of its elements */
    int field_order[MOST_FIELDS_IN_WORD]; /* of the neighbours that share one, from the lowest up */

    /* A function of a 4-bit code alone, whose 16 values are made once and looked up. Or NULL. */
    const hlo_instruction *table;

    VECTOR(raw_side) sides;
    gathered_sides gathered;
} raw_operand;

/* NULL if the operand has no such form. Sides are `gathered` only if the kernel `has_tables`. */
const raw_operand *find_raw_operand(index_context *context, hlo_instructions order,
                                    const matrix_operand *operand, bool has_tables);

static inline bool is_made_from_code(const raw_operand *raw, const hlo_instruction *x)
{
    return raw->source.is_made_from_parameter[x->id];
}

/* Steps of some depth are made of such pieces, each wholly inside the operand or wholly past it. */
static inline int raw_piece(const raw_operand *raw, int depth)
{
    return (int)common_divisor(index_depth(raw->source.product), depth);
}

static inline int raw_code_bits(const raw_operand *raw)
{
    return hlo_type_bits(hlo_type_of(raw->codes));
}

/* Where codes of under 16 bits lie along the lines, a thread is given so many adjacent lines. They
 * are those in 16 bits, or two where a word is of one line. Otherwise 0. */
static inline int raw_adjacent_lines(const raw_operand *raw)
{
    if (raw->source.is_depth_minor || raw_code_bits(raw) >= 16)
        return 0;
    return raw->source.is_packed_across ? 2 : 16 / raw_code_bits(raw);
}

/* For an element that is made from a code: what it takes of the codes, or of the table. */
index_read raw_part_of(index_context *context, const raw_operand *raw, index_read element,
                       const hlo_instruction *part);

/* Appends the parameters' elements that are its sides, and those of the gathered values. Either
 * list may be NULL. Every element has as many, in one order. */
void raw_sides_of(index_context *context, const raw_operand *raw, index_read element,
                  index_reads *sides, index_reads *gathered);

/* How a pair of an instruction's elements becomes one word of a 16-bit type. */
typedef enum {
    PAIR_COMPUTED,   /* one at a time, by the element emitter */
    PAIR_STORED,     /* they are the codes */
    PAIR_INTEGER,    /* they equal the codes, as integers */
    PAIR_FLOAT,      /* they equal the codes, as one of the common floats of 4 or 8 bits */
    PAIR_CENTRED,    /* they are such integers less a small whole number: a zero point */
    PAIR_MOVED,      /* they are a pair of the operand's */
    PAIR_CONVERTED,  /* they are a pair of the other 16-bit type */
    PAIR_ARITHMETIC, /* by one packed instruction */
} pair_method;

/* The type of those codes, for an instruction that equals them. Otherwise a token. */
hlo_type raw_code_type(const raw_operand *raw, const hlo_instruction *x);

pair_method raw_pair_method(const raw_operand *raw, const hlo_instruction *x, hlo_type type);

/* Lane instructions for a pair of the operand's elements. */
int raw_pair_operations(const raw_operand *raw, hlo_type type);

/* The same for one element that is computed into a panel, and so not taken raw. */
int raw_element_operations(const raw_operand *raw);

/* The sides that a thread needs for some fragments going down, in a step of some depth. */
int raw_side_count(const raw_operand *raw, int fragments, int depth);
