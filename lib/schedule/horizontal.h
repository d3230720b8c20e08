/* Horizontal fusion: independent kernels share a launch, each with its own range of blocks.
 *
 * It comes after the other fusion passes and works on the plan, since updates in place order
 * launches that the graph leaves free. Copies become kernels on the way, so that they can join. */
#pragma once

#include "schedule/plan.h"

/* A kernel's parameters are at most 32,764 bytes, and a table of pointers is one of them. */
enum { MAX_TABLE_POINTERS = 4000 };

/* Rewrites a module's plan, and packs its workspace again. */
bool fuse_horizontally(hlo_module *module, plan *program, diagnostic *error);

/* A kernel that is only ever a member is no longer one of the program's. */
void drop_members(arena *scratch, plan *program);
