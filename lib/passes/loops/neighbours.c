/* The axis spreads from the loop to operands and users, as far as the index maps tie it. Then all
 * is dropped that would have to wait for something outside, which itself waits for the region. */
#include "passes/loops/neighbours.h"

#include "hlo/query.h"
#include "hlo/visitor.h"
#include "index/map.h"
#include "passes/loops/cut.h"
#include "passes/loops/ties.h"

/* A larger array of one part would not stay on the chip. Products with weights that all parts share
 * are better left to the tensor cores, unless those weights are few. */
enum { MOST_PART_BYTES = 1 << 16, MOST_COMMON_FACTORS = 4096 };

typedef struct {
    int dimension;
    const int *ties; /* NULL unless it is a member */
    bool is_later;   /* it is no member, and depends on one */
} standing;

typedef struct {
    arena *memory;
    const map *cuts;
    int64_t size;
    standing *of; /* by instruction id */
    hlo_instructions pending;
} spreader;

static bool is_member(const spreader *self, const hlo_instruction *instruction)
{
    return self->of[instruction->id].ties;
}

static bool tie_call(const spreader *self, const hlo_instruction *call, int *ties)
{
    const loop_cut *cut = MAP_GET(self->cuts, call);
    for (int i = 0; i < call->operands.count; i++)
        ties[i] = cut && cut->is_of_trips
                      ? NO_AXIS
                      : hlo_list_find(hlo_sizes(hlo_operand(call, i)), self->size);
    return cut && cut->size == self->size;
}

static bool suits_a_part(const spreader *self, const hlo_instruction *instruction, const int *ties)
{
    REQUIRE(instruction->attributes->mark != HLO_MARK_READS_DENSE);
    const bool is_product =
        instruction->opcode == HLO_DOT || instruction->opcode == HLO_CONVOLUTION;
    for (int i = 0; i < instruction->operands.count; i++) {
        const hlo_shape *operand = hlo_operand(instruction, i)->shape;
        REQUIRE(ties[i] == NO_AXIS
                    ? !is_product || hlo_element_count(operand) <= MOST_COMMON_FACTORS
                    : hlo_shape_bytes(operand) / self->size <= MOST_PART_BYTES);
    }
    return hlo_shape_bytes(instruction->shape) / self->size <= MOST_PART_BYTES;
}

/* NULL if it cannot be a member with the axis at that dimension. */
static const int *ties_of(const spreader *self, const hlo_instruction *instruction, int dimension)
{
    int *ties = NEW_ARRAY(self->memory, int, instruction->operands.count + 1);
    if (instruction->opcode == HLO_CALL)
        return tie_call(self, instruction, ties) ? ties : NULL;
    if (instruction->attributes->mark == HLO_MARK_READS_DENSE ||
        (instruction->opcode == HLO_SCATTER && instruction->parent->module->sizes))
        return NULL; /* a part of the caller's array would be copied at its bounds */
    const bool is_tied = instruction->operands.count && !hlo_is_free_to_repeat(instruction) &&
                         !hlo_is_unfilled(instruction) && find_ties(instruction, dimension, ties) &&
                         suits_a_part(self, instruction, ties);
    return is_tied ? ties : NULL;
}

static void add_member(spreader *self, hlo_instruction *instruction, int dimension, const int *ties)
{
    self->of[instruction->id] = (standing){.dimension = dimension, .ties = ties};
    PUSH(self->memory, &self->pending, instruction);
}

/* A tuple brings its elements with it. */
static void spread_to_operand(spreader *self, hlo_instruction *operand, int dimension)
{
    if (operand->opcode == HLO_GET_TUPLE_ELEMENT)
        operand = hlo_operand(operand, 0);
    const int *ties = is_member(self, operand) ? NULL : ties_of(self, operand, dimension);
    if (ties)
        add_member(self, operand, dimension, ties);
}

static bool reads_by_part(const spreader *self, const hlo_instruction *user, const int *ties)
{
    for (int i = 0; i < user->operands.count; i++) {
        const standing *operand = &self->of[hlo_operand(user, i)->id];
        REQUIRE(!operand->ties || operand->dimension == ties[i] || user->opcode == HLO_CALL ||
                user->opcode == HLO_GET_TUPLE_ELEMENT);
    }
    return true;
}

