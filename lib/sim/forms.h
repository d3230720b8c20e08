/* The instruction set as tables of forms. Each family of instructions keeps its table beside the
 * code that executes it, and an opcode takes the first form that matches. */
#pragma once

#include "sim/reader.h"

typedef struct {
    /* The name, then a group for each modifier, in any order but for types. A group lists its
     * alternatives with `|`. It ends in `?` if it may be left out, and starts with `#` if the
     * position of the alternative is to be the instruction's `variant`. */
    const char *pattern;
    /* A letter for each operand, in capitals if it is written: t and u for the opcode's first
     * and second type, w for twice the first, p, h, i and l for 1, 16, 32 and 64 bits, a for any
     * register, m for an address, x for a tensor's, j for a label. `*` after a letter allows a
     * vector, `|` before it joins it to the last as in `d|p`, and all after `?` may be left out.
     * With NULL, `prepare` reads the operands. */
    const char *signature;
    compute_function *compute;
    compute_function *const *by_type; /* `compute`, by the first type */
    execute_function *execute;
    void (*prepare)(reader *r, instruction *self); /* checks and finishes the instruction */
    int since; /* the first target that has it, or one of those below */
} form;

/* Instructions of the "a" targets: of all, or of those of one family. */
enum { ANY_SPECIFIC = 1000, ONLY_SM_90A, ONLY_SM_100A, ONLY_SM_120A };

/* Each ends with an empty form. */
extern const form integer_forms[], bit_forms[], float_forms[], approximate_forms[], convert_forms[],
    compare_forms[], move_forms[], load_store_forms[], atomic_forms[], collective_forms[],
    control_forms[], barrier_forms[], matrix_forms[], copy_forms[], mbarrier_forms[], bulk_forms[],
    tensor_map_forms[], tensor_memory_forms[], tensor_core_forms[], warpgroup_forms[], wmma_forms[];

/* Finds the form of the opcode in hand, and fills in what the opcode says. */
const form *match_opcode(reader *r, instruction *self);
bool has_modifier(const reader *r, const char *modifier);
void expect_group(reader *r, int group, int size);

/* Takes a special register as the source of the move in hand, if one is next. */
bool read_special_register(reader *r, instruction *self);
/* Takes a function that the driver supplies as the target of the call in hand, if one is next. */
bool read_built_in_function(reader *r, instruction *self);
/* Notes that the kernel in hand may access `size` bytes of that space at a time. */
void note_access(reader *r, state_space space, uint32_t size);
/* Wraps a computation on f32 or f64 in the rounding, flushing, saturation, and narrow or paired
 * type that the opcode asks for. */
void prepare_float(reader *r, instruction *self);

/* Keeps in `detail` how many groups a wait may leave in flight. */
void prepare_wait(reader *r, instruction *self);

typedef struct {
    int m, n, k;
} matrix_shape;

/* The part of the opcode in hand that reads like `.m16n8k16`. */
matrix_shape read_matrix_shape(reader *r);

execute_function execute_return, execute_nothing;

/* Whether the next instruction in the text can follow this one. */
static inline bool falls_through(const instruction *self)
{
    return self->guard.planes || !(self->target_count || self->execute == execute_return);
}

#define INTEGERS "s16|u16|s32|u32|s64|u64"
#define BITS "b16|b32|b64"
#define HALVES "f16|f16x2|bf16|bf16x2"
#define ROUNDINGS "rn|rz|rm|rp"
#define SCOPES "cta|cluster|gpu|sys"
#define SHARED "shared|shared::cta|shared::cluster"
