/* Several ranks, and the collectives between them, straight from their definitions.
 *
 * Each rank has a thread, but only the one that holds the lock runs, so values need no other care.
 * A rank hands its operands to those that need them, and gives way only to wait for its own. */
#include "eval/ranks.h"

#include "eval/function.h"
#include "hlo/collective.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct message {
    struct message *next;
    int64_t sender;
    const hlo_instruction *collective;
    const hlo_literal *operands[];
} message;

typedef struct {
    meeting *all;
    pthread_t thread;
    message *mail;   /* the oldest first */
    int64_t awaited; /* the rank that it waits to hear from, or one of the below */
} member;

enum { RUNNING = -1, FINISHED = -2 };

struct meeting {
    pthread_mutex_t lock;
    pthread_cond_t has_changed;
    member *members;
    int64_t count;
    bool (*evaluate)(void *context, evaluation *own);
    void *context;
    diagnostic *error;
};

static message **find_message(member *receiver, int64_t sender)
{
    message **link = &receiver->mail;
    while (*link && (*link)->sender != sender)
        link = &(*link)->next;
    return link;
}

static void discard(message *read)
{
    for (int i = 0; i < read->collective->operands.count; i++)
        eval_value_release(read->operands[i]);
    free(read);
}

static bool send_operands(const operation *step, int64_t receiver)
{
    message *sent = malloc(sizeof *sent + (size_t)step->operand_count * sizeof(hlo_literal *));
    if (!sent)
        return eval_out_of_memory(step);
    *sent = (message){NULL, step->own->rank, step->instruction};
    for (int i = 0; i < step->operand_count; i++)
        sent->operands[i] = eval_value_retain(step->operands[i]);
    *find_message(&step->own->others->members[receiver], RUNNING) = sent;
    return true;
}

static bool can_go_on(const meeting *all)
{
    for (member *each = all->members; each < all->members + all->count; each++)
        if (each->awaited == RUNNING || (each->awaited >= 0 && *find_message(each, each->awaited)))
            return true;
    return false;
}

/* NULL is an error. */
static message *receive_operands(const operation *step, int64_t sender)
{
    meeting *all = step->own->others;
    member *self = &all->members[step->own->rank];
    self->awaited = sender;
    pthread_cond_broadcast(&all->has_changed);
    while (!*find_message(self, sender) && !all->error->failed && can_go_on(all))
        pthread_cond_wait(&all->has_changed, &all->lock);
    self->awaited = RUNNING;

    message **link = find_message(self, sender), *received = *link;
    if (received && received->collective == step->instruction) {
        *link = received->next;
        return received;
    }
    diagnose(step->error, step->instruction->origin.where,
             "rank %d waits in this %s for rank %d, which %s", (int)step->own->rank,
             hlo_opcode_name(step->instruction->opcode), (int)sender,
             received ? "is in another collective" : "never comes to it");
    return NULL;
}

/* Collectives */

/* Copies one of the equal parts along a dimension of one array to one of another's. */
static void copy_part(hlo_literal *to, int64_t to_part, const hlo_literal *from, int64_t from_part,
                      int64_t dimension, hlo_list sizes)
{
    view target = eval_view(to), source = eval_view(from);
    target.start = to_part * sizes.items[dimension] * target.strides[dimension];
    source.start = from_part * sizes.items[dimension] * source.strides[dimension];
    eval_copy_box(to, &target, from, &source, sizes);
}

static bool reduce_into(const operation *step, hlo_literal *total, const hlo_literal *x,
                        int64_t own_position, bool is_first)
{
    view source = eval_view(x);
    FOR_EACH (dimension, &step->attributes->dimensions)
        source.start =
            own_position * eval_sizes(total).items[*dimension] * source.strides[*dimension];
    function *reducer = eval_function(step, 0);
    FOR_EACH_INDEX (at, eval_sizes(total)) {
        element pair[] = {eval_get(total, at.count),
                          eval_get(x, source.start + eval_offset(&source, &at))};
        TRY(is_first || eval_apply(reducer, pair, &pair[1]));
        eval_put(total, at.count, pair[1]);
    }
    return true;
}

