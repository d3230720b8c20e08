/* How a team of loader warps fills a panel: see kernel/matrix/loaders.h. What lies outside the
 * operand becomes zeros. */
#pragma once

#include "llvm/kernels/matrix/panel.h"

/* Starts cp.async. */
void loaders_copy(element_emitter *emitter, const panel_job *job);

/* Starts the loads of the thread's share, whose words the second stores in the panel. */
ir_value *loaders_fetch(element_emitter *emitter, const panel_job *job);
void loaders_store(element_emitter *emitter, const panel_job *job, const ir_value *fetched);
