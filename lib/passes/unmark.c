/* A mark is a promise by one pass to a later one. The input may have some, if it is a dump, but
 * nothing has checked them and the passes in between would not keep them true. */
#include "passes/passes.h"
#include "passes/support.h"

bool remove_marks(pass_context *pass)
{
    FOR_EACH (computation, &pass->module->computations)
        HLO_FOR_EACH_INSTRUCTION (instruction, *computation)
            if (instruction->attributes->mark || instruction->attributes->placement ||
                instruction->attributes->needed.count || instruction->attributes->is_counted ||
                instruction->attributes->live_terms.count) {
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
