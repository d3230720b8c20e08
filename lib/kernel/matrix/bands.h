/* The epilogue of a product of a few vectors, where an output needs more than its own sum.
 *
 * A *band* is some adjacent results of one vector, such as a head of a key. The block stages its
 * whole tile, and a team of lanes then takes each band, as one takes a row in a row kernel. So an
 * output may read any result of its band, and reduces of the whole band. It may have an element for
 * each result or for each band, of all the bands or of evenly spaced ones. That covers a rotary
 * embedding, the norm or the scale of a head, the parts of a longer norm's sum, and the keys and
 * values among the results of one product.
 *
 * No band crosses the edge of a tile. Where the width does not divide a tile's lines, the next tile
 * starts after its last whole band, and the sums of the lines that are left over are dropped. */
#pragma once

#include "kernel/matrix/outputs.h"

enum { BAND_VECTOR = 8, MOST_BANDED_VECTORS = 64 };

/* The outputs that are made from the same bands of each vector. */
typedef struct {
    int64_t first, count, stride;
    VECTOR(int) positions;    /* among the fusion's outputs */
    hlo_instructions reduces; /* that those read, producers first */
} band_section;

typedef struct band_plan {
    int width; /* of which each lane of a team takes BAND_VECTOR */
    int64_t vectors, lines;
    bool has_vectors_as_rows; /* of the product */
    VECTOR(band_section) sections;
} band_plan;

/* Is it a dot of one matrix and so few vectors? */
bool may_have_bands(arena *memory, const hlo_instruction *product);

/* The narrowest bands that all the outputs can be made from, or NULL. */
const band_plan *find_bands(const kind_search *search, const matrix_outputs *outputs);

/* Does a vector's line run along the kernel's rows? */
bool has_lines_as_rows(const matrix_outputs *outputs);

/* A band of a section, by its vector and its number in the section. */
typedef struct {
    const band_section *section;
    const index_expression *vector, *number;
} band_place;

/* The number in a section of one of a vector's bands, or of the last before it that is there. */
const index_expression *number_in_section(index_context *context, const band_section *section,
                                          const index_expression *band);

/* An array has one element for each band of its section, or one for each result. */
int64_t elements_in_band(const band_plan *plan, const band_section *section,
                         const hlo_instruction *array);
const index_point *band_point(index_context *context, const band_plan *plan, band_place place,
                              const hlo_instruction *array, const index_expression *element);

/* The vector and the line of a point of the products. */
void locate_result(index_context *context, const matrix_outputs *outputs, const index_point *point,
                   const index_expression **vector, const index_expression **line);

/* The lanes of a team. They are a power of two, so the last few may have no results. */
int band_lanes(const band_plan *plan);

/* A tile's lines, those of them that whole bands take up, and the vectors that it may have. In
 * shared memory it is an array of [products, vectors, `staged_line_length`]. */
int band_tile_lines(const matrix_outputs *outputs, const kernel_config *config);
int banded_lines(const matrix_outputs *outputs, const kernel_config *config);
int band_tile_vectors(const matrix_outputs *outputs, const kernel_config *config);
int staged_line_length(const matrix_outputs *outputs, const kernel_config *config);
int staged_bands_bytes(const matrix_outputs *outputs, const kernel_config *config,
                       hlo_type accumulator);

/* A block's teams take a tile's bands in rounds. Beyond a few, those are a loop, and the operands
 * of the epilogue are not fetched ahead. */
enum { MOST_UNROLLED_ROUNDS = 2 };
int band_rounds(const matrix_outputs *outputs, const kernel_config *config);

/* Wants the outputs; and takes an instruction from the trace, if it is a reduce of bands. */
void trace_band_outputs(trace *tracing, const band_plan *plan);
bool take_band_reduce(trace *tracing, const matrix_outputs *outputs,
                      const hlo_instruction *instruction);

/* Adds to a kernel's work what its threads wait for in the epilogue of one tile. */
void count_bands(const kernel_problem *problem, const matrix_outputs *outputs,
                 const kernel_config *config, kernel_work *work);
