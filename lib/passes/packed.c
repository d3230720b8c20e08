/* An input of under 8 bits is unpacked from its bytes where the entry begins. If a loop only reads
 * it, as a `scan` does stacked weights, all of it would be stored at a byte to each element on each
 * run. So the bytes take its place in the loop's state, and each reader unpacks them for itself.
 * Where the program unpacks words by a constant table, of shifts or of the codes' values, the body
 * gets a copy of that.
 *
 * This follows the last clean-up, which would merge the readers' copies. */
#include "hlo/query.h"
#include "hlo/visitor.h"
#include "passes/passes.h"
#include "passes/state.h"

enum { DEEPEST_COUNTS = 4, LONGEST_TABLE = 16 };

/* Finding */

static bool needs_no_array(const hlo_instruction *x, int depth)
{
    if (x->opcode == HLO_CONSTANT || x->opcode == HLO_IOTA)
        return true;
    REQUIRE(depth < DEEPEST_COUNTS &&
            (x->opcode == HLO_MULTIPLY || x->opcode == HLO_ADD || hlo_is_free_move(x)));
    FOR_EACH (operand, &x->operands)
        REQUIRE(needs_no_array(*operand, depth + 1));
    return true;
}

/* What an array is unpacked from in the way of passes/bits.h, or NULL. */
static hlo_instruction *bytes_of(const hlo_instruction *x)
{
    if (hlo_type_bits(hlo_type_of(x)) >= 8)
        return NULL;
    while (!hlo_is_exact(x) &&
           (x->opcode == HLO_RESHAPE || x->opcode == HLO_TRANSPOSE || x->opcode == HLO_SLICE ||
            x->opcode == HLO_BITCAST_CONVERT ||
            (x->opcode == HLO_CONVERT && hlo_is_integer(hlo_type_of(hlo_operand(x, 0))))))
        x = hlo_operand(x, 0);
    const bool splits_bytes = x->opcode == HLO_SHIFT_RIGHT_LOGICAL && hlo_type_of(x) == HLO_U8 &&
                              !hlo_is_exact(x) && hlo_operand(x, 0)->opcode == HLO_BROADCAST &&
                              needs_no_array(hlo_operand(x, 1), 0);
    return splits_bytes ? hlo_operand(hlo_operand(x, 0), 0) : NULL;
}

static int reads_of(const hlo_instruction *state, int position)
{
    int count = 0;
    FOR_EACH (user, &state->users)
        count += (*user)->attributes->number == position;
    return count;
}

static bool can_take_bytes(const hlo_instruction *loop, int position);

/* Can a user have the unpacking fused into it, or leave that to a loop within? */
static bool can_unpack(const hlo_instruction *user, const hlo_instruction *array)
{
    REQUIRE(!hlo_is_exact(user));
    if (user->opcode != HLO_TUPLE)
        return hlo_opcode_is(user->opcode, HLO_ELEMENTWISE | HLO_MOVES);
    if (hlo_is_root(user))
        for (int i = 0; i < user->operands.count; i++)
            REQUIRE(hlo_operand(user, i) != array || i == state_position(array));
    else
        for (int i = 0; i < user->operands.count; i++)
            REQUIRE(hlo_operand(user, i) != array ||
                    (user->users.count == 1 && can_take_bytes(user->users.items[0], i)));
    return true;
}

static bool can_take_bytes(const hlo_instruction *loop, int position)
{
    REQUIRE(loop->opcode == HLO_WHILE && !hlo_is_exact(loop) && has_plain_state(loop) &&
            is_unchanged(loop, position));
    const hlo_instruction *initial = hlo_operand(loop, 0);
    const hlo_computation *condition = loop->called.items[0], *body = loop->called.items[1];
    REQUIRE(initial->users.count == 1 && !hlo_is_root(initial) && body->root->users.count == 0 &&
            reads_of(loop, position) == 0 &&
            reads_of(condition->parameters.items[0], position) == 0 &&
            reads_of(body->parameters.items[0], position) == 1);
    const hlo_instruction *array = hlo_operand(body->root, position);
    FOR_EACH (user, &array->users)
        REQUIRE(can_unpack(*user, array));
    return true;
}

