#include "kernel/attention/openings.h"

#include "base/integer.h"
#include "hlo/query.h"
#include "kernel/attention/match.h"

#include <math.h>

typedef const index_expression *expression;

enum { LARGEST_FORMULA = 128, FEWEST_PREFILL_ROWS = 128 };

/* Of the columns that the data decides on, such as those of a cache that has a length. */
static const double likely_share = 0.85;

/* A part of the condition. What only the run knows is NaN. */
typedef struct term {
    const hlo_instruction *x; /* NULL for a leaf */
    const struct term *operands[3];
    expression position; /* of an iota */
    double constant;
} term;

typedef struct {
    index_context *context;
    const attention_findings *found;
    expression cell; /* sample * column_count + column */
    const term *condition;
    int budget;
    bool has_guessed;
} sampler;

static const term *term_of(sampler *self, const hlo_instruction *x, const index_point *point)
{
    while (hlo_is_free_move(x) || x->opcode == HLO_SLICE) {
        point = index_reads_of(self->context, x, point, NULL).items[0].point;
        x = hlo_operand(x, 0);
    }
    term *made = NEW(self->context->memory, term);
    made->constant = hlo_splat_value(x);
    if (!passes_ranges(x) || --self->budget < 0)
        return made;
    if (x->opcode == HLO_IOTA) {
        made->position = point->items[x->attributes->number];
        return made;
    }
    made->x = x;
    for (int i = 0; i < x->operands.count; i++)
        made->operands[i] = term_of(self, hlo_operand(x, i), point);
    return made;
}

static double compared(hlo_direction direction, double difference)
{
    const bool holds[] = {[HLO_EQ] = difference == 0, [HLO_NE] = difference != 0,
                          [HLO_LT] = difference < 0,  [HLO_LE] = difference <= 0,
                          [HLO_GT] = difference > 0,  [HLO_GE] = difference >= 0};
    return holds[direction];
}

static double applied(const hlo_instruction *x, const double *operands)
{
    const double a = operands[0], b = operands[1];
    switch (x->opcode) {
    case HLO_AND: return a * b;
    case HLO_OR:
    case HLO_MAXIMUM: return fmax(a, b);
    case HLO_MINIMUM: return fmin(a, b);
    case HLO_CLAMP: return fmin(fmax(a, b), operands[2]);
    case HLO_NOT: return !a;
    case HLO_ADD: return a + b;
    case HLO_SUBTRACT: return a - b;
    case HLO_MULTIPLY: return a * b;
    case HLO_DIVIDE: return trunc(a / b);
    case HLO_REMAINDER: return fmod(a, b);
    case HLO_NEGATE: return -a;
    case HLO_ABS: return fabs(a);
    case HLO_SIGN: return (a > 0) - (a < 0);
    case HLO_COMPARE: return compared(x->attributes->direction, a - b);
    default: return a;
    }
}

/* An offset that is added to many rows is taken to be 0, as it is in a prefill from the start. */
static double value_of(const sampler *self, const term *part, int64_t cell)
{
    if (!part->x)
        return part->position ? (double)index_at(part->position, self->cell, cell) : part->constant;
    const hlo_opcode opcode = part->x->opcode;
    double operands[3] = {0};
    bool is_known = true;
    for (int i = 0; i < part->x->operands.count; i++) {
        operands[i] = value_of(self, part->operands[i], cell);
        if ((opcode == HLO_AND && operands[i] == 0) || (opcode == HLO_OR && operands[i] == 1))
            return operands[i];
        is_known &= !isnan(operands[i]);
    }
    if (opcode == HLO_SELECT)
        return isnan(operands[0]) ? NAN : operands[operands[0] ? 1 : 2];
    if (opcode == HLO_ADD && !is_known && self->found->row_count >= FEWEST_PREFILL_ROWS)
        for (int i = 0; i < 2; i++)
            if (part->operands[i]->position)
                return operands[i];
    return is_known ? applied(part->x, operands) : NAN;
}

static bool may_be_open(sampler *self, int sample, int64_t column)
{
    const double value =
        value_of(self, self->condition, sample * self->found->column_count + column);
    self->has_guessed |= isnan(value);
    return value != !self->found->mask.is_open_when;
}

/* The open column that is nearest to a closed one, by bisection. */
static int64_t edge_between(sampler *self, int sample, int64_t open, int64_t closed)
{
    while (open - closed > 1 || closed - open > 1) {
        const int64_t middle = (open + closed) / 2;
        *(may_be_open(self, sample, middle) ? &open : &closed) = middle;
    }
    return open;
}

/* The columns are spaced as the rows are, so one of them is on the diagonal. */
static int64_t probed_column(const sampler *self, int probe)
{
    return probe * (self->found->column_count - 1) / (SAMPLED_ROWS - 1);
}

static void sample_row(sampler *self, int sample, mask_openings *openings)
{
    int low = 0, high = SAMPLED_ROWS - 1;
    while (low <= high && !may_be_open(self, sample, probed_column(self, low)))
        low++;
    if (low > high)
        return;
    while (!may_be_open(self, sample, probed_column(self, high)))
        high--;
    const int64_t count = self->found->column_count;
    const int64_t first = edge_between(self, sample, probed_column(self, low),
                                       low ? probed_column(self, low - 1) : -1);
    const int64_t last =
        edge_between(self, sample, probed_column(self, high),
                     high < SAMPLED_ROWS - 1 ? probed_column(self, high + 1) : count);
    openings->widths[sample] = (double)(last + 1 - first);
    openings->is_band |= first > 0 && last < count - 1;
    openings->reach = fmax(openings->reach, (double)(last + 1) / (double)count);
}

mask_openings estimate_openings(index_context *context, const attention_findings *found)
{
    const int64_t columns = found->column_count;
    mask_openings openings = {.reach = !found->mask.gate};
    if (!found->mask.gate) {
        for (int i = 0; i < SAMPLED_ROWS; i++)
            openings.widths[i] = (double)columns;
        return openings;
    }
    sampler self = {context, found, index_variable(context, SAMPLED_ROWS * columns),
                    .budget = LARGEST_FORMULA};
    expression sample = index_divide(context, self.cell, columns);
    const expression score[] = {index_constant(context, found->batch_count / 2),
                                index_divide(context,
                                             index_affine(context, found->row_count - 1, sample, 0),
                                             SAMPLED_ROWS - 1),
                                index_modulo(context, self.cell, columns)};
    self.condition =
        term_of(&self, found->mask.condition,
                condition_point(context, &found->mask, index_point_of(context, score, 3)));
    for (int i = 0; i < SAMPLED_ROWS; i++)
        sample_row(&self, i, &openings);
    for (int i = 0; self.has_guessed && i < SAMPLED_ROWS; i++)
        openings.widths[i] *= likely_share;
    openings.reach *= self.has_guessed ? likely_share : 1;
    return openings;
}

double width_at(const mask_openings *openings, double share)
{
    const double place = fmin(share, 1) * (SAMPLED_ROWS - 1);
    const int before = (int)minimum((int64_t)place, SAMPLED_ROWS - 2);
    const double *widths = &openings->widths[before];
    return widths[0] + (place - before) * (widths[1] - widths[0]);
}
