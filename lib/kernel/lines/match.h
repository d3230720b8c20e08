/* What the kinds that run the operations of hlo/lines.h have in common. Such a kernel has one hero.
 * It takes in whatever makes the hero's operands, and whatever reads its results in place: an
 * output has one element or a few for each of the hero's, and those read no other. */
#pragma once

#include "hlo/lines.h"
#include "kernel/trace.h"

/* How many elements of an output go with each of the hero's: 2 for complex numbers. */
int output_multiple(const hlo_instruction *hero, const hlo_instruction *output);

/* The points at which the outputs read the hero, for its element at an offset. They all stand for
 * that element, but need not have been simplified to one. */
demands hero_demands(index_context *context, hlo_instructions order, const kernel_problem *problem,
                     const index_expression *offset);

/* Does anything read one of the hero's results? */
bool is_result_used(const hlo_instruction *hero, int number);

/* What a kind says of its hero. It becomes the problem's `findings`. */
typedef struct hero_needs {
    const char *refusal;

    /* Lane instructions for each element. They are the same in any fusion, so a rough figure will
     * do. */
    int operations;

    /* That a thread has to hold at once, so that its code repeats for each. */
    int64_t least_elements;

    /* Neighbouring threads go along the lines, even where those run across memory. */
    bool reads_along_lines;
} hero_needs;

hlo_instruction *find_hero(const kind_search *search, hlo_opcode opcode); /* or NULL */
void match_lines(kind_search *search, kernel_kind kind, hlo_instruction *hero, hero_needs needs);
