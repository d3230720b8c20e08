#include "schedule/order.h"

#include "base/heap.h"
#include "base/integer.h"
#include "hlo/query.h"
#include "hlo/visitor.h"
#include "kernel/problem.h"

typedef struct node {
    hlo_instruction *instruction;
    int rank;  /* in depth-first order */
    int chain; /* the most instructions on a path that ends in it */
    int operands_ranked;
    int missing; /* operands that are still to run */
    int unread;  /* users that are */
    const struct node *last_reader;
    bool is_ranked, is_scheduled, is_waiting;
    hlo_instructions overwritten;
} node;

typedef struct {
    arena *memory;
    node *nodes; /* by instruction id */
    heap ready;
    hlo_instructions waiting, order;
} progress;

static node *node_of(const progress *so_far, const hlo_instruction *instruction)
{
    return &so_far->nodes[instruction->id];
}

/* A tuple only passes an array on: it is read when the loop or conditional that takes it runs. */
static bool has_yet_to_read(const progress *so_far, const hlo_instruction *user,
                            const hlo_instruction *writer)
{
    if (user->opcode == HLO_TUPLE && user->users.count)
        user = user->users.items[0];
    return user != writer && !hlo_is_root(user) && !node_of(so_far, user)->is_scheduled;
}

static bool should_wait(const progress *so_far, const node *writer)
{
    FOR_EACH (array, &writer->overwritten)
        FOR_EACH (user, &(*array)->users)
            if (has_yet_to_read(so_far, *user, writer->instruction))
                return true;
    return false;
}

/* The workspace that an array takes. A result has its own place. */
static int64_t bytes_held(hlo_instruction *array)
{
    FOR_EACH (user, &array->users)
        if (hlo_is_root(*user) && (*user)->opcode == HLO_TUPLE)
            return 0;
    const hlo_instruction *maker = maker_of(array);
    return maker->called.count || hlo_opcode_is(maker->opcode, HLO_COLLECTIVE)
               ? hlo_shape_bytes(array->shape)
               : 0;
}

static bool lowers_memory(const progress *so_far, hlo_instruction *instruction)
{
    if (instruction->opcode != HLO_FUSION && !hlo_opcode_is(instruction->opcode, HLO_COLLECTIVE))
        return instruction->opcode != HLO_WHILE && instruction->opcode != HLO_CONDITIONAL;
    int64_t gain = 0;
    FOR_EACH (operand, &instruction->operands)
        gain += node_of(so_far, *operand)->unread == 1 ? bytes_held(*operand) : 0;
    /* A collective need only cost nothing: the sooner it starts, the more it overlaps. */
    if (instruction->opcode != HLO_FUSION)
        return gain >= bytes_held(instruction);
    if (!hlo_is_tuple(instruction->shape))
        return gain > bytes_held(instruction);
    FOR_EACH (element, &instruction->users)
        gain -= bytes_held(*element);
    return gain > 0;
}

/* An instruction may be offered again as its prospects improve. Its better offer is taken first. */
static void offer(progress *so_far, node *each)
{
    if (each->missing == 0 && !each->is_scheduled)
        heap_push(so_far->memory, &so_far->ready, lowers_memory(so_far, each->instruction),
                  each->rank, each);
}

static void take(progress *so_far, node *taken)
{
    hlo_instruction *instruction = taken->instruction;
    taken->is_scheduled = true;
    PUSH(so_far->memory, &so_far->order, instruction);
    FOR_EACH (user, &instruction->users) {
        node_of(so_far, *user)->missing--;
        offer(so_far, node_of(so_far, *user));
    }

    /* The last reader of an operand may now free it, or be free to overwrite it. */
    for (int i = 0; i < instruction->operands.count; i++) {
        const hlo_instruction *operand = hlo_operand(instruction, i);
        node *read = node_of(so_far, operand);
        const bool is_repeat = read->last_reader == taken;
        read->last_reader = taken;
        if (!is_repeat && --read->unread == 1)
            FOR_EACH (user, &operand->users)
                offer(so_far, node_of(so_far, *user));
    }
}

/* With nothing ready, the waiting are looked at again. If all still wait, the first has to go. */
static void end_waits(progress *so_far)
{
    node *first = NULL;
    int kept = 0;
    FOR_EACH (instruction, &so_far->waiting) {
        node *each = node_of(so_far, *instruction);
        each->is_waiting = !each->is_scheduled && should_wait(so_far, each);
        if (!each->is_waiting) {
            offer(so_far, each);
            continue;
        }
        so_far->waiting.items[kept++] = *instruction;
        first = first && first->rank < each->rank ? first : each;
    }
    so_far->waiting.count = kept;
    if (so_far->ready.count == 0 && first)
        take(so_far, first);
}

/* The operand to make next, or NULL. The one that ends the longest chain comes first, so that the
 * others, such as a layer's converted weights, do not wait in memory for all of that chain. */
static hlo_instruction *next_operand(const progress *so_far, const hlo_instruction *user,
                                     int *position)
{
    hlo_instruction *best = NULL;
    for (int i = *position; i < user->operands.count; i++) {
        hlo_instruction *operand = hlo_operand(user, i);
        const node *own = node_of(so_far, operand);
        *position += own->is_ranked && i == *position;
        if (!own->is_ranked && (!best || own->chain > node_of(so_far, best)->chain))
            best = operand;
        if (best && user->opcode == HLO_TUPLE)
            break;
    }
    return best;
}

static hlo_instructions depth_first(const progress *so_far, hlo_instructions all)
{
    FOR_EACH (each, &all)
        FOR_EACH (operand, &(*each)->operands)
            node_of(so_far, *each)->chain =
                (int)maximum(node_of(so_far, *each)->chain, node_of(so_far, *operand)->chain + 1);
    hlo_instructions ranked = {0}, path = {0};
    FOR_EACH (each, &all) {
        if ((*each)->users.count == 0)
            PUSH(so_far->memory, &path, *each);
        while (path.count) {
            node *top = node_of(so_far, LAST(&path));
            hlo_instruction *operand = next_operand(so_far, LAST(&path), &top->operands_ranked);
            top->is_ranked = !operand;
            if (operand)
                PUSH(so_far->memory, &path, operand);
            else
                PUSH(so_far->memory, &ranked, POP(&path));
        }
    }
    return ranked;
}

hlo_instructions schedule_computation(arena *memory, const hlo_computation *computation,
                                      overwritten_function *overwritten, void *context)
{
    progress so_far = {memory, NEW_ARRAY(memory, node, computation->id_limit)};
    const hlo_instructions all = depth_first(&so_far, hlo_post_order(memory, computation));
    for (int rank = 0; rank < all.count; rank++) {
        hlo_instruction *each = all.items[rank];
        node *own = node_of(&so_far, each);
        *own = (node){.instruction = each,
                      .rank = rank,
                      .missing = own->missing,
                      .unread = each->users.count,
                      .overwritten = overwritten(context, each)};
        FOR_EACH (user, &each->users)
            node_of(&so_far, *user)->missing++;
        offer(&so_far, own);
    }

    while (so_far.order.count < all.count) {
        if (so_far.ready.count == 0) {
            end_waits(&so_far);
            continue;
        }
        node *next = heap_pop(&so_far.ready);
        if (!next->is_scheduled && !should_wait(&so_far, next)) {
            take(&so_far, next);
        } else if (!next->is_scheduled && !next->is_waiting) {
            next->is_waiting = true;
            PUSH(memory, &so_far.waiting, next->instruction);
        }
    }
    return so_far.order;
}
