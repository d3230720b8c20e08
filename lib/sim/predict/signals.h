/* Blocks that wait for each other through words of device memory, in any pattern.
 *
 * No few blocks can stand for the rest of such a launch, so all are traced and replayed. Each
 * atomic or strong store is an update of its word. A poll waits for as many updates as its word had
 * had when it last read it, whichever blocks make those in the replay. So does an atomic whose
 * result is used. The run that was traced shows that all these waits can end. */
#pragma once

#include "sim/access.h"
#include "sim/predict/sample.h"

/* Counts a strong access to a word, and fills in the event that stands for it. `is_used` says
 * whether an atomic's result is. */
void signal_trace(sampling *s, const warp *w, uint64_t address, access_kind kind, bool is_used,
                  event *e);
