/* Opcodes, each stated once. Passes ask for a trait, and keep no lists of opcodes of their own.
 *
 * All are XLA's but run-size, and those of hlo/lines.h. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
    HLO_ELEMENTWISE = 1 << 0, /* bitcast-convert is so only between types of one width */
    HLO_COMMUTES = 1 << 1,
    HLO_COSTLY = 1 << 2, /* many machine instructions for each element */
    HLO_MOVES = 1 << 3,  /* each result element is an operand's element, unchanged */
    HLO_SIDE_EFFECT = 1 << 4,
    HLO_COLLECTIVE = 1 << 5,
    HLO_NEEDS_HOST = 1 << 6,
    HLO_ROUNDS = 1 << 7,   /* on floats, the exact result need not be a value of its type */
    HLO_ON_LINES = 1 << 8, /* see hlo/lines.h */
    HLO_STARTS = 1 << 9,   /* an operation that is done later: see hlo/collective.h */
    HLO_FINISHES = 1 << 10,
    HLO_SHORTHAND = 1 << 11, /* only in text: see parse/shorthands/shorthands.h */
};

enum { HLO_VARIADIC = -1 };

/* clang-format off */
#define HLO_OPCODES(X) /* id, spelling, operand count, traits; in order of spelling */ \
    X(ABS,                      "abs",                      1,            HLO_ELEMENTWISE) \
    X(ACCUMULATE,               "accumulate",               HLO_VARIADIC, HLO_ON_LINES | HLO_ROUNDS) \
    X(ACOS,                     "acos",                     1,            HLO_ELEMENTWISE | HLO_COSTLY | HLO_ROUNDS) \
    X(ACOSH,                    "acosh",                    1,            HLO_ELEMENTWISE | HLO_COSTLY | HLO_ROUNDS) \
    X(ADD,                      "add",                      2,            HLO_ELEMENTWISE | HLO_COMMUTES | HLO_ROUNDS) \
    X(ADD_DEPENDENCY,           "add-dependency",           2,            0) \
    X(AFTER_ALL,                "after-all",                HLO_VARIADIC, 0) \
    X(ALL_GATHER,               "all-gather",               HLO_VARIADIC, HLO_COLLECTIVE) \
    X(ALL_GATHER_DONE,          "all-gather-done",          1,            HLO_COLLECTIVE | HLO_FINISHES) \
    X(ALL_GATHER_START,         "all-gather-start",         HLO_VARIADIC, HLO_COLLECTIVE | HLO_STARTS) \
    X(ALL_REDUCE,               "all-reduce",               HLO_VARIADIC, HLO_COLLECTIVE) \
    X(ALL_REDUCE_DONE,          "all-reduce-done",          1,            HLO_COLLECTIVE | HLO_FINISHES) \
    X(ALL_REDUCE_START,         "all-reduce-start",         HLO_VARIADIC, HLO_COLLECTIVE | HLO_STARTS) \
    X(ALL_TO_ALL,               "all-to-all",               HLO_VARIADIC, HLO_COLLECTIVE) \
    X(ALL_TO_ALL_DONE,          "all-to-all-done",          1,            HLO_COLLECTIVE | HLO_FINISHES) \
    X(ALL_TO_ALL_START,         "all-to-all-start",         HLO_VARIADIC, HLO_COLLECTIVE | HLO_STARTS) \
    X(AND,                      "and",                      2,            HLO_ELEMENTWISE | HLO_COMMUTES) \
    X(ARGSORT,                  "argsort",                  HLO_VARIADIC, HLO_ON_LINES) \
    X(ASIN,                     "asin",                     1,            HLO_ELEMENTWISE | HLO_COSTLY | HLO_ROUNDS) \
    X(ASINH,                    "asinh",                    1,            HLO_ELEMENTWISE | HLO_COSTLY | HLO_ROUNDS) \
    X(ASYNC_DONE,               "async-done",               1,            HLO_COLLECTIVE | HLO_FINISHES) \
    X(ASYNC_START,              "async-start",              HLO_VARIADIC, HLO_COLLECTIVE | HLO_STARTS) \
    X(ASYNC_UPDATE,             "async-update",             1,            HLO_COLLECTIVE | HLO_FINISHES) \
    X(ATAN2,                    "atan2",                    2,            HLO_ELEMENTWISE | HLO_COSTLY | HLO_ROUNDS) \
    X(ATANH,                    "atanh",                    1,            HLO_ELEMENTWISE | HLO_COSTLY | HLO_ROUNDS) \
    X(BATCH_NORM_GRAD,          "batch-norm-grad",          5,            0) \
    X(BATCH_NORM_INFERENCE,     "batch-norm-inference",     5,            0) \
    X(BATCH_NORM_TRAINING,      "batch-norm-training",      3,            0) \
    X(BITCAST,                  "bitcast",                  1,            HLO_MOVES) \
    X(BITCAST_CONVERT,          "bitcast-convert",          1,            HLO_ELEMENTWISE) \
    X(BROADCAST,                "broadcast",                1,            HLO_MOVES) \
    X(CALL,                     "call",                     HLO_VARIADIC, 0) \
    X(CBRT,                     "cbrt",                     1,            HLO_ELEMENTWISE | HLO_COSTLY | HLO_ROUNDS) \
    X(CEIL,                     "ceil",                     1,            HLO_ELEMENTWISE) \
    X(CHOLESKY,                 "cholesky",                 1,            0) \
    X(CLAMP,                    "clamp",                    3,            HLO_ELEMENTWISE) \
    X(COLLECTIVE_BROADCAST,     "collective-broadcast",     HLO_VARIADIC, HLO_COLLECTIVE) \
    X(COLLECTIVE_BROADCAST_DONE, "collective-broadcast-done", 1,            HLO_COLLECTIVE | HLO_FINISHES) \
    X(COLLECTIVE_BROADCAST_START, "collective-broadcast-start", HLO_VARIADIC, HLO_COLLECTIVE | HLO_STARTS) \
    X(COLLECTIVE_PERMUTE,       "collective-permute",       HLO_VARIADIC, HLO_COLLECTIVE) \
    X(COLLECTIVE_PERMUTE_DONE,  "collective-permute-done",  1,            HLO_COLLECTIVE | HLO_FINISHES) \
    X(COLLECTIVE_PERMUTE_START, "collective-permute-start", HLO_VARIADIC, HLO_COLLECTIVE | HLO_STARTS) \
    X(COLLECTIVE_REDUCE,        "collective-reduce",        HLO_VARIADIC, HLO_SHORTHAND) \
    X(COMPARE,                  "compare",                  2,            HLO_ELEMENTWISE) \
    X(COMPLEX,                  "complex",                  2,            HLO_ELEMENTWISE) \
    X(CONCATENATE,              "concatenate",              HLO_VARIADIC, HLO_MOVES) \
    X(CONDITIONAL,              "conditional",              HLO_VARIADIC, 0) \
    X(CONSTANT,                 "constant",                 0,            0) \
    X(CONVERT,                  "convert",                  1,            HLO_ELEMENTWISE) \
    X(CONVOLUTION,              "convolution",              2,            HLO_ROUNDS) \
    X(COPY,                     "copy",                     1,            HLO_ELEMENTWISE) \
    X(COPY_DONE,                "copy-done",                1,            HLO_SHORTHAND) \
    X(COPY_START,               "copy-start",               1,            HLO_SHORTHAND) \
    X(COSH,                     "cosh",                     1,            HLO_ELEMENTWISE | HLO_COSTLY | HLO_ROUNDS) \
    X(COSINE,                   "cosine",                   1,            HLO_ELEMENTWISE | HLO_COSTLY | HLO_ROUNDS) \
    X(COUNT_DIGITS,             "count-digits",             1,            HLO_ON_LINES) \
    X(COUNT_LEADING_ZEROS,      "count-leading-zeros",      1,            HLO_ELEMENTWISE) \
    X(CUSTOM_CALL,              "custom-call",              HLO_VARIADIC, 0) \
    X(DFT,                      "dft",                      2,            HLO_ON_LINES | HLO_ROUNDS) \
    X(DIVIDE,                   "divide",                   2,            HLO_ELEMENTWISE | HLO_COSTLY | HLO_ROUNDS) \
    X(DOMAIN,                   "domain",                   1,            0) \
    X(DOT,                      "dot",                      2,            HLO_ROUNDS) \
    X(DOT_GENERAL,              "dot-general",              HLO_VARIADIC, HLO_SHORTHAND) \
    X(DYNAMIC_RESHAPE,          "dynamic-reshape",          HLO_VARIADIC, HLO_SHORTHAND) \
    X(DYNAMIC_SLICE,            "dynamic-slice",            HLO_VARIADIC, HLO_MOVES) \
    X(DYNAMIC_UPDATE_SLICE,     "dynamic-update-slice",     HLO_VARIADIC, HLO_MOVES) \
    X(ELIMINATE,                "eliminate",                1,            HLO_ON_LINES) \
    X(ERF,                      "erf",                      1,            HLO_ELEMENTWISE | HLO_COSTLY | HLO_ROUNDS) \
    X(EXP2,                     "exp2",                     1,            HLO_ELEMENTWISE | HLO_COSTLY | HLO_ROUNDS) \
    X(EXPONENTIAL,              "exponential",              1,            HLO_ELEMENTWISE | HLO_COSTLY | HLO_ROUNDS) \
    X(EXPONENTIAL_MINUS_ONE,    "exponential-minus-one",    1,            HLO_ELEMENTWISE | HLO_COSTLY | HLO_ROUNDS) \
    X(FFT,                      "fft",                      1,            0) \
    X(FLOOR,                    "floor",                    1,            HLO_ELEMENTWISE) \
    X(FMA,                      "fma",                      3,            HLO_ELEMENTWISE | HLO_ROUNDS) \
    X(FUSION,                   "fusion",                   HLO_VARIADIC, 0) \
    X(GATHER,                   "gather",                   2,            HLO_MOVES) \
    X(GET_DIMENSION_SIZE,       "get-dimension-size",       1,            0) \
    X(GET_TUPLE_ELEMENT,        "get-tuple-element",        1,            0) \
    X(IMAG,                     "imag",                     1,            HLO_ELEMENTWISE) \
    X(INFEED,                   "infeed",                   HLO_VARIADIC, HLO_SIDE_EFFECT | HLO_NEEDS_HOST) \
    X(IOTA,                     "iota",                     0,            0) \
    X(IS_FINITE,                "is-finite",                1,            HLO_ELEMENTWISE) \
    X(LOG,                      "log",                      1,            HLO_ELEMENTWISE | HLO_COSTLY | HLO_ROUNDS) \
    X(LOG_PLUS_ONE,             "log-plus-one",             1,            HLO_ELEMENTWISE | HLO_COSTLY | HLO_ROUNDS) \
    X(LOG2,                     "log2",                     1,            HLO_ELEMENTWISE | HLO_COSTLY | HLO_ROUNDS) \
    X(LOGISTIC,                 "logistic",                 1,            HLO_ELEMENTWISE | HLO_COSTLY | HLO_ROUNDS) \
    X(MAP,                      "map",                      HLO_VARIADIC, 0) \
    X(MAXIMUM,                  "maximum",                  2,            HLO_ELEMENTWISE | HLO_COMMUTES) \
    X(MINIMUM,                  "minimum",                  2,            HLO_ELEMENTWISE | HLO_COMMUTES) \
    X(MULHI,                    "mulhi",                    2,            HLO_ELEMENTWISE | HLO_COMMUTES) \
    X(MULTIPLY,                 "multiply",                 2,            HLO_ELEMENTWISE | HLO_COMMUTES | HLO_ROUNDS) \
    X(NEGATE,                   "negate",                   1,            HLO_ELEMENTWISE) \
    X(NOT,                      "not",                      1,            HLO_ELEMENTWISE) \
    X(OPT_BARRIER,              "opt-barrier",              1,            0) \
    X(OR,                       "or",                       2,            HLO_ELEMENTWISE | HLO_COMMUTES) \
    X(OUTFEED,                  "outfeed",                  HLO_VARIADIC, HLO_SIDE_EFFECT | HLO_NEEDS_HOST) \
    X(PAD,                      "pad",                      2,            HLO_MOVES) \
    X(PARAMETER,                "parameter",                0,            0) \
    X(PARTITION,                "partition",                HLO_VARIADIC, HLO_ON_LINES) \
    X(PARTITION_ID,             "partition-id",             0,            0) \
    X(POPCNT,                   "popcnt",                   1,            HLO_ELEMENTWISE) \
    X(POWER,                    "power",                    2,            HLO_ELEMENTWISE | HLO_COSTLY | HLO_ROUNDS) \
    X(RAGGED_ALL_TO_ALL,        "ragged-all-to-all",        6,            HLO_SHORTHAND) \
    X(RAGGED_DOT,               "ragged-dot",               3,            0) \
    X(REAL,                     "real",                     1,            HLO_ELEMENTWISE) \
    X(RECV,                     "recv",                     HLO_VARIADIC, HLO_SIDE_EFFECT | HLO_NEEDS_HOST) \
    X(RECV_DONE,                "recv-done",                HLO_VARIADIC, HLO_SIDE_EFFECT | HLO_NEEDS_HOST) \
    X(REDUCE,                   "reduce",                   HLO_VARIADIC, HLO_ROUNDS) \
    X(REDUCE_PRECISION,         "reduce-precision",         1,            HLO_ELEMENTWISE) \
    X(REDUCE_SCATTER,           "reduce-scatter",           HLO_VARIADIC, HLO_COLLECTIVE) \
    X(REDUCE_SCATTER_DONE,      "reduce-scatter-done",      1,            HLO_COLLECTIVE | HLO_FINISHES) \
    X(REDUCE_SCATTER_START,     "reduce-scatter-start",     HLO_VARIADIC, HLO_COLLECTIVE | HLO_STARTS) \
    X(REDUCE_WINDOW,            "reduce-window",            HLO_VARIADIC, HLO_ROUNDS) \
    X(REMAINDER,                "remainder",                2,            HLO_ELEMENTWISE | HLO_COSTLY | HLO_ROUNDS) \
    X(REPLICA_ID,               "replica-id",               0,            0) \
    X(RESHAPE,                  "reshape",                  1,            HLO_MOVES) \
    X(REVERSE,                  "reverse",                  1,            HLO_MOVES) \
    X(RNG,                      "rng",                      HLO_VARIADIC, HLO_SIDE_EFFECT) \
    X(RNG_BIT_GENERATOR,        "rng-bit-generator",        1,            0) \
    X(RNG_GET_AND_UPDATE_STATE, "rng-get-and-update-state", 0,            HLO_SHORTHAND) \
    X(ROUND_NEAREST_AFZ,        "round-nearest-afz",        1,            HLO_ELEMENTWISE) \
    X(ROUND_NEAREST_EVEN,       "round-nearest-even",       1,            HLO_ELEMENTWISE) \
    X(RSQRT,                    "rsqrt",                    1,            HLO_ELEMENTWISE | HLO_COSTLY | HLO_ROUNDS) \
    X(RUN_SIZE,                 "run-size",                 0,            0) \
    X(SCALED_DOT,               "scaled-dot",               4,            HLO_SHORTHAND) \
    X(SCAN,                     "scan",                     HLO_VARIADIC, 0) \
    X(SCATTER,                  "scatter",                  HLO_VARIADIC, 0) \
    X(SELECT,                   "select",                   3,            HLO_ELEMENTWISE) \
    X(SELECT_AND_SCATTER,       "select-and-scatter",       3,            0) \
    X(SEND,                     "send",                     HLO_VARIADIC, HLO_SIDE_EFFECT | HLO_NEEDS_HOST) \
    X(SEND_DONE,                "send-done",                HLO_VARIADIC, HLO_SIDE_EFFECT | HLO_NEEDS_HOST) \
    X(SET_DIMENSION_SIZE,       "set-dimension-size",       2,            HLO_SHORTHAND) \
    X(SHIFT_LEFT,               "shift-left",               2,            HLO_ELEMENTWISE) \
    X(SHIFT_RIGHT_ARITHMETIC,   "shift-right-arithmetic",   2,            HLO_ELEMENTWISE) \
    X(SHIFT_RIGHT_LOGICAL,      "shift-right-logical",      2,            HLO_ELEMENTWISE) \
    X(SHUFFLE,                  "shuffle",                  1,            HLO_SHORTHAND) \
    X(SIGN,                     "sign",                     1,            HLO_ELEMENTWISE) \
    X(SINE,                     "sine",                     1,            HLO_ELEMENTWISE | HLO_COSTLY | HLO_ROUNDS) \
    X(SINH,                     "sinh",                     1,            HLO_ELEMENTWISE | HLO_COSTLY | HLO_ROUNDS) \
    X(SLICE,                    "slice",                    1,            HLO_MOVES) \
    X(SORT,                     "sort",                     HLO_VARIADIC, 0) \
    X(SQRT,                     "sqrt",                     1,            HLO_ELEMENTWISE | HLO_COSTLY | HLO_ROUNDS) \
    X(STOCHASTIC_CONVERT,       "stochastic-convert",       2,            HLO_ELEMENTWISE) \
    X(SUBTRACT,                 "subtract",                 2,            HLO_ELEMENTWISE | HLO_ROUNDS) \
    X(TAN,                      "tan",                      1,            HLO_ELEMENTWISE | HLO_COSTLY | HLO_ROUNDS) \
    X(TANH,                     "tanh",                     1,            HLO_ELEMENTWISE | HLO_COSTLY | HLO_ROUNDS) \
    X(TOPK,                     "topk",                     1,            0) \
    X(TRANSPOSE,                "transpose",                1,            HLO_MOVES) \
    X(TRIANGULAR_SOLVE,         "triangular-solve",         2,            0) \
    X(TUPLE,                    "tuple",                    HLO_VARIADIC, 0) \
    X(WHILE,                    "while",                    1,            0) \
    X(XOR,                      "xor",                      2,            HLO_ELEMENTWISE | HLO_COMMUTES)
/* clang-format on */

typedef enum {
#define X(id, ...) HLO_##id,
    HLO_OPCODES(X)
#undef X
        HLO_OPCODE_COUNT
} hlo_opcode;

typedef struct {
    const char *name;
    int operand_count;
    unsigned traits;
} hlo_opcode_facts;

extern const hlo_opcode_facts hlo_opcodes[HLO_OPCODE_COUNT];

bool hlo_opcode_from_name(const char *name, size_t length, hlo_opcode *opcode);

static inline const char *hlo_opcode_name(hlo_opcode opcode)
{
    return hlo_opcodes[opcode].name;
}
static inline bool hlo_opcode_is(hlo_opcode opcode, unsigned trait)
{
    return hlo_opcodes[opcode].traits & trait;
}
