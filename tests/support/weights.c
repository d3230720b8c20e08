#include "tests/support/weights.h"

#include "hlo/printer.h"
#include "parse/parse.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

static bool can_be_weight(const hlo_shape *shape)
{
    return hlo_is_array(shape) && !shape->layout.count && shape->type != HLO_C128;
}

const char *with_weights(arena *memory, const char *hlo, uint64_t chosen, compile_options *options,
                         diagnostic *error)
{
    hlo_module *module = parse_module("test.hlo", hlo, strlen(hlo), error);
    if (!module)
        return NULL;
    const hlo_instructions parameters = module->entry->parameters;
    for (int i = 0; i < parameters.count; i++)
        if (chosen >> i % 64 & 1 && can_be_weight(parameters.items[i]->shape)) {
            parameters.items[i]->origin.op_name = arena_format(memory, "weights['w%d']", i);
            if (options->weights.patterns.count == 0)
                PUSH(memory, &options->weights.patterns, "weights[*");
        }
    text printed = {.memory = memory};
    hlo_print_module(module, (hlo_print_options){0}, &printed);
    hlo_module_destroy(module);
    return text_string(&printed);
}

/* An array of a type that safetensors lacks is saved in a wider one. */
static const hlo_literal *savable(arena *memory, const hlo_literal *array)
{
    const hlo_type type = array->shape->type;
    if (*hlo2ptx_type_named(hlo_type_name(type))->dtype)
        return array;
    hlo_literal *wider = hlo_literal_create(
        memory, hlo_shape_with_type(memory, array->shape, hlo_is_float(type) ? HLO_F32 : HLO_S8));
    for (int64_t i = 0; i < hlo_element_count(array->shape); i++)
        hlo_literal_set_real(wider, i, hlo_literal_real(array, i));
    return wider;
}

const char *const *checkpoint_for(arena *memory, const host_entry *entry,
                                  const hlo_literal *const *arrays)
{
    text header = {.memory = memory}, data = {.memory = memory};
    for (int i = 0; i < entry->weight_of.count; i++) {
        if (!entry->weight_of.items[i])
            continue;
        const hlo_literal *array = savable(memory, arrays[i]);
        const size_t start = data.length, size = (size_t)hlo_shape_packed_bytes(array->shape);
        char *packed = NEW_ARRAY(memory, char, size + 1);
        hlo_literal_pack(array, packed);
        text_append_bytes(&data, packed, size);
        text_format(&header, "%s\"%s\":{\"dtype\":\"%s\",\"data_offsets\":[%zu,%zu],\"shape\":",
                    header.length ? "," : "{", entry->weight_of.items[i]->name,
                    hlo2ptx_type_named(hlo_type_name(array->shape->type))->dtype, start,
                    data.length);
        hlo_list_print(array->shape->sizes, "[]", &header);
        text_append(&header, "}");
    }
    if (header.length == 0)
        return NULL;
    text_append(&header, "}");

    /* It stays open until the test's process ends. */
    FILE *file = fdopen(memfd_create("weights", 0), "w");
    fwrite(&(uint64_t){header.length}, sizeof(uint64_t), 1, file);
    fwrite(header.characters, 1, header.length, file);
    fwrite(text_string(&data), 1, data.length, file);
    fflush(file);
    const char *const paths[] = {arena_format(memory, "/proc/self/fd/%d", fileno(file)), NULL};
    return COPY_ARRAY(memory, paths, COUNT_OF(paths));
}
