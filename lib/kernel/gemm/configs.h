/* Which unit multiplies a product, in what types and tiles, and about how long that takes. The cost
 * of a matrix kernel depends so much on these that they are chosen with it, before the plan. */
#pragma once

#include "kernel/matrix/operand.h"
#include "target/scope.h"

typedef enum {
    UNIT_FMA,   /* multiply-adds, in the accumulator's type */
    UNIT_MMA,   /* mma.sync */
    UNIT_WGMMA, /* wgmma, fed by a group of warps that does nothing else */
} matrix_unit;

/* Every unit leaves a warp's sums as fragments of 16 by 8, and takes 32 bytes of depth at once. */
enum { FRAGMENT_ROWS = 16, FRAGMENT_COLUMNS = 8, SLICE_BYTES = 32, WARPGROUP_WARPS = 4 };

/* A product and its sibling: one with the same shape, and one operand in common. */
enum { MAX_SIBLING_PRODUCTS = 2 };

/* What a warp of the epilogue passes through shared memory at a time, at most. */
enum { STAGING_BYTES = 4096 };

typedef struct {
    matrix_unit unit;
    hlo_type
        types[2]; /* of the rows and the columns in shared memory; f32 is tf32 to tensor cores */
    hlo_type accumulator;
} matrix_engine;

typedef struct {
    matrix_engine engine;
    int rows, columns, depth;
    int warps_down, warps_across; /* of those that multiply */
    int stages;                   /* steps of the depth that shared memory holds */
    int cluster;                  /* blocks, one below the other, that share their columns */
    int64_t count;                /* of tiles */
    double seconds;
} gemm_tile;

/* `operands` are the rows, then the columns of each product. */
gemm_tile choose_tile(const matrix_operand *operands, int products, const kernel_scope *scope);

/* Reads a size such as "128x256". If there is no such tile, lists those that there are. */
bool find_tile_size(const char *name, tile_size *size, text *known);

/* The tensor cores' engine for a product's types and precision, if they have one. */
bool find_tensor_engine(const hlo_instruction *product, matrix_unit unit, const kernel_scope *scope,
                        matrix_engine *engine);

/* Multiply-adds a second, over the whole device. */
double engine_rate(const matrix_engine *engine, const kernel_scope *scope);

/* Can an operand go to shared memory as a type without passing through registers? */
bool is_copied_as(const matrix_operand *operand, hlo_type type, const kernel_scope *scope);
