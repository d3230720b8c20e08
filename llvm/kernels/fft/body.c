/* The FFT kernel, for `dft`: Stockham's steps, which need no reordering at either end. After steps
 * whose radices multiply to `done`, each `done` adjacent numbers are the transform of some of the
 * line. The first step takes the operands and the last makes the outputs, both at adjacent places
 * in adjacent threads.
 *
 * A thread with no butterfly works on a copy of another, and stores nothing. */
#include "kernel/fft/layout.h"
#include "llvm/kernels/fft/butterfly.h"
#include "llvm/kernels/lines.h"

typedef const index_expression *expression;

typedef struct {
    const kernel_frame *at;
    element_emitter *emitter;
    const fft_tiling *tiling;
    hlo_lines lines;
    expression member, side; /* among the threads of its line, and among the lines of its block */
    expression line, has_side, line_exists;
} fft_kernel;

/* A thread's part in one step: the values of one butterfly after another. */
typedef struct {
    expressions sources, targets, conditions; /* places in the line, and whether each exists */
    expressions terms;                        /* of each butterfly, in its shorter transforms */
} fft_step;

static fft_step lay_out_step(const fft_kernel *kernel, int radix, int64_t done)
{
    index_context *indices = kernel->emitter->indices;
    arena *memory = kernel->emitter->memory;
    const int64_t butterflies = kernel->lines.length / radix;
    fft_step step = {0};
    for (int64_t first = 0; first < butterflies; first += kernel->tiling->threads) {
        expression number = index_affine(indices, 1, kernel->member, first);
        expression exists =
            index_both(indices, kernel->has_side, index_below(indices, number, butterflies));
        number = index_confine(indices, number, butterflies);
        expression term = index_modulo(indices, number, done);
        expression target =
            index_combine(indices, done * radix, index_divide(indices, number, done), term);
        PUSH(memory, &step.terms, term);
        for (int j = 0; j < radix; j++) {
            PUSH(memory, &step.sources, index_affine(indices, 1, number, j * butterflies));
            PUSH(memory, &step.targets, index_affine(indices, 1, target, j * done));
            PUSH(memory, &step.conditions, exists);
        }
    }
    return step;
}

/* In an array whose lines have that length. */
static expression offset_of(const fft_kernel *kernel, expression place, int64_t length)
{
    index_context *indices = kernel->emitter->indices;
    const int64_t inner = kernel->lines.inner;
    expression row =
        index_combine(indices, length, index_divide(indices, kernel->line, inner), place);
    return index_combine(indices, inner, row, index_modulo(indices, kernel->line, inner));
}

/* Of the real part, which the imaginary one follows. */
static expression shared_offset_of(const fft_kernel *kernel, expression place)
{
    index_context *indices = kernel->emitter->indices;
    const fft_tiling *tiling = kernel->tiling;
    expression slot = tiling->lines_are_minor
                          ? index_combine(indices, tiling->lines, place, kernel->side)
                          : index_combine(indices, kernel->lines.length, kernel->side, place);
    if (tiling->gap_period)
        slot = index_combine(indices, 1, slot, index_divide(indices, slot, tiling->gap_period));
    return index_affine(indices, 2, slot, 0);
}

static void take_operands(const fft_kernel *kernel, const fft_step *step, complex_value *values)
{
    expressions offsets = {0};
    FOR_EACH (source, &step->sources)
        PUSH(kernel->emitter->memory, &offsets, offset_of(kernel, *source, kernel->lines.length));
    const ir_value *parts = line_operands(kernel->at, 2, offsets);
    for (ptrdiff_t i = 0; i < offsets.count; i++)
        values[i] = (complex_value){parts[2 * i], parts[2 * i + 1]};
}

static void take_from_shared(const fft_kernel *kernel, const fft_step *step, complex_value *values)
{
    const hlo_type type = hlo_type_of(hlo_operand(hero_of(kernel->at), 0));
    for (int i = 0; i < step->sources.count; i++) {
        ir_value parts[2];
        load_run(kernel->emitter, kernel->at->shared, type,
                 shared_offset_of(kernel, step->sources.items[i]), 2, parts);
        values[i] = (complex_value){parts[0], parts[1]};
    }
}

