/* A mark is a promise by one pass to a later one. The input may have some, if it is a dump, but
 * nothing has checked them and the passes in between would not keep them true. */
#include "passes/passes.h"
#include "passes/support.h"

/* Only StableHLO has sizes that vary, and it has no marks. So those on a sort are the padder's. */
static bool has_foreign_marks(const hlo_instruction *instruction)
{
    const hlo_attributes *given = instruction->attributes;
    REQUIRE(instruction->opcode != HLO_SORT || !instruction->parent->module->sizes);
    return given->mark || given->placement || given->needed.count || given->is_counted ||
           given->live_terms.count;
}

bool remove_marks(pass_context *pass)
{
    FOR_EACH (computation, &pass->module->computations)
        HLO_FOR_EACH_INSTRUCTION (instruction, *computation)
            if (has_foreign_marks(instruction)) {
                hlo_attributes *own = editable_attributes(instruction);
                own->mark = HLO_UNMARKED;
                own->placement = 0;
                own->is_counted = false;
                own->trip_count = 0;
                own->needed = own->live_terms = HLO_NO_LIST;
                pass->changed = true;
            }
    return true;
}
