/* A PTX module, decoded once into the form that warps execute. */
#pragma once

#include "sim/api.h"
#include "sim/pool.h"

enum { WARP_SIZE = 32 };

/* A register is a plane of one word for each lane. A 64-bit register is two planes, low first.
 * A predicate is 0 or 1, and the bits above a narrower value mean nothing. */
typedef uint32_t word;
typedef uint32_t lanes; /* a set of lanes, one bit each */
#define ALL_LANES UINT32_MAX

typedef enum { KIND_BITS, KIND_UNSIGNED, KIND_SIGNED, KIND_FLOAT } type_kind;

/* id, spelling, kind, bits, the type of each half of a pair or else the type itself */
#define PTX_TYPES(X)                     \
    X(NONE, "", BITS, 0, NONE)           \
    X(PRED, "pred", BITS, 1, PRED)       \
    X(B8, "b8", BITS, 8, B8)             \
    X(B16, "b16", BITS, 16, B16)         \
    X(B32, "b32", BITS, 32, B32)         \
    X(B64, "b64", BITS, 64, B64)         \
    X(B1, "b1", UNSIGNED, 1, B1)         \
    X(U2, "u2", UNSIGNED, 2, U2)         \
    X(U4, "u4", UNSIGNED, 4, U4)         \
    X(U8, "u8", UNSIGNED, 8, U8)         \
    X(U16, "u16", UNSIGNED, 16, U16)     \
    X(U32, "u32", UNSIGNED, 32, U32)     \
    X(U64, "u64", UNSIGNED, 64, U64)     \
    X(S2, "s2", SIGNED, 2, S2)           \
    X(S4, "s4", SIGNED, 4, S4)           \
    X(S8, "s8", SIGNED, 8, S8)           \
    X(S16, "s16", SIGNED, 16, S16)       \
    X(S32, "s32", SIGNED, 32, S32)       \
    X(S64, "s64", SIGNED, 64, S64)       \
    X(E2M1, "e2m1", FLOAT, 4, E2M1)      \
    X(UE8M0, "ue8m0", FLOAT, 8, UE8M0)   \
    X(UE4M3, "ue4m3", FLOAT, 8, UE4M3)   \
    X(E4M3, "e4m3", FLOAT, 8, E4M3)      \
    X(E5M2, "e5m2", FLOAT, 8, E5M2)      \
    X(F16, "f16", FLOAT, 16, F16)        \
    X(BF16, "bf16", FLOAT, 16, BF16)     \
    X(TF32, "tf32", FLOAT, 32, TF32)     \
    X(F32, "f32", FLOAT, 32, F32)        \
    X(F64, "f64", FLOAT, 64, F64)        \
    X(U16X2, "u16x2", UNSIGNED, 32, U16) \
    X(S16X2, "s16x2", SIGNED, 32, S16)   \
    X(E4M3X2, "e4m3x2", FLOAT, 16, E4M3) \
    X(E5M2X2, "e5m2x2", FLOAT, 16, E5M2) \
    X(F16X2, "f16x2", FLOAT, 32, F16)    \
    X(F32X2, "f32x2", FLOAT, 64, F32)    \
    X(BF16X2, "bf16x2", FLOAT, 32, BF16)

#define X(id, ...) TYPE_##id,
typedef enum { PTX_TYPES(X) TYPE_COUNT } ptx_type;
#undef X

extern const struct type_traits {
    const char *name;
    uint8_t kind, bits, element;
} ptx_types[TYPE_COUNT];

typedef enum {
    SPACE_GENERIC,
    SPACE_SHARED,
    SPACE_LOCAL,
    SPACE_PARAM,
    SPACE_CONST,
    SPACE_CODE,
    SPACE_GLOBAL,
} state_space;

/* Generic addresses are cut into windows: one for each space above, in order, and then one for
 * each allocation. So no stray access lands in a neighbour. */
enum { WINDOW_BITS = 38 };

static inline uint64_t window_base(state_space space)
{
    return space == SPACE_GLOBAL ? 0 : (uint64_t)space << WINDOW_BITS;
}

/* Shared memory starts above the kilobyte that the system keeps. From bit RANK_SHIFT up, a shared
 * address holds 0 for the block's own memory, or RANKED plus a rank in the cluster. */
enum { SHARED_BASE = 1024, RANK_SHIFT = 24, RANKED = 64 };

/* The same place in the block of some rank. */
static inline uint64_t shared_address_in(uint64_t address, uint64_t rank)
{
    return (address & ~(0xffull << RANK_SHIFT)) | (RANKED + rank) << RANK_SHIFT;
}

typedef enum { ROUND_NEAREST, ROUND_ZERO, ROUND_DOWN, ROUND_UP, ROUND_AWAY } rounding;