static void put_in_shared(const fft_kernel *kernel, const fft_step *step,
                          const complex_value *values, int radix)
{
    for (int first = 0; first < step->targets.count; first += radix)
        ELEMENT_IF (kernel->emitter, step->conditions.items[first])
            for (int i = first; i < first + radix; i++)
                store_run(kernel->emitter, kernel->at->shared,
                          shared_offset_of(kernel, step->targets.items[i]), 2,
                          (ir_value[]){values[i].real, values[i].imaginary});
}

static void make_outputs(const fft_kernel *kernel, const fft_step *step,
                         const complex_value *values)
{
    index_context *indices = kernel->emitter->indices;
    arena *memory = kernel->emitter->memory;
    const int64_t kept = kernel->lines.result_length;
    expressions offsets = {0}, conditions = {0};
    VECTOR(ir_value) results = {0};
    for (int i = 0; i < step->targets.count; i++) {
        expression target = step->targets.items[i];
        expression exists = index_both(indices, kernel->line_exists, step->conditions.items[i]);
        PUSH(memory, &conditions, index_both(indices, exists, index_below(indices, target, kept)));
        PUSH(memory, &offsets, offset_of(kernel, index_confine(indices, target, kept), kept));
        PUSH(memory, &results, values[i].real);
        PUSH(memory, &results, values[i].imaginary);
    }
    store_line_results(kernel->at, offsets, conditions, results.items);
}

static void emit_step(const fft_kernel *kernel, int radix, int64_t done)
{
    element_emitter *emitter = kernel->emitter;
    const fft_step step = lay_out_step(kernel, radix, done);
    complex_value *values = NEW_ARRAY(emitter->memory, complex_value, step.sources.count);
    (done == 1 ? take_operands : take_from_shared)(kernel, &step, values);
    for (int i = 0; i < step.terms.count; i++) {
        complex_value *own = values + (ptrdiff_t)i * radix;
        if (done > 1)
            apply_twiddles(emitter->ir, own, radix, element_index(emitter, step.terms.items[i]),
                           done * radix);
        butterfly(emitter->ir, own, radix);
    }
    if (done * radix == kernel->lines.length) {
        make_outputs(kernel, &step, values);
        return;
    }
    if (done > 1)
        frame_barrier(kernel->at);
    put_in_shared(kernel, &step, values, radix);
    frame_barrier(kernel->at);
}

void emit_fft_body(const kernel_frame *at)
{
    element_emitter *emitter = at->emitter;
    index_context *indices = emitter->indices;
    const fft_tiling *tiling = emitter->kernel->layout->fft;
    fft_kernel kernel = {at, emitter, tiling, hlo_lines_of(hero_of(at))};
    const int64_t threads = (int64_t)tiling->threads * tiling->lines;
    const int64_t minor = tiling->lines_are_minor ? tiling->lines : tiling->threads;
    expression thread = element_variable(
        emitter, element_index(emitter, index_confine(indices, at->thread, threads)), threads);
    expression low = index_modulo(indices, thread, minor),
               high = index_divide(indices, thread, minor);
    kernel.has_side = index_below(indices, at->thread, threads);
    kernel.member = tiling->lines_are_minor ? high : low;
    kernel.side = tiling->lines_are_minor ? low : high;

    const int64_t count = hlo_line_count(kernel.lines);
    expression line = index_combine(indices, tiling->lines, at->block, kernel.side);
    kernel.line_exists = index_below(indices, line, count);
    kernel.line = element_variable(
        emitter, element_index(emitter, index_confine(indices, line, count)), count);
    int64_t done = 1;
    FOR_EACH (radix, &tiling->radices) {
        emit_step(&kernel, *radix, done);
        done *= *radix;
    }
}