/* Do shifts take their counts from it, or lookups their values, here or in a loop within? */
static bool is_read_as_table(const hlo_instruction *x)
{
    FOR_EACH (each, &x->users) {
        const hlo_instruction *user = *each;
        const hlo_opcode opcode = user->opcode;
        if (opcode == HLO_SHIFT_LEFT || opcode == HLO_SHIFT_RIGHT_ARITHMETIC ||
            opcode == HLO_SHIFT_RIGHT_LOGICAL) {
            if (hlo_operand(user, 1) == x)
                return true;
        } else if (hlo_is_lookup(user) ? hlo_operand(user, 0) == x
                                       : hlo_is_free_move(user) && is_read_as_table(user)) {
            return true;
        }
        const hlo_instruction *loop = user->users.count == 1 ? user->users.items[0] : NULL;
        if (opcode != HLO_TUPLE || !loop || loop->opcode != HLO_WHILE || !has_plain_state(loop))
            continue;
        for (int i = 0; i < user->operands.count; i++)
            if (hlo_operand(user, i) == x && is_unchanged(loop, i) &&
                is_read_as_table(hlo_operand(loop->called.items[1]->root, i)))
                return true;
    }
    return false;
}

/* Rewriting */

/* A copy of the way from `bytes` to `x`, which starts from `passed` and lies beside that. */
static hlo_instruction *unpack_again(const hlo_instruction *x, const hlo_instruction *bytes,
                                     hlo_instruction *passed)
{
    if (x == bytes)
        return passed;
    hlo_instruction *operands[2] = {0};
    for (int i = 0; i < x->operands.count; i++)
        operands[i] = unpack_again(hlo_operand(x, i), bytes, passed);
    return hlo_clone_instruction(passed->parent, x, operands);
}

static void copy_table(pass_context *pass, const hlo_instruction *loop, int position)
{
    hlo_computation *body = loop->called.items[1];
    const hlo_instruction *table = hlo_operand(hlo_operand(loop, 0), position);
    hlo_instruction *passed = hlo_operand(body->root, position);
    if (!needs_no_array(table, 0) || hlo_element_count(table->shape) > LONGEST_TABLE ||
        hlo_is_exact(table) || hlo_is_exact(loop) || !is_unchanged(loop, position) ||
        !is_read_as_table(passed))
        return;
    hlo_replace_uses(passed, unpack_again(table, NULL, passed));
    hlo_set_operand(body->root, position, passed);
    pass->changed = true;
}

static void pass_bytes(pass_context *pass, hlo_instruction *loop, int position,
                       hlo_instruction *bytes)
{
    const hlo_computation *condition = loop->called.items[0], *body = loop->called.items[1];
    hlo_instruction *initial = hlo_operand(loop, 0), *unpacked = hlo_operand(initial, position);
    hlo_instruction *passed = hlo_operand(body->root, position);
    hlo_instruction **users = COPY_ARRAY(pass->scratch, passed->users.items, passed->users.count);
    const int user_count = passed->users.count;
    passed->shape = bytes->shape;
    for (int user = 0; user < user_count; user++)
        for (int i = 0; users[user] != body->root && i < users[user]->operands.count; i++)
            if (hlo_operand(users[user], i) == passed)
                hlo_set_operand(users[user], i, unpack_again(unpacked, bytes, passed));
    hlo_set_operand(initial, position, bytes);
    hlo_remove_if_dead(unpacked);

    hlo_builder builder = hlo_builder_at(loop, pass->error);
    hlo_instruction *model = hlo_tuple(&builder, initial->operands);
    initial->shape = loop->shape = body->root->shape = model->shape;
    body->parameters.items[0]->shape = condition->parameters.items[0]->shape = model->shape;
    hlo_remove_if_dead(model);
    pass->changed = true;
}

/* Outer loops come first, and leave their inner ones the same case. */
bool pass_packed_arrays(pass_context *pass)
{
    if (pass->options->fusion == FUSION_OFF)
        return true;
    const hlo_computations computations = hlo_reachable_computations(pass->scratch, pass->module);
    for (int at = computations.count - 1; at >= 0; at--) {
        const hlo_instructions order = hlo_post_order(pass->scratch, computations.items[at]);
        FOR_EACH (loop, &order) {
            if ((*loop)->opcode != HLO_WHILE || !has_plain_state(*loop))
                continue;
            for (int i = 0; i < hlo_result_count(*loop); i++) {
                hlo_instruction *bytes = bytes_of(hlo_operand(hlo_operand(*loop, 0), i));
                if (bytes && can_take_bytes(*loop, i))
                    pass_bytes(pass, *loop, i, bytes);
                copy_table(pass, *loop, i);
            }
        }
    }
    return !pass->error->failed;
}
