/* hlo2ptx-run --tune. */
#pragma once

#include "tools/command.h"

/* With --output-dir, --output, --predict or --check, a run of the tuned program follows. */
static inline bool only_tunes(const command_line *line)
{
    return line->tune && !line->output_folder && !line->output && !line->predict && !line->check;
}

bool check_tuning_options(const command_line *line, diagnostic *error);

/* Prints what it finds, and has the options use the file from then on. */
bool tune_module(arena *memory, const command_line *line, const source_file *source,
                 compile_options *options, diagnostic *error);
