/* A kernel's machine code, as much of it as bears on time: the unit that takes each instruction,
 * the schedule that ptxas wrote into it, and the flow of control. */
#pragma once

#include "sim/pool.h"

typedef enum {
    /* Pipes that each scheduler has. */
    UNIT_INTEGER, /* also comparisons, selections and moves */
    UNIT_MULTIPLY,
    UNIT_F32, /* also pairs of halves */
    UNIT_F32_PAIR,
    UNIT_F64,
    UNIT_SPECIAL, /* transcendentals, most conversions, counts of bits */
    UNIT_UNIFORM,
    UNIT_MMA,
    UNIT_F64_MMA,
    UNIT_WGMMA,
    /* tcgen05 */
    UNIT_TENSOR_CORE,   /* a product or a copy, which takes all four tensor cores of each block */
    UNIT_TENSOR_COMMIT, /* arrives when those before it have ended */
    UNIT_TENSOR_MEMORY, /* a load or a store */
    /* The way to shared memory and the caches. */
    UNIT_SHUFFLE,
    UNIT_LOCAL,
    UNIT_ACCESS,
    UNIT_COPY,      /* cp.async */
    UNIT_BULK_COPY, /* TMA */
    /* No pipe of their own. */
    UNIT_CONSTANT, /* also special registers */
    UNIT_COMMIT,   /* closes a group of copies */
    UNIT_WAIT,     /* until at most `size` are outstanding on the scoreboard `counted` */
    UNIT_BARRIER,
    UNIT_MBARRIER,
    UNIT_COPY_MBARRIER, /* arrives when the warp's copies have ended */
    UNIT_CLUSTER_BARRIER,
    UNIT_BLOCK_FENCE,
    UNIT_DEVICE_FENCE,
    UNIT_DEPENDENCY, /* griddepcontrol.wait */
    UNIT_CONTROL,
} sass_unit;

/* An instruction of no fixed latency counts on a scoreboard until it ends. The seventh is wgmma's.
 */
enum { WGMMA_SCOREBOARD = 6, SCOREBOARDS = 7, NO_SCOREBOARD = 7 };

typedef struct {
    const char *opcode; /* with its modifiers */
    uint32_t line;      /* of PTX */
    uint32_t probe;     /* that it carries out, or 0: see probes.h */
    int block;
    /* Of a matrix instruction, its work in units of 16 x 8 results and 32 bytes of depth, times
     * MMA_UNIT. Of an access to local or tensor memory, its words. */
    uint16_t size;
    uint8_t unit;
    uint8_t stall;          /* cycles before the warp's next instruction */
    uint8_t writes, reads;  /* scoreboards, held until the result comes and the operands are read */
    uint8_t waits, counted; /* a mask of scoreboards; and one for UNIT_WAIT */
    bool is_guarded;
    bool has_shared_left; /* a wgmma whose left operand is in shared memory */
} sass_instruction;

enum { MMA_UNIT = 8 };

typedef struct {
    int to;
    bool goes_back; /* it closes a loop */
} sass_edge;

typedef struct {
    int first, end; /* instructions */
    LIST(sass_edge) edges;
    int helper; /* the first block of a routine of ptxas's own that it ends by calling, or 0 */
    bool exits, returns;
} sass_block;

typedef struct {
    LIST(sass_instruction) instructions;
    LIST(sass_block) blocks;
} sass_code;

/* Reads a kernel's section of nvdisasm's listing. False if there is none. */
bool sass_read(sass_code *code, pool *memory, const char *listing, const char *kernel);
/* Whether an opcode is one of a list of names, or a variant of one: "LDG LD" has "LDG.E.128". */
bool sass_is_one_of(const char *opcode, const char *names);
sass_unit sass_unit_of(const char *opcode);
