/* The tuning file: for each machine, the configuration that was fastest for each kernel.
 *
 * Users commit these files, so every later release must read every version there has been, and a
 * version's keys and members never change their meaning. A member may be added without a new
 * version if a reader can ignore it. docs/tuning.md is the specification. */
#pragma once

#include "base/vector.h"
#include "hlo/module.h"

enum { TUNING_VERSION = 1 };

typedef struct {
    const char *architecture; /* that the code was compiled for */
    const char *device;       /* the GPU's name */
    bool is_predicted;        /* and not measured */
} tuning_machine;

typedef struct {
    const char *line; /* of a configuration */
    double seconds;   /* infinite if it failed, or gave other results than the default */
} tuning_trial;

/* Only the first two are needed to compile. The rest are for readers, and for resuming. */
typedef struct {
    const char *key;
    const char *chosen;   /* a configuration's line */
    const char *summary;  /* of the fusion */
    const char *compiler; /* the version whose code was timed */
    bool is_checked;      /* every trial's results were compared, and not only the choice's */
    VECTOR(tuning_trial) trials;
    location where;
} tuning_entry;

typedef struct {
    tuning_machine machine;
    VECTOR(tuning_entry) entries;
    location where;
} tuning_section;

typedef struct {
    const source_file *source;
    VECTOR(tuning_section) sections;
} tuning_file;

/* The 64-bit FNV-1a hash of a fused computation's canonical text, in hexadecimal. */
const char *tuning_key(arena *memory, const hlo_computation *fusion);

/* Each gives NULL on error. To the second, a file that is missing or empty has no sections. */
const tuning_file *tuning_parse(arena *memory, const source_file *source, diagnostic *error);
const tuning_file *tuning_open(arena *memory, const char *path, diagnostic *error);

/* NULL if there is none. */
const tuning_entry *tuning_find(const tuning_file *file, const tuning_machine *machine,
                                const char *key);

/* Adds an entry to a file, or replaces the one of its key, and keeps all else. With no entry, it
 * only adds the machine. The file is whole at every moment, and processes may share it. */
bool tuning_record(const char *path, const tuning_machine *machine, const tuning_entry *entry,
                   diagnostic *error);