/* Takes in the operands of the member at `position` in a group of `count`. */
static bool take_operands(const operation *step, const hlo_literal *const *operands,
                          int64_t position, int64_t own_position, int64_t count)
{
    const hlo_list dimensions = step->attributes->dimensions;
    const hlo_opcode opcode = step->instruction->opcode;
    if (opcode == HLO_ALL_TO_ALL && dimensions.count == 0) {
        eval_value_copy(eval_part(step->result, (int)position), operands[own_position]);
        return true;
    }
    for (int i = 0; i < step->operand_count; i++) {
        hlo_literal *result = eval_part(step->result, i);
        const hlo_list sizes = eval_sizes(result);
        if (step->instruction->called.count) {
            TRY(reduce_into(step, result, operands[i], own_position, position == 0));
        } else if (opcode == HLO_ALL_GATHER || opcode == HLO_ALL_TO_ALL) {
            const int64_t along = dimensions.items[0];
            copy_part(result, position, operands[i], opcode == HLO_ALL_TO_ALL ? own_position : 0,
                      along,
                      hlo_list_with(step->scratch, sizes, along, sizes.items[along] / count));
        } else {
            eval_value_copy(result, operands[i]);
        }
    }
    return true;
}

bool eval_collective(const operation *step)
{
    const hlo_opcode opcode = step->instruction->opcode;
    const int64_t rank = step->own->rank;

    /* In a broadcast, only a group's first member sends. A pair is such a group of two, except
     * that its first member does not receive. */
    const bool all_send = opcode != HLO_COLLECTIVE_BROADCAST && opcode != HLO_COLLECTIVE_PERMUTE;
    const int first_receiver = opcode == HLO_COLLECTIVE_PERMUTE;
    HLO_FOR_EACH_GROUP (group, step->attributes->replica_groups)
        if (all_send ? hlo_list_find(group, rank) >= 0 : group.items[0] == rank)
            for (int i = first_receiver; i < group.count; i++)
                TRY(send_operands(step, group.items[i]));
    HLO_FOR_EACH_GROUP (group, step->attributes->replica_groups) {
        const hlo_list receivers = {group.items + first_receiver, group.count - first_receiver};
        const int own_position = hlo_list_find(receivers, rank);
        for (int i = 0; own_position >= 0 && i < (all_send ? group.count : 1); i++) {
            message *received = receive_operands(step, group.items[i]);
            TRY(received);
            const bool succeeded =
                take_operands(step, received->operands, i, own_position, group.count);
            discard(received);
            TRY(succeeded);
        }
    }
    return true;
}

/* Threads */

static void *run_member(void *context)
{
    member *self = context;
    meeting *all = self->all;
    pthread_mutex_lock(&all->lock);
    if (!all->error->failed)
        all->evaluate(all->context, &(evaluation){.rank = self - all->members, .others = all});
    self->awaited = FINISHED;
    pthread_cond_broadcast(&all->has_changed);
    pthread_mutex_unlock(&all->lock);
    return NULL;
}

bool eval_each_rank(arena *memory, int64_t count, bool (*evaluate)(void *context, evaluation *own),
                    void *context, diagnostic *error)
{
    meeting all = {PTHREAD_MUTEX_INITIALIZER,
                   PTHREAD_COND_INITIALIZER,
                   NEW_ARRAY(memory, member, count),
                   count,
                   evaluate,
                   context,
                   error};
    for (int64_t i = 0; i < count; i++)
        all.members[i] = (member){&all, .awaited = RUNNING};
    int64_t started = 1;
    pthread_mutex_lock(&all.lock);
    while (started < count &&
           !pthread_create(&all.members[started].thread, NULL, run_member, &all.members[started]))
        started++;
    if (started < count)
        diagnose(error, NOWHERE, "cannot start a thread for each of %d ranks", (int)count);
    pthread_mutex_unlock(&all.lock);
    run_member(&all.members[0]);

    while (--started)
        pthread_join(all.members[started].thread, NULL);
    for (member *each = all.members; each < all.members + count; each++)
        for (message *unread; (unread = each->mail); discard(unread))
            each->mail = unread->next;
    return !error->failed;
}
