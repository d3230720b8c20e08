/* A tuning file's say in a compilation. An entry can only pick among the configurations that its
 * kernel's kind offers, so no file can make a program wrong. */
#pragma once

#include "base/observer.h"
#include "compiler/tuning_file.h"
#include "kernel/config.h"

typedef struct tuned_choices tuned_choices;

/* Where the file has several machines for an architecture, measured times come before predicted
 * ones, then those of `device` if that is not NULL, and then the earlier in the file. */
tuned_choices *tuned_choices_create(arena *memory, const tuning_file *file, const char *device,
                                    const observer *listener);

/* Like `base`, which may be NULL, with the file's choices. */
const config_preference *tuned_preference(tuned_choices *self, const config_preference *base);

/* After all plans are made: warns of the entries for an architecture that no kernel asked for. */
void warn_of_unused_tuning(const tuned_choices *self, const gpu_target *const *targets, int count);
