#include "llvm/kernels/gemm/taps.h"

#include "base/integer.h"
#include "llvm/tensor.h"

typedef const index_expression *expression;

const expression *find_first_pixels(const shared_taps *shared, const warp_tile *tile,
                                    expression first_row, int pixel_count)
{
    element_emitter *emitter = tile->emitter;
    index_context *indices = emitter->indices;
    expression start = index_modulo(indices, first_row, shared->width);
    expression own =
        index_combine(indices, 1, tile->row, index_modulo(indices, tile->lane, FRAGMENT_ROWS));
    expression *pixels = NEW_ARRAY(emitter->memory, expression, tile->down);
    for (int i = 0; i < tile->down; i++) {
        expression row = index_affine(indices, 1, own, (int64_t)i * tile->row_step);
        expression line =
            index_divide(indices, index_combine(indices, 1, start, row), shared->width);
        const ir_value pixel =
            element_index(emitter, index_combine(indices, halo_of(shared), line, row));
        pixels[i] = element_variable(emitter, pixel, pixel_count - halo_of(shared));
    }
    return pixels;
}

/* The rows of one chunk are loaded while those of the last are multiplied. */
void multiply_shared_taps(const shared_taps *shared, const expression *first_pixels,
                          const warp_tile *tiles, int count, panel pixels, const panel *rights)
{
    enum { CHUNK_SLICES = 4 };
    element_emitter *emitter = tiles->emitter;
    index_context *indices = emitter->indices;
    const int slice_depth = SLICE_BYTES / hlo_type_bytes(pixels.planned->type);
    const int in_tap = shared->channels / slice_depth, slices = shared->taps * in_tap;
    expression half = index_divide(indices, tiles->lane, FRAGMENT_ROWS);
    for (int first = 0; first < slices; first += CHUNK_SLICES) {
        const int own = (int)minimum(slices - first, CHUNK_SLICES);
        ir_value *words = NEW_ARRAY(emitter->memory, ir_value, own * tiles->down * LEFT_WORDS);
        for (ptrdiff_t i = 0; i < (ptrdiff_t)own * tiles->down; i++) {
            const int64_t slice = first + i / tiles->down;
            expression pixel = index_affine(indices, 1, first_pixels[i % tiles->down],
                                            slice / in_tap * shared->dilation);
            expression channel =
                index_affine(indices, slice_depth / 2, half, slice % in_tap * slice_depth);
            tensor_load_matrices(emitter->ir, panel_address(emitter, pixels, pixel, channel), false,
                                 &words[i * LEFT_WORDS]);
        }
        multiply_words(tiles, count, words, first, own, rights);
        if (first + own < slices)
            tensor_await_products(emitter->ir, 1);
    }
}
