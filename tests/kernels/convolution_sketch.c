#include "tests/kernels/convolution_sketch.h"

#include "parse/parse.h"
#include "passes/rounding.h"
#include "tests/support/test.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *const architectures[] = {"sm_80", "sm_90a"};

int below(drawing *draw, size_t count)
{
    draw->state = draw->state * 6364136223846793005 + 1442695040888963407;
    return (int)((draw->state >> 33) % count);
}

drawing begin(int seed)
{
    const char *start = getenv("MATRIX_SWEEP_START");
    const long moved = seed + (start ? strtol(start, NULL, 10) : 0);
    return (drawing){arena_create(), 0x9e3779b97f4a7c15 * (uint64_t)moved};
}

static const char *shape_of(arena *memory, const sketch *drawn, int array)
{
    const bool is_widened = array == 2 && strcmp(drawn->type, "s8") == 0;
    text out = {.memory = memory};
    for (const char *each = drawn->labels[array]; *each; each++)
        text_format(&out, "%s%d", each == drawn->labels[array] ? "" : ",",
                    drawn->sizes[array][(int)*each]);
    return arena_format(memory, "%s[%s]", is_widened ? "s32" : drawn->type, text_string(&out));
}

const char *spell_sketch(arena *memory, sketch *drawn)
{
    static const char *const names[] = {"size",       "stride",     "pad",
                                        "lhs_dilate", "rhs_dilate", "rhs_reversal"};
    text window = {.memory = memory};
    for (int field = 0; field < (int)COUNT_OF(names); field++) {
        text_format(&window, " %s=", names[field]);
        for (int i = 0; i < drawn->rank; i++) {
            const int values[] = {drawn->sizes[1]['0' + i], drawn->axes[i].stride,
                                  drawn->axes[i].low,       drawn->axes[i].base_dilation,
                                  drawn->axes[i].dilation,  drawn->axes[i].reversal};
            text_format(&window, "%s%d", i ? "x" : "", values[field]);
            if (strcmp(names[field], "pad") == 0)
                text_format(&window, "_%d", drawn->axes[i].high);
        }
    }
    for (int i = 0; i < drawn->rank; i++) {
        const int room = (drawn->sizes[0]['0' + i] - 1) * drawn->axes[i].base_dilation +
                         drawn->axes[i].low + drawn->axes[i].high -
                         (drawn->sizes[1]['0' + i] - 1) * drawn->axes[i].dilation;
        if (room < 0)
            return NULL;
        drawn->sizes[2]['0' + i] = room / drawn->axes[i].stride + 1;
    }
    return arena_format(memory,
                        "ENTRY e { x = %s parameter(0)  y = %s parameter(1)\n"
                        "ROOT z = %s convolution(x, y), window={%s}, dim_labels=%s_%s->%s, "
                        "%s_group_count=%d }",
                        shape_of(memory, drawn, 0), shape_of(memory, drawn, 1),
                        shape_of(memory, drawn, 2), text_string(&window), drawn->labels[0],
                        drawn->labels[1], drawn->labels[2],
                        drawn->is_gradient ? "batch" : "feature", drawn->groups);
}

void label(arena *memory, sketch *drawn, const char *const patterns[3])
{
    for (int i = 0; i < 3; i++) {
        const char *star = strchr(patterns[i], '*');
        drawn->labels[i] = arena_format(memory, "%.*s%.*s%s", (int)(star - patterns[i]),
                                        patterns[i], drawn->rank, "012", star + 1);
    }
}

void size_features(sketch *drawn, int images, int inputs, int outputs)
{
    const int batch = drawn->is_gradient ? inputs : images;
    drawn->sizes[1]['i'] = drawn->is_gradient ? images : inputs;
    drawn->sizes[1]['o'] = drawn->sizes[2]['f'] = drawn->groups * outputs;
    drawn->sizes[0]['f'] = drawn->sizes[1]['i'] * (drawn->is_gradient ? 1 : drawn->groups);
    drawn->sizes[0]['b'] = batch * (drawn->is_gradient ? drawn->groups : 1);
    drawn->sizes[2]['b'] = batch;
}

const char *const layouts[][3] = {
    {"b*f", "*io", "b*f"}, {"b*f", "*oi", "b*f"}, {"bf*", "oi*", "bf*"}, {"*bf", "i*o", "f*b"},
    {"f*b", "i*o", "*bf"}, {"f*b", "i*o", "*bf"}, {"fb*", "io*", "fb*"}, {"*fb", "o*i", "b*f"}};

static hlo_module *parsed(const char *hlo)
{
    diagnostic error = {0};
    hlo_module *module = parse_module("test.hlo", hlo, strlen(hlo), &error);
    ck_assert_msg(module, "%s in\n%s", error.message, hlo);
    return module;
}

bool takes_form(const char *hlo, int form)
{
    hlo_module *module = parsed(hlo);
    diagnostic error = {0};
    hlo_builder builder = hlo_builder_at(module->entry->root, &error);
    const bool applies = recast_convolution(&builder, module->entry->root, form);
    ck_assert_msg(!error.failed, "%s in form %d of\n%s", error.message, form, hlo);
    hlo_module_destroy(module);
    return applies;
}

bool uses_tf32(const char *hlo)
{
    hlo_module *module = parsed(hlo);
    const bool is_worth = is_worth_tf32(module->memory, module->entry->root);
    hlo_module_destroy(module);
    return is_worth;
}

static hlo_literal *draw_operand(drawing *draw, const hlo_module *module, int number,
                                 bool is_finite)
{
    hlo_literal *drawn =
        hlo_literal_create(draw->memory, module->entry->parameters.items[number]->shape);
    const int64_t count = hlo_element_count(drawn->shape);
    for (int64_t i = 0; i < count; i++)
        hlo_literal_set_real(drawn, i, below(draw, 5) + (drawn->shape->type == HLO_U8 ? 126 : -2));
    if (hlo_is_float(drawn->shape->type) && !is_finite) {
        hlo_literal_set_real(drawn, below(draw, (size_t)count), NAN);
        hlo_literal_set_real(drawn, below(draw, (size_t)count), INFINITY);
    }
    return drawn;
}

/* The reference skips padding and holes, which a kernel may multiply as zeros. */
static bool meets_zeros(const hlo_window *window)
{
    for (int i = 0; i < window->sizes.count; i++)
        if (window->padding_low.items[i] > 0 || window->padding_high.items[i] > 0)
            return true;
    return !hlo_list_all_are(window->base_dilations, 1);
}

const char *check(drawing *draw, const char *hlo, execute_options options)
{
    hlo_module *module = parsed(hlo);
    const hlo_literal *input = draw_operand(draw, module, 0, false);
    const hlo_literal *kernel =
        draw_operand(draw, module, 1, meets_zeros(&module->entry->root->attributes->window));
    if (getenv("MATRIX_SWEEP_START")) {
        printf("%s %dx%d forms %x configuration %u\n%s\n", options.architecture, options.tile.rows,
               options.tile.columns, options.forms, options.config_number, hlo);
        fflush(stdout); /* a test that fails ends without that */
    }
    options.inputs = (const hlo_literal *[]){input, kernel};
    execution run = execute(hlo, options);
    assert_matches_reference(&run, 0);
    const char *ptx = arena_format(draw->memory, "%s", run.ptx);
    execution_release(&run);
    hlo_module_destroy(module);
    return ptx;
}
