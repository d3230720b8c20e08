#include "schedule/verifier.h"

#include "base/activity.h"
#include "hlo/query.h"
#include "schedule/persistent/verifier.h"

#include <string.h>

typedef struct {
    const plan_buffer *buffer;
    bool is_filled;
    bool was_filled; /* at any time since the latest loop began */

    /* Which result of which fusion, if that ran in the present call of its computation. */
    const hlo_instruction *maker;
    int result, depth;
} contents;

typedef struct {
    arena *scratch;
    diagnostic *error;
    const plan *program;
    map known; /* from a buffer to its contents */
    VECTOR(contents *) all;
    int depth;            /* of control flow */
    bool is_repeating;    /* in some loop's second trip */
    plan_steps in_flight; /* collectives that have yet to be awaited, the latest last */
} checker;

static contents *contents_of(checker *checking, const plan_buffer *buffer)
{
    buffer = buffer->twin ? buffer->twin : buffer; /* the caller may make them one */
    void **slot = MAP_SLOT(&checking->known, buffer);
    if (!*slot) {
        *slot = COPY_ARRAY(checking->scratch,
                           (&(contents){buffer, buffer->space != SPACE_WORKSPACE}), 1);
        PUSH(checking->scratch, &checking->all, *slot);
    }
    return *slot;
}

static bool overlap(const plan_buffer *a, const plan_buffer *b)
{
    return a != b && a->space == SPACE_WORKSPACE && b->space == SPACE_WORKSPACE &&
           a->offset < b->offset + b->bytes && b->offset < a->offset + a->bytes;
}

static bool fail(const checker *checking, const plan_step *step, const char *fault)
{
    return diagnose_internal(checking->error, step->fusion ? step->fusion->origin.where : NOWHERE,
                             "in the plan, %s %s", step->kernel ? step->kernel->name : "a step",
                             fault);
}

/* A loop that stacks its outputs updates an array that starts with nothing. If that is overwritten
 * between trips it stays empty, which is a fault only if something reads it. */
static bool is_stacking(const plan_step *step, int position)
{
    const kernel_layout *layout = step->kernel ? step->kernel->layout : NULL;
    return layout && layout->problem.kind == KERNEL_UPDATE &&
           hlo_is_stacking(layout->problem.heroes.items[0]) &&
           step->buffers.items[position] == LAST(&step->buffers);
}

static bool check_read(checker *checking, const plan_step *step, int position)
{
    if (step->fusion && hlo_is_unfilled(hlo_operand(step->fusion, position)))
        return true; /* the target of a scatter that only writes it */
    const contents *held = contents_of(checking, step->buffers.items[position]);
    if (!held->is_filled)
        return is_stacking(step, position) ||
               fail(checking, step, "reads a buffer that is empty or overwritten");
    if (!step->fusion)
        return true;
    hlo_instruction *operand = hlo_operand(step->fusion, position);
    const hlo_instruction *maker = maker_of(operand);
    const bool is_right =
        maker->opcode == HLO_FUSION
            ? held->maker == maker &&
                  held->result == (maker == operand ? 0 : operand->attributes->number)
            : maker->called.count || !held->maker || held->maker->parent != maker->parent;
    return is_right || fail(checking, step, "reads a buffer that holds another value");
}

static bool check_write(checker *checking, const plan_step *step, int position)
{
    const plan_buffer *buffer = step->buffers.items[position];
    if (buffer->space == SPACE_WORKSPACE &&
        buffer->offset + buffer->bytes > checking->program->workspace_bytes)
        return fail(checking, step, "writes past the workspace");
    contents now = {.maker = step->fusion,
                    .result = step->fusion ? position - step->kernel->operand_count : 0,
                    .depth = checking->depth};
    if (step->kind == STEP_CALL || step->kind == STEP_COLLECTIVE)
        now.maker = NULL;
    else if (!step->fusion)
        now = *contents_of(checking, step->buffers.items[0]);
    FOR_EACH (other, &checking->all)
        (*other)->is_filled &= !overlap((*other)->buffer, buffer);
    contents *held = contents_of(checking, buffer);
    const bool has_lost_trips = is_stacking(step, position) && held->was_filled && !held->is_filled;
    *held = (contents){held->buffer, !has_lost_trips, true, now.maker, now.result, now.depth};
    return true;
}

/* What one step writes, the other must not touch; unless they are one step, working in place. */
static bool check_apart(checker *checking, const plan_step *writer, const plan_step *other)
{
    for (int i = 0; i < writer->buffers.count; i++) {
        const plan_buffer *written = writer->buffers.items[i];
        for (int j = 0; plan_step_writes(writer, i) && j < other->buffers.count; j++) {
            const plan_buffer *touched = other->buffers.items[j];
            if (overlap(written, touched) ||
                (writer != other &&
                 contents_of(checking, written) == contents_of(checking, touched)))
                return fail(checking, writer, "writes a buffer that its launch also uses");
        }
    }
    return true;
}

