/* The link between a kernel's PTX, which the simulator executes, and its machine code, which sets
 * its time.
 *
 * A probe is a PTX instruction whose executions are traced: an access, a synchronisation, or one
 * instruction that witnesses a stretch of arithmetic. Its anchors are the machine instructions
 * that carry it out, known by their line and opcode. There are several where ptxas has unrolled a
 * loop or copied a block, and none where it has removed the instruction. */
#pragma once

#include "sim/driver.h"
#include "sim/predict/sass.h"

typedef enum {
    PROBE_ACCESS,
    PROBE_SIGNAL,  /* it keeps its order with others of this kind, and is never left out */
    PROBE_PRODUCT, /* a witness whose arithmetic is skipped */
    PROBE_GROUP,   /* a witness of wgmma or of tensor memory, which is always traced */
    PROBE_FLOAT,   /* a witness */
    PROBE_INTEGER, /* a poorer one, since ptxas folds and moves these freely */
} probe_kind;

typedef struct probe {
    const instruction *at;
    compute_function *compute; /* what it did before it was traced */
    execute_function *execute;
    const char *opcodes; /* that its anchors may have */
    probe_kind kind;
    LIST(int) anchors;
    /* Each execution has an anchor of its own. Not so where ptxas has merged neighbouring loads. */
    bool leads;
    bool bypasses_l1;
    bool counts_lanes; /* it adds 1 in shared memory, for all the lanes at a word at once */
    bool wraps;        /* it is atom.inc or atom.dec */
    bool returns;      /* it is an atomic whose result is used */
    int stand_in;      /* an instruction outside all blocks, for a signal that has no anchor */
} probe;

typedef struct machine_code {
    sass_code sass;
    LIST(probe) probes;     /* the first is unused */
    uint32_t spilled_bytes; /* of a thread's stores */
    bool counts_blocks;     /* it uses the results of atomics, so its blocks depend on each other */
    bool polls_others;      /* it spins on a word that the thread has not just updated itself */
    name_table predictions; /* of its launches so far: see predict.c */
} machine_code;

/* Gives each kernel of a module its machine code and its count of registers, and has its probes
 * traced. `text` is what the module was loaded from. */
CUresult probes_install(module *m, const char *text);
