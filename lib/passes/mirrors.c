/* The gradient of a pair potential sums one square array along both of its sides. If that array is
 * symmetric, or antisymmetric as forces are, the two sums have the same terms, and one will do:
 *
 *     t[j, i] = -t[i, j]:    sum over i of t[i, j]  =>  0 - (sum over i of t[j, i])
 *     sum(t + t)  =>  sum(t) + sum(t)
 *
 * The symmetry is proved from the formula, and holds bit for bit, since rounding to nearest treats
 * both signs alike. Only the sign of a zero escapes: x - y and y - x are both +0. So an opposite
 * value may pass only where that cannot matter, and is never a divisor. */
#include "base/map.h"
#include "hlo/visitor.h"
#include "index/map.h"
#include "passes/passes.h"
#include "passes/support.h"

/* How one array compares with another in which two neighbouring dimensions are exchanged. These
 * multiply as signs do. */
typedef enum { OPPOSITE = -1, UNRELATED = 0, EQUAL = 1 } mirroring;

enum { DEEPEST_FORMULA = 256 };

typedef struct {
    map known;
    int depth;
} prover;

/* The dimensions are `first` and the one after it. */
static mirroring compare(prover *self, const hlo_instruction *x, const hlo_instruction *y,
                         int64_t first);

static int64_t exchanged(int64_t dimension, int64_t first)
{
    return dimension == first ? first + 1 : dimension == first + 1 ? first : dimension;
}

static bool is_zero(const hlo_instruction *x)
{
    return hlo_splat_value(x) == 0;
}

static bool is_sum(const hlo_instruction *x)
{
    hlo_opcode opcode;
    return x->opcode == HLO_REDUCE && hlo_simple_reducer(x->called.items[0], &opcode) &&
           opcode == HLO_ADD && hlo_is_float(hlo_type_of(x)) && is_zero(hlo_operand(x, 1));
}

static mirroring compare_broadcasts(prover *self, const hlo_instruction *x,
                                    const hlo_instruction *y, int64_t first)
{
    const hlo_list own = x->attributes->dimensions, other = y->attributes->dimensions;
    const int inner = hlo_list_find(own, first);
    if (inner >= 0 && hlo_list_find(own, first + 1) == inner + 1 && hlo_list_equal(own, other))
        return compare(self, hlo_operand(x, 0), hlo_operand(y, 0), inner);
    bool is_equal = hlo_operand(x, 0) == hlo_operand(y, 0);
    for (int i = 0; is_equal && i < own.count; i++)
        is_equal = own.items[i] == exchanged(other.items[i], first);
    return is_equal ? EQUAL : UNRELATED;
}

static mirroring common(mirroring a, mirroring b)
{
    return a == b ? a : UNRELATED;
}

static mirroring compare_operands(prover *self, const hlo_instruction *x, int own,
                                  const hlo_instruction *y, int other, int64_t first)
{
    return compare(self, hlo_operand(x, own), hlo_operand(y, other), first);
}

/* Of the first two operands, which may have changed places. */
static mirroring compare_pair(prover *self, const hlo_instruction *x, const hlo_instruction *y,
                              int64_t first, bool is_crossed)
{
    const mirroring a = compare_operands(self, x, 0, y, is_crossed, first),
                    b = compare_operands(self, x, 1, y, !is_crossed, first);
    switch (x->opcode) {
    case HLO_ADD: return common(a, b);
    case HLO_SUBTRACT:
        return !is_crossed ? common(a, b) : common(a, b) == EQUAL ? OPPOSITE : UNRELATED;
    case HLO_MULTIPLY: {
        const bool are_squares =
            hlo_operand(x, 0) == hlo_operand(x, 1) && hlo_operand(y, 0) == hlo_operand(y, 1);
        return a == OPPOSITE && b == OPPOSITE && !are_squares ? UNRELATED : a * b;
    }
    case HLO_DIVIDE: return !is_crossed && b == EQUAL ? a : UNRELATED;
    default: {
        const hlo_direction direction = x->attributes->direction;
        const bool commutes = x->opcode == HLO_COMPARE ? direction == HLO_EQ || direction == HLO_NE
                                                       : hlo_opcode_is(x->opcode, HLO_COMMUTES);
        return a == EQUAL && b == EQUAL && (commutes || !is_crossed) ? EQUAL : UNRELATED;
    }
    }
}

/* A zero is its own opposite. */
static mirroring compare_selects(prover *self, const hlo_instruction *x, const hlo_instruction *y,
                                 int64_t first)
{
    if (compare_operands(self, x, 0, y, 0, first) != EQUAL)
        return UNRELATED;
    for (int side = 1; side <= 2; side++)
        if (is_zero(hlo_operand(x, side)) && hlo_operand(x, side) == hlo_operand(y, side))
            return compare_operands(self, x, 3 - side, y, 3 - side, first);
    const mirroring chosen = compare_operands(self, x, 1, y, 1, first);
    return common(chosen, compare_operands(self, x, 2, y, 2, first));
}