static bool check_launch(checker *checking, plan_step *const *step)
{
    const plan_steps members =
        (*step)->members.count ? (*step)->members : (plan_steps){(plan_step **)step, 1};
    FOR_EACH (member, &members)
        FOR_EACH (other, &members)
            TRY(check_apart(checking, *member, *other));
    for (int is_write = 0; is_write < 2; is_write++)
        FOR_EACH (member, &members)
            for (int i = 0; i < (*member)->buffers.count; i++)
                if (plan_step_writes(*member, i) == is_write)
                    TRY(is_write ? check_write(checking, *member, i)
                                 : check_read(checking, *member, i));
    return true;
}

/* A collective in flight has its buffers to itself. */
static bool check_flights(checker *checking, plan_step *step)
{
    plan_steps *flying = &checking->in_flight;
    if (step->kind == STEP_AWAIT) {
        if (!flying->count || flying->items[0] != step->awaited)
            return fail(checking, step, "awaits a collective out of turn");
        memmove(flying->items, flying->items + 1, (size_t)--flying->count * sizeof(plan_step *));
        return true;
    }
    if (flying->count && (step->bodies.count || (step->collectives.count && !step->is_overlapped)))
        return fail(checking, step, "comes while a collective is in flight");
    if (flying->count && step->kernel && step->kernel->is_cooperative &&
        !step->spare_multiprocessors)
        return fail(checking, step, "leaves no room for a collective in flight");
    FOR_EACH (other, flying)
        TRY(check_apart(checking, step, *other) && check_apart(checking, *other, step));
    if (step->is_overlapped)
        PUSH(checking->scratch, flying, step);
    return true;
}

static bool check_steps(checker *checking, const plan_steps *steps);

/* Once a body has ended, what it made are only its results. */
static bool check_body(checker *checking, const plan_steps *body)
{
    checking->depth++;
    TRY(check_steps(checking, body));
    FOR_EACH (held, &checking->all)
        if ((*held)->depth == checking->depth)
            (*held)->maker = NULL;
    checking->depth--;
    return true;
}

/* Each branch starts from the same state, and a buffer is filled after if each leaves it so. */
static bool check_branches(checker *checking, const plan_step *step)
{
    const int count = checking->all.count;
    contents *before = NEW_ARRAY(checking->scratch, contents, count);
    for (int i = 0; i < count; i++)
        before[i] = *checking->all.items[i];
    VECTOR(int) times_filled = {0};
    FOR_EACH (body, &step->bodies) {
        for (int i = 0; i < checking->all.count; i++) {
            contents *held = checking->all.items[i];
            *held = i < count ? before[i] : (contents){held->buffer};
            held->is_filled |= held->buffer->space != SPACE_WORKSPACE;
        }
        TRY(check_body(checking, body));
        while (times_filled.count < checking->all.count)
            PUSH(checking->scratch, &times_filled, 0);
        for (int i = 0; i < checking->all.count; i++)
            times_filled.items[i] += checking->all.items[i]->is_filled;
    }
    for (int i = 0; i < checking->all.count; i++) {
        contents *held = checking->all.items[i];
        held->is_filled =
            held->buffer->space != SPACE_WORKSPACE || times_filled.items[i] == step->bodies.count;
    }
    return true;
}

/* A while ends after its test, so its trip is its body and then its test. */
static bool check_trip(checker *checking, const plan_step *step)
{
    const plan_steps *first = step->bodies.items;
    return (step->kind != STEP_WHILE || check_body(checking, first + 1)) &&
           check_body(checking, first);
}

/* A loop's second trip meets all that any later one does. Within that, an inner loop takes one
 * trip: what its trips do to one another was seen the first time. */
static bool check_loop(checker *checking, const plan_step *step)
{
    FOR_EACH (held, &checking->all)
        (*held)->was_filled = (*held)->is_filled;
    if (step->kind == STEP_WHILE)
        TRY(check_body(checking, step->bodies.items) && check_read(checking, step, 0));
    TRY(check_trip(checking, step));
    if (checking->is_repeating)
        return true;
    checking->is_repeating = true;
    TRY(check_trip(checking, step));
    checking->is_repeating = false;
    return true;
}

static bool check_steps(checker *checking, const plan_steps *steps)
{
    FOR_EACH (each, steps) {
        const plan_step *step = *each;
        if (step->executor != EXECUTOR_HOST)
            return fail(checking, step, "is the device's, but in no persistent kernel");
        TRY(check_flights(checking, *each));
        if (step->kind == STEP_CHOOSE)
            TRY(check_read(checking, step, 0) && check_branches(checking, step));
        else if (step->kind != STEP_AWAIT)
            TRY(step->bodies.count ? check_loop(checking, step) : check_launch(checking, each));
    }
    return checking->in_flight.count == 0 ||
           fail(checking, checking->in_flight.items[0], "is never awaited");
}

bool verify_plan(const plan *program, diagnostic *error)
{
    FOR_EACH (kernel, &program->kernels)
        if ((*kernel)->persistent)
            TRY(verify_persistent_kernel((*kernel)->persistent, error));
    arena *scratch = arena_create();
    checker checking = {scratch, error, program, {.memory = scratch}};
    const bool succeeded = check_steps(&checking, &program->steps);
    arena_destroy(scratch);
    return succeeded;
}
