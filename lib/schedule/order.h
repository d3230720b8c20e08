/* The order in which a computation's instructions run. */
#pragma once

#include "hlo/module.h"

/* For an instruction, the arrays whose memory it would like to write into. */
typedef hlo_instructions overwritten_function(void *context, const hlo_instruction *instruction);

/* An order for low peak memory. What frees more than it takes goes at once, and the rest depth
 * first, so that a value is used soon after it is made. But an instruction that would overwrite an
 * array waits for that array's other readers where it can, since going first would cost a copy. */
hlo_instructions schedule_computation(arena *memory, const hlo_computation *computation,
                                      overwritten_function *overwritten, void *context);
