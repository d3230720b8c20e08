/* The graph: a module of computations of instructions.
 *
 * All of it lives in the module's arena, so an instruction stays readable after it is removed.
 * Read fields freely; change edges only through these functions, which keep both ends in step. */
#pragma once

#include "base/diagnostic.h"
#include "base/vector.h"
#include "hlo/attributes.h"
#include "hlo/opcode.h"

typedef struct hlo_instruction hlo_instruction;
typedef struct hlo_computation hlo_computation;
typedef struct hlo_module hlo_module;
typedef struct hlo_use hlo_use;
typedef struct size_table size_table;

typedef VECTOR(hlo_instruction *) hlo_instructions;
typedef VECTOR(hlo_computation *) hlo_computations;

/* Where an instruction came from. What a pass makes inherits this from what it replaces. */
typedef struct {
    location where;          /* in the module's text */
    const char *op_name;     /* the framework's name for it, unescaped; or NULL */
    const char *source_file; /* in the user's program, or NULL; stack frames resolve to this */
    int source_line;
    const char *sharding, *frontend_attributes; /* as spelled, braces included; or NULL */
    const char *remark; /* what a pass has to say about it in --explain; or NULL */
} hlo_origin;

struct hlo_instruction {
    hlo_opcode opcode;
    int id;           /* below its computation's `id_limit`, and never reused there */
    const char *name; /* need not be unique, and may be NULL: the printer sees to both */
    const hlo_shape *shape;
    const hlo_attributes *attributes; /* never NULL, and may be shared */
    hlo_instructions operands;
    hlo_instructions users; /* each once; when one leaves, the last takes its place */
    hlo_instructions control_predecessors, control_successors;

    /* while: condition, body. conditional: the branches, or true then false. select-and-scatter:
     * select, scatter. Otherwise to_apply or calls. Several instructions may share one. */
    hlo_computations called;

    hlo_origin origin;
    hlo_computation *parent; /* NULL once removed */
    hlo_instruction *previous, *next;
    VECTOR(hlo_use *) reads, uses; /* private: an item for each operand, and for each user */
};

struct hlo_computation {
    const char *name; /* need not be unique */
    hlo_module *module;
    hlo_instruction *root;
    hlo_instructions parameters;   /* by number */
    hlo_instruction *first, *last; /* all of them, in order of making, not of use */
    int instruction_count, id_limit;

    /* Private. All but the first spare a walk, which in a long computation misses every cache. */
    hlo_instruction *removed_from_end; /* its `next` is whatever is appended next */
    hlo_instructions callers;          /* those made that may call a computation, removed or not */
    uint64_t opcodes_made[(HLO_OPCODE_COUNT + 63) / 64];
    hlo_instructions post_order; /* as the last rewrite found it; emptied by any change of edges */
    const hlo_instruction *post_order_root;
};

/* A result that may take the memory of a parameter. The lists are shape indices. */
typedef struct {
    hlo_list result_index;
    int64_t parameter;
    hlo_list parameter_index;
    bool must_alias;
    location where;
} hlo_alias;

/* Where the ranks' arrays lie in a whole one, which may have one more dimension, at the front, to
 * stack them along. `starts` has an index for each rank in turn; or nothing, if each holds all. */
typedef struct {
    hlo_list whole_sizes, starts;
} hlo_boxes;

/* The layouts of the entry computation's parameters and root are those of the program's arrays. */
struct hlo_module {
    arena *memory;
    const char *name;
    hlo_computation *entry;
    hlo_computations computations; /* all of them, in order of making */
    VECTOR(hlo_alias) aliases;
    int64_t replica_count, partition_count;

    /* Set by the "ranks" pass. If there are several, `boxes` has an item for each array of the
     * entry's parameters, and then of its result. */
    bool is_localised;
    VECTOR(hlo_boxes) boxes;

    VECTOR(const char *) traps; /* set by the "status" pass: where each is in the user's program */

    /* NULL unless some sizes are chosen at each run: see sizes/table.h. A `run-size` is the value
     * then of the formula that it numbers. */
    size_table *sizes;
    VECTOR(const struct size_formula *) run_sizes;

    /* It is compiled for a prediction, on noise that no iteration may ever settle. */
    bool has_made_up_data;
};

hlo_module *hlo_module_create(const char *name);
void hlo_module_destroy(hlo_module *module); /* NULL is allowed */

