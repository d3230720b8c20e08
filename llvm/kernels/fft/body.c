/* The FFT kernel, for `dft`: Stockham's steps, which need no reordering at either end. After steps
 * whose radices multiply to `done`, each `done` adjacent numbers are the transform of some of the
 * line. The first step takes the operands and the last makes the outputs, both at adjacent places
 * in adjacent threads.
 *
 * For a real line, only the butterflies of the first half of the terms run. Their upper results,
 * conjugated and in reverse, are the lower results of the rest.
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

static bool is_mirrored(const fft_tiling *tiling, int radix, int result)
{
    return tiling->is_real && 2 * result >= radix;
}

/* The first and the last butterflies are their own mirror images, and so make some terms twice. */
static expression is_new_term(index_context *indices, expression term, int radix, int result,
                              int64_t done)
{
    const int64_t first = 2 * result > radix, count = (done + 1) / 2 - first;
    return count ? index_below(indices, index_affine(indices, 1, term, -first), count)
                 : index_constant(indices, 0);
}

static fft_step lay_out_step(const fft_kernel *kernel, int radix, int64_t done)
{
    index_context *indices = kernel->emitter->indices;
    arena *memory = kernel->emitter->memory;
    const fft_tiling *tiling = kernel->tiling;
    const int64_t butterflies = fft_butterflies(tiling, kernel->lines.length, radix, done);
    fft_step step = {0};
    for (int64_t first = 0; first < butterflies; first += tiling->threads) {
        expression number = index_affine(indices, 1, kernel->member, first);
        expression exists =
            index_both(indices, kernel->has_side, index_below(indices, number, butterflies));
        number = index_confine(indices, number, butterflies);
        expression term = index_modulo(indices, number, fft_terms(tiling, done));
        expression start = index_affine(indices, fft_terms(tiling, done * radix),
                                        index_divide(indices, number, fft_terms(tiling, done)), 0);
        PUSH(memory, &step.terms, term);
        for (int j = 0; j < radix; j++) {
            const bool mirrors = is_mirrored(tiling, radix, j);
            expression place =
                index_affine(indices, mirrors ? -1 : 1, term, (mirrors ? radix - j : j) * done);
            PUSH(memory, &step.sources, index_affine(indices, 1, number, j * butterflies));
            PUSH(memory, &step.targets, index_combine(indices, 1, start, place));
            PUSH(memory, &step.conditions,
                 mirrors ? index_both(indices, exists, is_new_term(indices, term, radix, j, done))
                         : exists);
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
    expression slot =
        tiling->pitch ? place : index_combine(indices, tiling->lines, place, kernel->side);
    if (tiling->gap_period)
        slot = index_combine(indices, 1, slot, index_divide(indices, slot, tiling->gap_period));
    slot = index_combine(indices, tiling->pitch, kernel->side, slot);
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

/* A term that a thread makes twice may as well be stored twice. */
static void put_in_shared(const fft_kernel *kernel, const fft_step *step,
                          const complex_value *values, int radix)
{
    for (int first = 0; first < step->targets.count; first += radix)
        ELEMENT_IF (kernel->emitter, step->conditions.items[first])
            for (int i = first; i < first + radix && step->conditions.items[i]->high; i++)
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
        for (int j = 0; j < radix; j++)
            if (is_mirrored(kernel->tiling, radix, j))
                own[j].imaginary = ir_negate(emitter->ir, own[j].imaginary);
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

/* Gives the thread its line, and its place among that line's threads. */
static fft_kernel divide_threads(const kernel_frame *at, bool lines_are_minor)
{
    element_emitter *emitter = at->emitter;
    index_context *indices = emitter->indices;
    const fft_tiling *tiling = emitter->kernel->layout->fft;
    fft_kernel kernel = {at, emitter, tiling, hlo_lines_of(hero_of(at))};
    const int64_t threads = (int64_t)tiling->threads * tiling->lines;
    const int64_t minor = lines_are_minor ? tiling->lines : tiling->threads;
    expression thread = element_variable(
        emitter, element_index(emitter, index_confine(indices, at->thread, threads)), threads);
    expression low = index_modulo(indices, thread, minor),
               high = index_divide(indices, thread, minor);
    kernel.has_side = index_below(indices, at->thread, threads);
    kernel.member = lines_are_minor ? high : low;
    kernel.side = lines_are_minor ? low : high;

    const int64_t count = hlo_line_count(kernel.lines);
    expression line = index_combine(indices, tiling->lines, at->block, kernel.side);
    kernel.line_exists = index_below(indices, line, count);
    kernel.line = element_variable(
        emitter, element_index(emitter, index_confine(indices, line, count)), count);
    return kernel;
}

void emit_fft_body(const kernel_frame *at)
{
    const fft_tiling *tiling = at->emitter->kernel->layout->fft;
    fft_kernel kernel = divide_threads(at, !tiling->reads_along_lines);
    int64_t done = 1;
    FOR_EACH (radix, &tiling->radices) {
        /* No barrier follows the last step, so warps that have no part in it can leave. */
        const int64_t working = radix == &LAST(&tiling->radices)
                                    ? fft_butterflies(tiling, kernel.lines.length, *radix, done)
                                    : tiling->threads;
        ELEMENT_IF (at->emitter, index_below(at->emitter->indices, kernel.member, working))
            emit_step(&kernel, *radix, done);
        if (done == 1 && tiling->lines_are_minor && tiling->reads_along_lines)
            kernel = divide_threads(at, true);
        done *= *radix;
    }
}