enum {
    FLAG_FTZ = 1 << 0,
    FLAG_SAT = 1 << 1,
    FLAG_SATFINITE = 1 << 2,
    FLAG_RELU = 1 << 3,
    FLAG_INTEGRAL = 1 << 4, /* .rni and its like */
    FLAG_NAN = 1 << 5,
    FLAG_XORSIGN = 1 << 6,
    FLAG_CARRY_OUT = 1 << 7,
    FLAG_READ_ONLY = 1 << 8, /* .nc */
    FLAG_STRONG = 1 << 9,    /* volatile, relaxed or stronger */
    FLAG_ACQUIRE = 1 << 10,
    FLAG_RELEASE = 1 << 11,
    FLAG_NEAR = 1 << 12, /* the scope is the block or its cluster */
    FLAG_TRANSPOSE = 1 << 13,
    FLAG_MULTICAST = 1 << 14,
    FLAG_IN_FLIGHT = 1 << 15, /* of an access: it begins an asynchronous write */
    FLAG_LOOPS = 1 << 16,     /* a branch that ends a trip of a loop */
    FLAG_PACKED = 1 << 17,
    FLAG_PAIRED = 1 << 18, /* .cta_group::2 */
    FLAG_IM2COL = 1 << 17,
};

typedef struct {
    uint32_t offset;      /* in words, from the start of the frame's registers or the constants */
    int32_t displacement; /* of an address */
    uint8_t planes;       /* 0 for an operand that was left out, which reads as zero */
    bool constant;
    bool written;
    bool negated;  /* !p */
    bool in_frame; /* the value is an offset from the frame's local memory */
} operand;

typedef struct instruction instruction;
typedef struct warp warp;

/* Computes all 32 lanes of `d`, which may be one of the sources. Idle lanes hold any bits. */
typedef void compute_function(word *d, const word *a, const word *b, const word *c, const word *e,
                              const instruction *self);
typedef void execute_function(warp *w, const instruction *self, lanes active);

/* An instruction that computes has at least this many operands, some of them left out. */
enum { COMPUTE_OPERANDS = 5 };

struct instruction {
    compute_function *compute; /* if not NULL, it is all that the instruction does */
    execute_function *execute;
    operand *operands; /* with vectors flattened */
    operand guard;
    uint32_t rank;           /* divergent lanes run lowest rank first, and so meet again */
    uint32_t line, position; /* of its opcode in the text */
    uint32_t probe;          /* during a prediction: see predict/probes.h */
    uint32_t flags;
    uint16_t operand_count;
    uint8_t types[4];
    uint8_t space, rounding, vector;
    uint8_t variant; /* which alternative the opcode took in its form's `#` group */
    uint32_t detail; /* for the form's own use */
    int target_count;
    union {
        compute_function *inner; /* what a wrapper in `compute` or `execute` calls */
        const instruction **targets;
        const struct call_site *call;
    };
};

typedef struct {
    uint32_t offset, size;
} extent;

typedef LIST(extent) extent_list;

struct call_site {
    extent_list arguments, results;
};

typedef struct function {
    const instruction *code;
    uint32_t length;
    uint32_t planes;      /* of registers */
    uint32_t frame_bytes; /* of local memory, where a device function's parameters lie too */
    extent_list parameters, results;
} function;

/* An entry point, with its own copy of each function that it reaches. */
typedef struct kernel {
    const char *name;
    struct module *module;
    const function *entry;
    const function **functions; /* by index in the module; NULL if not reached */
    uint32_t parameter_bytes;
    uint32_t stack_bytes;
    extent_list shared_variables;
    uint32_t static_shared_bytes, dynamic_shared_base;
    uint32_t shared_granule; /* the narrowest access that it can make to shared memory */
    uint32_t required_block[3], required_cluster[3], max_threads, max_registers, min_blocks;
    LIST(uint32_t) shared_addresses; /* the constants that are addresses of shared variables */
    int tensor_group;                /* the .cta_group of its tcgen05 instructions, or 0 */
    bool has_tensor_fences;
    bool needs_cluster;
    bool swaps; /* it has a compare-and-swap, whose loop may start from a plain load */
    /* Only during a prediction. */
    struct machine_code *machine_code;
    uint32_t registers;
    /* Set through the driver. */
    int dynamic_shared_limit;
    bool large_clusters;
} kernel;

typedef struct {
    const char *name;
    uint64_t address, size;
} device_variable;

typedef struct module {
    pool memory;
    struct module *next;
    int device;
    int function_count;
    LIST(kernel *) kernels;
    LIST(device_variable) variables;
    LIST(word) constants;   /* the planes of immediate operands */
    uint64_t constant_bank; /* the allocation behind the .const space, or 0 */
    uint32_t constant_bytes;
    bool is_target_specific;   /* it is for sm_90a, say */
    bool has_dependent_launch; /* some kernel has a griddepcontrol */
} module;

/* Decodes PTX for the simulated device. On failure, `log` says where and why. */
CUresult module_load(module **loaded, const char *text, char *log, size_t log_size);
void module_unload(module *loaded);