/* The computations that the entry reaches, callees before callers. */
hlo_computations hlo_reachable_computations(arena *memory, const hlo_module *module);

/* The same for any computations: they and all that they reach, each once. */
hlo_computations hlo_callees_first(arena *memory, hlo_computations tops);

hlo_computation *hlo_computation_create(hlo_module *module, const char *name);

/* A new computation with the same instructions, which call the same computations. */
hlo_computation *hlo_computation_clone(const hlo_computation *computation);

/* Appends an instruction, with no checks: the builder is the way that infers and checks. The
 * attributes are kept, not copied. A parameter takes its place in `parameters`. */
hlo_instruction *hlo_add_instruction(hlo_computation *computation, hlo_opcode opcode,
                                     const hlo_shape *shape, hlo_instruction *const *operands,
                                     int operand_count, const hlo_attributes *attributes);

/* A parser may meet a name before its definition. It then adds a blank, whose opcode is
 * HLO_OPCODE_COUNT, and calls this later. */
void hlo_fill_opcode(hlo_instruction *blank, hlo_opcode opcode);

/* Appends the like of `original` on other operands, with no control dependencies. */
hlo_instruction *hlo_clone_instruction(hlo_computation *computation,
                                       const hlo_instruction *original,
                                       hlo_instruction *const *operands);

/* Appends the like of all that `callee` does, on `arguments` for its parameters, and returns what
 * stands for its root. */
hlo_instruction *hlo_inline_computation(hlo_computation *computation, const hlo_computation *callee,
                                        hlo_instruction *const *arguments);

void hlo_set_operand(hlo_instruction *user, int position, hlo_instruction *operand);
void hlo_set_operands(hlo_instruction *user, hlo_instruction *const *operands, int count);
void hlo_append_operand(hlo_instruction *user, hlo_instruction *operand);
void hlo_add_control_dependency(hlo_instruction *before, hlo_instruction *after);
void hlo_drop_control_dependencies(hlo_instruction *instruction);

/* Points the users of `old` at `replacement`, and the root too. If `replacement` is itself a user
 * of `old`, it stays one. */
void hlo_replace_uses(hlo_instruction *old, hlo_instruction *replacement);

/* The same, but only for users with ids below `id_limit`: those made since keep reading `old`. */
void hlo_replace_uses_before(hlo_instruction *old, hlo_instruction *replacement, int id_limit);

/* Unlinks an instruction that has no users and is not the root. Its control predecessors come to
 * precede its control successors. If it is a parameter, the later ones are renumbered. */
void hlo_remove_instruction(hlo_instruction *instruction);

/* Removes an instruction if nothing needs it, then likewise its operands, and theirs. Parameters
 * and instructions with side effects stay. */
void hlo_remove_if_dead(hlo_instruction *instruction);

bool hlo_has_side_effect(const hlo_instruction *instruction); /* itself or in what it calls */

/* The body may append instructions, which it then meets, and may remove any: a removed
 * instruction keeps its `next`. */
#define HLO_FOR_EACH_INSTRUCTION(instruction, computation)                           \
    for (hlo_instruction *instruction = hlo_live((computation)->first); instruction; \
         instruction = hlo_live(instruction->next))

static inline hlo_instruction *hlo_live(hlo_instruction *instruction)
{
    while (instruction && !instruction->parent)
        instruction = instruction->next;
    return instruction;
}

/* False only if the computation has no such instruction. */
static inline bool hlo_may_hold(const hlo_computation *computation, hlo_opcode opcode)
{
    return computation->opcodes_made[opcode / 64] >> opcode % 64 & 1;
}

static inline hlo_instruction *hlo_operand(const hlo_instruction *instruction, int position)
{
    return instruction->operands.items[position];
}
static inline bool hlo_is_root(const hlo_instruction *instruction)
{
    return instruction->parent->root == instruction;
}
static inline hlo_type hlo_type_of(const hlo_instruction *instruction)
{
    return instruction->shape->type;
}
static inline hlo_list hlo_sizes(const hlo_instruction *instruction)
{
    return instruction->shape->sizes;
}
static inline int hlo_rank(const hlo_instruction *instruction)
{
    return instruction->shape->sizes.count;
}
static inline int64_t hlo_size(const hlo_instruction *instruction, int64_t dimension)
{
    return instruction->shape->sizes.items[dimension];
}
