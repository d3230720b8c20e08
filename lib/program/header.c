#include "program/header.h"

#include "base/map.h"
#include "program/symbols.h"

#include <ctype.h>
#include <string.h>

/* Types that C lacks are void, so that an application may use whatever it has for them. */
static const char *c_type_of(hlo_type type)
{
    static const char *const names[HLO_TYPE_COUNT] = {
        [HLO_PRED] = "uint8_t", [HLO_S8] = "int8_t",    [HLO_S16] = "int16_t",
        [HLO_S32] = "int32_t",  [HLO_S64] = "int64_t",  [HLO_U8] = "uint8_t",
        [HLO_U16] = "uint16_t", [HLO_U32] = "uint32_t", [HLO_U64] = "uint64_t",
        [HLO_F32] = "float",    [HLO_F64] = "double",
    };
    return names[type] ? names[type] : "void";
}

static char *in_capitals(char *name)
{
    for (char *each = name; *each; each++)
        *each = (char)toupper((unsigned char)*each);
    return name;
}

/* Text from a module goes in a comment as printable ASCII, less the star that could end it or
 * start another, the question mark of a trigraph, and the backslash that joins lines. */
static void print_harmless(const char *words, text *out)
{
    for (; *words; words++) {
        const bool is_safe = *words >= ' ' && *words <= '~' && !strchr("*?\\", *words);
        text_append_bytes(out, is_safe ? words : "_", 1);
    }
}

static void print_field(const signature *interface, int position, text *out)
{
    const signature_array *array = &interface->arrays.items[position];
    const bool is_parameter = position < interface->parameter_count;
    text_format(out, "    %s%s *%s; /* ", is_parameter ? "const " : "",
                c_type_of(array->shape->type), array->field);
    text_append(out, signature_shape_string(out->memory, interface, array));
    if (array->boxes.starts.count) {
        text_append(out, " of ");
        hlo_shape_print(signature_whole_shape(out->memory, array), out);
    }
    if (array->path && strcmp(array->path, array->field) != 0) {
        text_append(out, " ");
        print_harmless(array->path, out);
    }
    text_append(out, array->bytes ? " */\n" : ", which is empty and may be NULL */\n");
}

static void print_arguments(const host_entry *entry, text *out)
{
    const signature *interface = &entry->interface;
    text_append(out, "/* Parameters, then results. Arrays are dense, and row-major unless a layout "
                     "is shown.\n * On the device, each must be aligned to 16 bytes. */\n"
                     "typedef struct {\n");
    for (int i = 0; i < interface->arrays.count; i++)
        print_field(interface, i, out);
    for (int i = 0; interface->sizes && i < interface->sizes->free.count; i++) {
        const free_size *size = &interface->sizes->free.items[i];
        text_format(out, "%s    int64_t %s; /* from %lld to %lld */\n",
                    i ? "" : "\n    /* The sizes of this run, at which the arrays are dense. */\n",
                    interface->size_fields[i], (long long)size->given.low,
                    (long long)size->given.high);
    }
    if (interface->arrays.count == 0)
        text_append(out, "    void *unused; /* the program has no arrays */\n");
    text_format(out, "} %s_args;\n\n", entry->name);
}

static void print_boxes(const signature *interface, text *out)
{
    enum { MOST_LISTED = 8 };
    int count = 0;
    FOR_EACH (array, &interface->arrays) {
        const int width = array->boxes.whole_sizes.count;
        if (array->boxes.starts.count == 0)
            continue;
        if (count++ == 0)
            text_append(out, "/* Where each rank's part starts in the whole array, from rank 0 on. "
                             "The `starts` of the\n * program's arrays say the same, and "
                             "hlo2ptx_split and hlo2ptx_join follow them.\n");
        text_format(out, " *   %s:", array->field);
        for (int64_t rank = 0; rank < interface->rank_count && rank < MOST_LISTED; rank++) {
            text_append(out, " ");
            hlo_list_print((hlo_list){array->boxes.starts.items + rank * width, width}, "[]", out);
        }
        text_append(out, interface->rank_count > MOST_LISTED ? " ...\n" : "\n");
    }
    text_append(out, count ? " */\n\n" : "");
}