static mirroring compare_elementwise(prover *self, const hlo_instruction *x,
                                     const hlo_instruction *y, int64_t first)
{
    if (x->opcode == HLO_SELECT)
        return compare_selects(self, x, y, first);
    if (x->operands.count == 2) {
        mirroring found = compare_pair(self, x, y, first, false);
        found = found ? found : compare_pair(self, x, y, first, true);
        return found == OPPOSITE && !hlo_is_float(hlo_type_of(x)) ? UNRELATED : found;
    }
    if (x->operands.count != 1)
        return UNRELATED;
    const mirroring operand = compare_operands(self, x, 0, y, 0, first);
    switch (x->opcode) {
    case HLO_ABS: return operand * operand;
    case HLO_NEGATE:
    case HLO_ROUND_NEAREST_AFZ:
    case HLO_ROUND_NEAREST_EVEN: return operand;
    default: return common(operand, EQUAL);
    }
}

static mirroring compare_anew(prover *self, const hlo_instruction *x, const hlo_instruction *y,
                              int64_t first)
{
    if (x->opcode != y->opcode || !hlo_shape_equal(x->shape, y->shape))
        return UNRELATED;
    if (x->opcode == HLO_BROADCAST)
        return compare_broadcasts(self, x, y, first);
    if (x->opcode == HLO_IOTA)
        return x->attributes->number == exchanged(y->attributes->number, first) ? EQUAL : UNRELATED;
    if (!hlo_attributes_equal(x->attributes, y->attributes))
        return UNRELATED;
    if (is_sum(x) && is_sum(y)) {
        FOR_EACH (dimension, &x->attributes->dimensions)
            if (*dimension <= first + 1)
                return UNRELATED;
        return compare_operands(self, x, 0, y, 0, first);
    }
    return hlo_opcode_is(x->opcode, HLO_ELEMENTWISE) ? compare_elementwise(self, x, y, first)
                                                     : UNRELATED;
}

static mirroring compare(prover *self, const hlo_instruction *x, const hlo_instruction *y,
                         int64_t first)
{
    const intptr_t key[] = {(intptr_t)x, (intptr_t)y, first};
    const mirroring *known = MAP_GET(&self->known, key);
    if (known)
        return *known;
    const mirroring found =
        ++self->depth > DEEPEST_FORMULA ? UNRELATED : compare_anew(self, x, y, first);
    self->depth--;
    *MAP_SLOT(&self->known, key) = COPY_ARRAY(self->known.memory, &found, 1);
    return found;
}

/* Sums */

/* The one dimension of a long sum, or -1. */
static int64_t summed_dimension(const hlo_instruction *x)
{
    return is_sum(x) && x->attributes->dimensions.count == 1 && index_depth(x) > SHORT_DEPTH
               ? x->attributes->dimensions.items[0]
               : -1;
}

/* A sum of some terms or of their negation, whose sign then turns `*relation` over. */
static hlo_instruction *find_sum(const hlo_instruction *terms, int64_t dimension,
                                 mirroring *relation)
{
    FOR_EACH (user, &terms->users)
        if (summed_dimension(*user) == dimension)
            return *user;
    FOR_EACH (negation, &terms->users)
        FOR_EACH (user, &(*negation)->users)
            if ((*negation)->opcode == HLO_NEGATE && summed_dimension(*user) == dimension) {
                *relation = -*relation;
                return *user;
            }
    return NULL;
}

static hlo_instruction *reuse_mirrored_sum(void *context, hlo_builder *builder,
                                           hlo_instruction *sum)
{
    const int64_t first = summed_dimension(sum);
    const hlo_instruction *terms = hlo_operand(sum, 0);
    if (first < 0 || first + 1 == hlo_rank(terms) ||
        hlo_size(terms, first) != hlo_size(terms, first + 1))
        return NULL;
    mirroring relation = terms->opcode == HLO_NEGATE ? OPPOSITE : EQUAL;
    terms = relation == OPPOSITE ? hlo_operand(terms, 0) : terms;
    hlo_instruction *other = find_sum(terms, first + 1, &relation);
    if (!other || !hlo_shape_equal(other->shape, sum->shape))
        return NULL;
    relation *= compare(context, terms, terms, first);
    if (relation == OPPOSITE)
        return hlo_subtract(builder, hlo_splat_like(builder, other, 0), other);
    return relation == EQUAL ? other : NULL;
}

/* The gradient of a square has such terms. */
static hlo_instruction *double_afterwards(UNUSED void *context, hlo_builder *builder,
                                          hlo_instruction *sum)
{
    const hlo_instruction *terms = hlo_operand(sum, 0);
    if (summed_dimension(sum) < 0 || terms->opcode != HLO_ADD || terms->users.count > 1 ||
        hlo_operand(terms, 0) != hlo_operand(terms, 1) || hlo_type_bits(hlo_type_of(sum)) < 32)
        return NULL;
    hlo_instruction *half =
        hlo_build_like(builder, sum, HLO_OPERANDS(hlo_operand(terms, 0), hlo_operand(sum, 1)));
    return hlo_add(builder, half, half);
}

bool share_mirrored_sums(pass_context *pass)
{
    static const hlo_rewriter mirrors = {.on[HLO_REDUCE] = reuse_mirrored_sum};
    static const hlo_rewriter doubles = {.on[HLO_REDUCE] = double_afterwards};
    prover proofs = {.known = {.memory = pass->scratch}};
    return hlo_rewrite_module(pass->module, &mirrors, &proofs, &pass->changed, pass->error) &&
           hlo_rewrite_module(pass->module, &doubles, NULL, &pass->changed, pass->error);
}
