#include "schedule/resident.h"

#include "hlo/query.h"

#include <inttypes.h>

enum { INDENT = 2 };

hlo_list crew_part_sizes(arena *memory, crew_part part)
{
    hlo_list sizes = part.whole->sizes;
    for (int i = 0; i < sizes.count; i++)
        if (part.cuts.items[i] >= 0)
            sizes = hlo_list_with(memory, sizes, i, 1);
    return sizes;
}

static void explain_guest(const crew_step *step, text *out)
{
    static const char *const runners[] = {"each thread", "the block", "the grid"};
    static const char *const homes[] = {[HOME_REGISTERS] = "registers",
                                        [HOME_SHARED] = "shared memory",
                                        [HOME_RESULT] = "a result",
                                        [HOME_SCRATCH] = "device memory"};
    const plan_kernel *guest = step->guest;
    const bool is_copy = guest->fusion->called.items[0]->instruction_count == 1;
    text_format(out, "%s %s ", runners[step->reach], is_copy ? "copies" : "makes");
    hlo_shape_print(guest->fusion->shape, out);
    text_format(out, " into %s", homes[step->arrays.items[guest->operand_count]->home]);
    if (step->reach != REACH_THREAD && !is_copy)
        text_format(out, ": %s, %" PRId64 " x %d threads", kind_name(guest->tiling->analysis.kind),
                    guest->blocks, guest->threads);
    if (step->kept_bytes)
        text_format(out, ", each keeping %" PRId64 " bytes of weights", step->kept_bytes);
    if (step->prefetches.count)
        text_append(out, ", and prefetches");
}

static void explain_barrier(crew_reach barrier, const char *when, int indent, text *out)
{
    if (barrier != REACH_THREAD)
        text_format(out, "\n%*s(the %s waits%s)", indent, "",
                    barrier == REACH_GRID ? "grid" : "block", when);
}

static void explain_steps(const crew_steps *steps, int indent, text *out)
{
    FOR_EACH (each, steps) {
        const crew_step *step = *each;
        explain_barrier(step->entry_barrier, "", indent, out);
        explain_barrier(step->barrier, step->guest ? "" : " before each decision", indent, out);
        if (step->guest) {
            text_format(out, "\n%*s", indent, "");
            explain_guest(step, out);
        }
        for (int i = 0; i < step->bodies.count; i++) {
            text_format(out, "\n%*s", indent, "");
            if (step->kind == STEP_REPEAT)
                text_format(out, "%" PRId64 " times:", step->trip_count);
            else if (step->kind == STEP_WHILE)
                text_append(out, i ? "do:" : "while:");
            else
                text_format(out, "in case %d:", i);
            explain_steps(&step->bodies.items[i], indent + INDENT, out);
        }
    }
}

void explain_resident(const resident_loop *loop, int indent, text *out)
{
    static const char *const crews[] = {"thread", "block", "grid"};
    text_format(out, "\n%*sstays on the device, in ", indent, "");
    if (loop->cuts.count)
        text_format(out, "%" PRId64 " independent parts of ", loop->crew_count);
    text_format(out, "one %s:", crews[loop->crew]);
    FOR_EACH (array, &loop->arrays)
        if ((*array)->original)
            text_format(out,
                        "\n%*sthe block keeps %soperand %d in shared memory: %" PRId64 " bytes",
                        indent + INDENT, "", (*array)->part.whole ? "its part of " : "",
                        (*array)->original->number, (*array)->bytes);
    explain_steps(&loop->steps, indent + INDENT, out);
}