static void print_aliases(const signature *interface, text *out)
{
    int count = 0;
    for (int i = 0; i < interface->parameter_count; i++) {
        const signature_array *array = &interface->arrays.items[i];
        if (array->alias < 0)
            continue;
        if (count++ == 0)
            text_append(out, "/* Pass one pointer for both of a pair, and it is updated in place. "
                             "Pass two, and the\n * parameter is left alone.\n");
        text_format(out, " *   %s, %s\n", array->field,
                    interface->arrays.items[array->alias].field);
    }
    text_append(out, count ? " */\n\n" : "");
}

/* Names may differ only in case, so macros have their own clashes, which get a number. */
static void print_size(const char *owner, const char *what, int64_t bytes, map *taken, text *out)
{
    const char *stem =
        in_capitals(arena_format(out->memory, "%s_%s", owner, identifier_from(out->memory, what)));
    const char *name = stem;
    for (int number = 1; map_get(taken, name, strlen(name)); number++)
        name = arena_format(out->memory, "%s_%d", stem, number);
    *map_slot(taken, name, strlen(name)) = taken;
    text_format(out, "#define %s_BYTES %lld\n", name, (long long)bytes);
}

/* An axis of -1 stands for the bytes. */
static void print_measure(const host_program *program, const host_entry *entry, int position,
                          int axis, text *out)
{
    const char *field = identifier_from(out->memory, entry->interface.arrays.items[position].field);
    const char *what = axis < 0 ? "bytes" : "size";
    const char *number = axis < 0 ? "" : arena_format(out->memory, "%d", axis);
    text_format(out,
                "static inline int64_t %s_%s_%s%s(const %s_args *args)\n{\n"
                "    return hlo2ptx_array_%s(%s_program.entries[%d], &args->%s, %d%s%s);\n}\n",
                entry->name, field, what, number, entry->name, what, program->name, entry->source,
                entry->interface.size_fields[0], position, axis < 0 ? "" : ", ", number);
}

static void print_measures(const host_program *program, const host_entry *entry, text *out)
{
    const signature *interface = &entry->interface;
    if (!interface->sizes)
        return;
    text_append(out, "/* Those are for the greatest sizes. These are for the sizes in `args`, "
                     "whose pointers they do\n"
                     " * not read. They give -1 for sizes that a run would refuse. */\n");
    for (int i = 0; i < interface->arrays.count; i++) {
        const size_list sizes = interface->arrays.items[i].sizes;
        for (int axis = 0; axis < sizes.count && i >= interface->parameter_count; axis++)
            if (size_varies(sizes.items[axis]))
                print_measure(program, entry, i, axis, out);
        if (sizes.count)
            print_measure(program, entry, i, -1, out);
    }
    text_append(out, "\n");
}

static bool waits_for_device(const plan_steps *steps)
{
    FOR_EACH (step, steps) {
        if ((*step)->kind == STEP_WHILE || ((*step)->kind == STEP_CHOOSE && !(*step)->is_shortcut))
            return true;
        FOR_EACH (body, &(*step)->bodies)
            if (waits_for_device(body))
                return true;
    }
    return false;
}

/* Ends the declaration of OWNER_WHAT. A macro would also rename whatever else is called so. */
static void print_symbol(const char *owner, const char *what, const char *suffix, text *out)
{
    text_format(out, "\n    __asm__(\"%s_%s%s\");\n\n", owner, what, suffix);
}

static void print_runs(const host_entry *entry, const char *suffix, text *out)
{
    const char *name = entry->name;
    bool waits = false;
    FOR_EACH (variant, &entry->variants)
        waits |= waits_for_device(&variant->program->steps);
    text_format(
        out,
        "/* Puts a run on a CUDA stream, or on the default one for NULL.%s */\n"
        "hlo2ptx_status %s_run(hlo2ptx_instance *instance, const %s_args *on_device, "
        "void *stream)",
        waits ? " This program has a loop or a\n * branch that depends on data, which a graph "
                "decides on the device. The call waits for the\n * stream only if the host has to "
                "decide: with graphs off, a driver from before CUDA 12.4, a\n * custom call or a "
                "collective."
              : " It does not wait.",
        name, name);
    print_symbol(name, "run", suffix, out);
    text_format(out,
                "/* Copies the parameters to the device, runs, waits, and copies the results "
                "back. */\n"
                "hlo2ptx_status %s_run_host(hlo2ptx_instance *instance, const %s_args *on_host)",
                name, name);
    print_symbol(name, "run_host", suffix, out);
}

