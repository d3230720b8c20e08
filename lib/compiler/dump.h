/* What the stages of one compilation show of themselves to an observer. */
#pragma once

#include "base/observer.h"
#include "compiler/pipeline.h"

/* Dumps are named LABEL.NUMBER.STAGE.SUFFIX, so that they list in order. */
typedef struct {
    arena *memory;
    const observer *listener;
    const char *label;
    int count;
} dumper;

/* `options`, with the dumps and the times of the passes sent to the observer. */
pipeline_options with_dumps(pipeline_options options, dumper *self);

bool dump_stage(dumper *self, const char *stage, const char *suffix, const char *contents,
                diagnostic *error);