static void spread_to_user(spreader *self, const hlo_instruction *member, hlo_instruction *user)
{
    if (user->opcode == HLO_GET_TUPLE_ELEMENT) {
        const loop_cut *cut = MAP_GET(self->cuts, member);
        add_member(self, user,
                   cut ? (int)cut->dimensions.items[user->attributes->number]
                       : self->of[member->id].dimension,
                   self->of[member->id].ties);
        return;
    }
    if (user->opcode == HLO_TUPLE || self->of[member->id].dimension == NO_AXIS)
        return;
    const hlo_list sizes = user->opcode == HLO_CALL ? HLO_LIST(self->size)
                           : hlo_is_tuple(user->shape) && user->opcode != HLO_REDUCE
                               ? HLO_NO_LIST
                               : index_sizes(user);
    for (int dimension = 0; dimension < sizes.count && !is_member(self, user); dimension++) {
        const int *ties =
            sizes.items[dimension] == self->size ? ties_of(self, user, dimension) : NULL;
        if (ties && reads_by_part(self, user, ties))
            add_member(self, user, dimension, ties);
    }
}

static void spread(spreader *self)
{
    while (self->pending.count) {
        hlo_instruction *member = POP(&self->pending);
        const int *ties = self->of[member->id].ties;
        for (int i = 0; i < member->operands.count && member->opcode != HLO_GET_TUPLE_ELEMENT; i++)
            if (ties[i] != NO_AXIS)
                spread_to_operand(self, hlo_operand(member, i), ties[i]);
        FOR_EACH (user, &member->users)
            if (!is_member(self, *user))
                spread_to_user(self, member, *user);
    }
}

/* Returns the members that are left, operands first. */
static hlo_instructions keep_convex(const spreader *self, hlo_instructions order)
{
    hlo_instructions members = {0};
    FOR_EACH (each, &order) {
        standing *own = &self->of[(*each)->id];
        bool follows_member = false;
        FOR_EACH (operand, &(*each)->operands) {
            follows_member |= is_member(self, *operand);
            own->is_later |= self->of[(*operand)->id].is_later;
        }
        if (own->ties && !own->is_later && reads_by_part(self, *each, own->ties))
            PUSH(self->memory, &members, *each);
        else
            *own = (standing){.is_later = own->is_later || follows_member};
    }
    return members;
}

static bool is_map(const spreader *self, const hlo_instruction *instruction)
{
    const loop_cut *cut = MAP_GET(self->cuts, instruction);
    return cut && cut->is_of_trips && is_member(self, instruction);
}

static int axis_of_operand(const spreader *self, const hlo_instruction *array)
{
    FOR_EACH (user, &array->users)
        if (is_map(self, *user))
            return NO_AXIS;
    FOR_EACH (user, &array->users)
        for (int i = 0; is_member(self, *user) && i < (*user)->operands.count; i++)
            if (hlo_operand(*user, i) == array)
                return self->of[(*user)->id].ties[i];
    return NO_AXIS;
}

bool outline_neighbours(arena *memory, hlo_instruction *loop, const map *cuts, neighbourhood *found)
{
    spreader self = {.memory = memory,
                     .cuts = cuts,
                     .size = ((const loop_cut *)MAP_GET(cuts, loop))->size,
                     .of = NEW_ARRAY(memory, standing, loop->parent->id_limit)};
    add_member(&self, loop, 0, ties_of(&self, loop, 0));
    spread(&self);
    const hlo_instructions members = keep_convex(&self, hlo_post_order(memory, loop->parent));
    int working = 0;
    FOR_EACH (member, &members)
        working += (*member)->opcode != HLO_GET_TUPLE_ELEMENT && (*member)->opcode != HLO_RESHAPE;
    REQUIRE(is_member(&self, loop) && working > 1);

    found->members = members;
    found->has_maps = false;
    FOR_EACH (member, &members)
        found->has_maps |= is_map(&self, *member);
    found->outlined = outline_members(memory, members);
    const hlo_instructions operands = found->outlined.operands;
    int64_t *axes = NEW_ARRAY(memory, int64_t, operands.count);
    for (int i = 0; i < operands.count; i++)
        axes[i] = axis_of_operand(&self, operands.items[i]);
    found->axes = (hlo_list){axes, operands.count};
    return true;
}