static void print_ranks(const host_program *program, text *out)
{
    text_format(out, "/* Each rank has a GPU of its own. %s */\n#define %s_RANKS %lld\n\n",
                host_needs_nccl(program)
                    ? "All load the program at once, each with its ncclComm_t as\n * the "
                      "options' `communicator`, and then make the same runs in the same order."
                    : "They never communicate, so the options need only `rank`\n * and "
                      "`rank_count`.",
                in_capitals(arena_format(out->memory, "%s", program->name)),
                (long long)program->rank_count);
}

static void print_load(const host_program *program, const char *suffix, text *out)
{
    if (program->rank_count > 1 || host_needs_nccl(program))
        print_ranks(program, out);
    text_format(out,
                "/* Loads the program on a GPU. %s */\n"
                "hlo2ptx_status %s_load(hlo2ptx_instance **instance, "
                "const hlo2ptx_options *options)",
                program->has_external_weights ? "The options must give the weights."
                                              : "NULL options are the defaults.",
                program->name);
    print_symbol(program->name, "load", suffix, out);
    text_format(out,
                "/* The arrays' names, types and shapes, for bindings. */\n"
                "extern const hlo2ptx_program %s_program",
                program->name);
    print_symbol(program->name, "program", suffix, out);
}

static void print_called(const plan_steps *steps, map *printed, text *out)
{
    FOR_EACH (step, steps) {
        const char *symbol = (*step)->call ? (*step)->call->function->symbol : NULL;
        if (symbol && !map_get(printed, symbol, strlen(symbol))) {
            *map_slot(printed, symbol, strlen(symbol)) = printed;
            text_format(out,
                        "/* A custom call, for the application to define. */\n"
                        "hlo2ptx_status %s(const hlo2ptx_call *call);\n\n",
                        symbol);
        }
        FOR_EACH (body, &(*step)->bodies)
            print_called(body, printed, out);
    }
}

static void print_application_functions(const host_program *program, text *out)
{
    map printed = {.memory = out->memory};
    FOR_EACH (entry, &program->entries)
        print_called(&entry->variants.items[0].program->steps, &printed, out);
}

void print_header(const host_program *program, text *out)
{
    text_format(out, "/* %s, compiled by hlo2ptx for", program->name);
    FOR_EACH (variant, &program->entries.items[0].variants)
        text_format(out, " %s", variant->program->target->architecture);
    text_format(
        out,
        ". Do not edit. */\n"
        "/* If the linker finds no symbol ..._for_header_..., the object is missing or has "
        "another\n * signature: compile your code again with the header that came with it. */\n"
        "#ifndef HLO2PTX_PROGRAM_%s\n#define HLO2PTX_PROGRAM_%s\n\n"
        "#include <hlo2ptx/runtime.h>\n\n"
        "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n",
        program->name, program->name);
    const char *suffix = symbol_suffix(out->memory, program);
    print_load(program, suffix, out);
    print_application_functions(program, out);
    map taken = {.memory = out->memory};
    print_size(program->name, "workspace", host_workspace_bytes(program), &taken, out);
    text_append(out, "\n");

    for (const host_entry *entry = program->entries.items;
         entry < program->entries.items + public_entry_count(program); entry++) {
        print_arguments(entry, out);
        print_boxes(&entry->interface, out);
        print_aliases(&entry->interface, out);
        FOR_EACH (array, &entry->interface.arrays)
            print_size(entry->name, array->field, array->bytes, &taken, out);
        text_append(out, "\n");
        print_measures(program, entry, out);
        print_runs(entry, suffix, out);
    }
    text_append(out, "#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
}
