#include "kernel/lines/match.h"

/* One block has a whole panel, and reads its own results back. So what comes before and after is
 * left to kernels that have the whole device. */
void match_lu(kind_search *search)
{
    hlo_instruction *hero = find_hero(search, HLO_ELIMINATE);
    if (!hero)
        return;
    const bool is_alone =
        search->computation->root == hero && hlo_operand(hero, 0)->opcode == HLO_PARAMETER;
    match_lines(search, KERNEL_LU, hero,
                (hero_needs){is_alone ? NULL : "an elimination shares no kernel", 0, 1});
}
