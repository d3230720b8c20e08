/* What the generator's steps are written with.
 *
 * Floats are compared with no tolerance wherever that can be arranged. A value is known to lie on
 * a grid and within a bound, and steps keep the two such that arithmetic never rounds, in any order
 * and even in tf32. Functions give values with an error instead, which is carried along, and which
 * bars them from comparisons and all else that is not continuous. */
#pragma once

#include "base/integer.h"
#include "hlo/builder.h"
#include "tests/random/generator.h"

#include <math.h>

/* Of a complex value, the numbers describe each part. Of an integer, they mean nothing. */
typedef struct {
    hlo_instruction *node;
    double bound, grid; /* |x| <= bound, and without an error x is a multiple of this power of 2 */
    double error;
} value;

typedef struct {
    value value;
    int number;
    bool is_used;
} offer;

typedef struct {
    hlo_instruction *parameter;
    double low, high, spacing;
    int seed;
} input;

/* One computation in the making. */
typedef struct {
    hlo_builder builder;
    VECTOR(offer) pool;
    hlo_instruction *counter; /* in a loop's body */
    int depth;
} scope;

typedef struct {
    arena *memory;
    const recipe *recipe;
    scope *scope;
    hlo_builder *builder; /* the scope's */
    uint64_t random;
    int64_t budget; /* about the most elements that an array should have */
    hlo_type main_type;
    bool marks_exact;
    uint64_t taste; /* decides which steps this module favours */
    int step_count, value_count;
    VECTOR(input) inputs;
    text *header; /* of a trial for the second judge, whose inputs are written as they are made */
} generator;

/* Chance */

int64_t draw(generator *self, int64_t count); /* from 0 to count - 1 */
bool chance(generator *self, int percent);
int64_t draw_size(generator *self, int64_t limit); /* round, or awkward; from 1 to the limit */
hlo_list draw_sizes(generator *self, int rank, int64_t elements);
hlo_list draw_permutation(generator *self, int count);
hlo_list draw_subset(generator *self, int count, int percent);
hlo_type draw_type(generator *self);
hlo_type draw_float_type(generator *self); /* of 16 bits or more */

void draw_options(generator *self, text *out); /* a trial's first line */

#define DRAW_AMONG(self, type, ...) \
    (((const type[]){__VA_ARGS__})[draw(self, COUNT_OF(((const type[]){__VA_ARGS__})))])

/* Values */

typedef enum {
    EXACT = 1,      /* it has no error */
    REAL = 2,       /* it is not complex */
    ARITHMETIC = 4, /* it is not a pred, nor a float of under 16 bits */
    RANKED = 8,     /* it is not a scalar */
    FLOATING = 16,  /* it is a real float of 16 bits or more */
} demands;

value pick(generator *self, demands wanted); /* mostly the latest, so that chains form */
value pick_shaped(generator *self, hlo_type type, hlo_list sizes, demands wanted);
value pick_like(generator *self, value model, demands wanted);
value pick_lines(generator *self, demands wanted, int64_t *along); /* often few, and long */
hlo_instruction *pick_indices(generator *self, hlo_list sizes, int64_t limit); /* a few stray */
value new_input(generator *self, hlo_type type, hlo_list sizes);               /* in the entry */
void give(generator *self, value result);

value as_type(generator *self, value x, hlo_type type);
value as_sizes(generator *self, value x, hlo_list sizes);

/* Clamps a float to at most `units` steps of its grid, which must be a power of two. */
value tame(generator *self, value x, double units);
value on_grid(generator *self, value x, double grid); /* of an exact float: no finer than this */

/* The result of arithmetic that rounds once: clamped to where it does not, or with more error. */
value settle(generator *self, value result);

/* Makes a zero positive, for what would show its sign. */
value with_plain_zeros(generator *self, value x);

/* Now and then puts a few NaNs or infinities in a real float, and says so. A step that does this
 * passes its result through `made_finite`, which turns each kind of them into a number. */
bool add_specials(generator *self, value *x);
hlo_instruction *made_finite(generator *self, hlo_instruction *x, double grid);

/* What holds of elements that come from either. */
value merged(hlo_instruction *node, value a, value b);

static inline value moved(hlo_instruction *node, value from)
{
    return merged(node, from, from);
}
static inline hlo_type type_of(value x)
{
    return hlo_type_of(x.node);
}
static inline bool has_grid(hlo_type type)
{
    return hlo_is_float(hlo_real_type(type));
}
static inline double ulp_of(hlo_type type) /* at 1 */
{
    return ldexp(1, -hlo_types[hlo_real_type(type)].format.mantissa_bits);
}
static inline const hlo_shape *scalar_shape(generator *self, hlo_type type)
{
    return hlo_array_shape(self->memory, type, HLO_NO_LIST);
}
static inline double power_below(double x)
{
    return exp2(floor(log2(x)));
}

#define BUILD(self, ...) hlo_build((self)->builder, &(hlo_request){__VA_ARGS__})

/* Steps */

typedef struct {
    void (*take)(generator *self);
    int weight;
} step;

/* Each ends with an empty step. */
extern const step elementwise_steps[], movement_steps[], reduction_steps[], line_steps[],
    product_steps[], attention_steps[], algebra_steps[], control_steps[];

void take_steps(generator *self, int count);

/* A product that needs copy warps, or whose phases are uneven and make several waves. */
void feed_producer(generator *self);

/* A computation on two scalars of each type, in which `opcodes` combine them type by type. */
hlo_computation *combiner(generator *self, const hlo_opcode *opcodes, const hlo_type *types,
                          int count);

/* An operand and an opcode with which any `terms` of its elements combine exactly, in any order. */
typedef struct {
    value x, result; /* the result has no node yet */
    hlo_opcode opcode;
    hlo_instruction *initial;
    bool has_specials;
} folding;

folding draw_folding(generator *self, value x, int64_t terms);

/* A reduce or reduce-window of it; and what any other result of it must pass through. */
hlo_instruction *fold_by(generator *self, hlo_opcode opcode, const folding *fold,
                         const hlo_attributes *attributes);
hlo_instruction *finished(generator *self, const folding *fold, hlo_instruction *result);
