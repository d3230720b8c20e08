#include "target/scope.h"

kernel_scope scope_of(const device_model *target, scope_level level)
{
    kernel_scope scope = {.level = level,
                          .target = target,
                          .features = target->features,
                          .multiprocessors = target->machine->multiprocessors,
                          .shared_bytes = target->block_shared_bytes};

    /* Clusters, tensor maps and the roles of warps belong to a whole launch. */
    if (level != SCOPE_LAUNCH)
        scope.features &= SM_80_FEATURES;
    if (level == SCOPE_GRID) {
        scope.shared_bytes /= 2; /* the rest may keep weights */
    } else if (level != SCOPE_LAUNCH) {
        scope.multiprocessors = 1;
        scope.shared_bytes = BLOCK_SCOPE_SHARED_BYTES;
    }
    return scope;
}
