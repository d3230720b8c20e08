/* Running out of memory as an ordinary error. An arena never gives NULL, so that no caller has to
 * check; a failed allocation jumps back to here instead. */
#pragma once

#include "base/diagnostic.h"

/* Returns what `work` does. If an arena runs out of memory on this thread meanwhile, the work is
 * abandoned, the arenas that it made are destroyed, `*ran_out` is set and this fails.
 *
 * So the work must not allocate while it holds a lock, while threads of its own are running, or in
 * a function that LLVM has called. */
bool catch_out_of_memory(bool (*work)(void *context), void *context, bool *ran_out,
                         diagnostic *error);

/* Has `release(resource)` called as the arena is destroyed, the latest first. */
void arena_on_destroy(arena *memory, void (*release)(void *resource), void *resource);

/* Has `child` destroyed with `parent`, and by nothing else. */
void arena_adopt(arena *parent, arena *child);

/* Jumps to the innermost catch of this thread. With none, it calls `base_out_of_memory`. */
_Noreturn void throw_out_of_memory(void);
