#include "kernel/config.h"

#include <string.h>

/* name=AxBxC, with as many of the numbers as are not zero. */
static void print_field(text *line, const char *name, int a, int b, int c)
{
    if (a)
        text_format(line, " %s=%d", name, a);
    if (b)
        text_format(line, "x%d", b);
    if (c)
        text_format(line, "x%d", c);
}

const char *config_line(arena *memory, kernel_kind kind, const kernel_config *config)
{
    static const char *const units[] = {
        [UNIT_FMA] = "fma", [UNIT_MMA] = "mma", [UNIT_WGMMA] = "wgmma", [UNIT_TCGEN05] = "tcgen05"};
    text line = {.memory = memory};
    text_append(&line, kind_name(kind));
    if (config->unit != UNIT_NONE)
        text_format(&line, " unit=%s", units[config->unit]);
    print_field(&line, "tile", config->rows, config->columns, config->depth);
    print_field(&line, "warps", config->warps_down, config->warps_across, 0);
    if (config->specialised)
        text_append(&line, " load=tma");
    print_field(&line, "groups", config->groups, 0, 0);
    print_field(&line, "features", config->features, 0, 0);
    print_field(&line, "stages", config->stages, 0, 0);
    print_field(&line, "lookahead", config->lookahead, 0, 0);
    if (config->raw_rows)
        text_append(&line, " rows=raw");
    if (config->shared_taps)
        text_append(&line, " taps=shared");
    if (config->raw_columns)
        text_append(&line, " columns=raw");
    if (config->kept_columns)
        text_append(&line, " columns=kept");
    if (config->resident_vectors)
        text_append(&line, " vectors=resident");
    if (config->kept_lines)
        text_append(&line, " lines=kept");
    print_field(&line, "planes", config->planes, 0, 0);
    print_field(&line, "epilogue-warps", config->epilogue_warps, 0, 0);
    print_field(&line, "prologue-warps", config->prologue_warps, 0, 0);
    print_field(&line, "copy-warps", config->copy_warps, 0, 0);
    print_field(&line, "ping-pong", config->ping_pong, 0, 0);
    print_field(&line, "cluster", config->cluster > 1 ? config->cluster : 0, 0, 0);
    print_field(&line, "split-k", config->splits > 1 ? config->splits : 0, 0, 0);
    print_field(&line, "dsmem", config->cluster_splits, 0, 0);
    print_field(&line, "threads", config->threads, 0, 0);
    print_field(&line, "team", config->team, 0, 0);
    print_field(&line, "stride", config->stride, 0, 0);
    print_field(&line, "vector", config->vector, 0, 0);
    print_field(&line, "unroll", config->unroll, 0, 0);
    return text_string(&line);
}

void offer_config(config_list *list, kernel_config config)
{
    FOR_EACH (known, &list->configs)
        if (memcmp(known, &config, sizeof config) == 0)
            return;
    PUSH(list->memory, &list->configs, config);
}
