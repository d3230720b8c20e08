#include "kernel/kind.h"

static const struct {
    const char *name;
    scope_level narrowest;
    unsigned traits;
} kinds[] = {
#define X(id, name, printed, narrowest, traits) [KERNEL_##id] = {#name, narrowest, traits},
    KERNEL_KINDS(X)
#undef X
};

const char *kind_name(kernel_kind kind)
{
    return kinds[kind].name;
}

bool kind_is(kernel_kind kind, kind_trait trait)
{
    return kinds[kind].traits & trait;
}

bool kind_runs_in(kernel_kind kind, scope_level level)
{
    return level <= kinds[kind].narrowest;
}
