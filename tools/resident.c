#include "tools/resident.h"

#include "base/activity.h"
#include "tools/progress.h"

#include <dlfcn.h>
#include <string.h>

#define IMPORT(function) {#function, (void (*)(void))(function)}

static const object_import runtime_functions[] = {
    IMPORT(hlo2ptx_load),        IMPORT(hlo2ptx_run),       IMPORT(hlo2ptx_run_host),
    IMPORT(hlo2ptx_stub_submit), IMPORT(hlo2ptx_stub_read),
};

/* One of the simulator's own functions, or NULL on a GPU. */
#define SIMULATOR_FUNCTION(self, function) \
    ((__typeof__(&(function)))dlsym((self)->instance->gpu.library, #function))

bool resident_check(const resident *self, hlo2ptx_status status)
{
    return status == HLO2PTX_OK || diagnose(self->error, NOWHERE, "%s", hlo2ptx_last_error());
}

static void *entry_point(const resident *self, arena *memory, const char *verb)
{
    return object_symbol(self->object, arena_format(memory, "%s_%s", self->entry->name, verb),
                         self->error);
}

static bool load_program(resident *self, arena *memory, byte_span object,
                         const resident_options *wishes)
{
    self->object = object_load(object, runtime_functions, COUNT_OF(runtime_functions), self->error);
    TRY(self->object);
    hlo2ptx_status (*load)(hlo2ptx_instance **, const hlo2ptx_options *);
    load = (__typeof__(load))entry_point(self, memory, "load");
    self->run = (__typeof__(self->run))entry_point(self, memory, "run");
    TRY(load && self->run);

    hlo2ptx_options options = HLO2PTX_DEFAULT_OPTIONS;
    options.driver = wishes->driver;
    options.weights = wishes->weights.bytes;
    options.weights_bytes = wishes->weights.size;
    TRY(resident_check(self, load(&self->instance, &options)));
    self->runner = self->instance->runners;
    FOR_EACH (variant, &self->entry->variants)
        if (strcmp(variant->program->device->architecture, hlo2ptx_architecture(self->instance)) ==
            0)
            self->variant = variant;
    return true;
}

bool resident_open(resident *self, arena *memory, const host_program *program, byte_span object,
                   resident_options options, diagnostic *error)
{
    const signature *interface = &program->entries.items[0].interface;
    *self = (resident){.entry = program->entries.items,
                       .error = error,
                       .arrays = NEW_ARRAY(memory, void *, interface->arrays.count)};
    TRY(load_program(self, memory, object, &options));
    for (int i = 0; i < interface->arrays.count; i++) {
        const signature_array *array = &interface->arrays.items[i];
        if (is_aliased_result(self->runner->entry, i) && !options.separate_aliases)
            self->arrays[i] = self->arrays[array->alias];
        else
            TRY(resident_check(
                self, hlo2ptx_allocate(self->instance, &self->arrays[i], (size_t)array->bytes)));
    }
    return true;
}

/* Is this a parameter whose memory a result takes? */
static bool is_updated_in_place(const resident *self, int position)
{
    const int alias = self->entry->interface.arrays.items[position].alias;
    return alias > position && self->arrays[alias] == self->arrays[position];
}

void resident_close(resident *self)
{
    for (int i = 0; self->instance && i < self->entry->interface.arrays.count; i++)
        if (!is_updated_in_place(self, i))
            hlo2ptx_free(self->instance, self->arrays[i]);
    hlo2ptx_unload(self->instance);
    object_unload(self->object);
    *self = (resident){0};
}

/* Most arrays lie on the device as a literal holds them, and need no copy on the way. */
static bool needs_packing(const hlo_shape *shape)
{
    return shape->layout.count || hlo_type_bits(shape->type) < 8;
}

static bool lacks_memory(const resident *self, const signature_array *array)
{
    return diagnose(self->error, NOWHERE, "not enough memory for the %lld bytes of %s",
                    (long long)array->bytes, array->field);
}

/* Moves an array between the host and the device, packing or unpacking it if need be. */
static bool transfer(const resident *self, arena *scratch, int position, void *host, bool to_device)
{
    const signature_array *array = &self->entry->interface.arrays.items[position];
    const size_t bytes = (size_t)array->bytes;
    hlo_literal literal = {.shape = array->shape, .data = host};
    void *packed = needs_packing(array->shape) ? arena_try_allocate(scratch, bytes, 1) : host;
    if (!packed)
        return lacks_memory(self, array);
    void *device = self->arrays[position];
    if (to_device) {
        if (packed != host)
            hlo_literal_pack(&literal, packed);
        return resident_check(self, hlo2ptx_copy_to_device(self->instance, device, packed, bytes));
    }
    TRY(resident_check(self, hlo2ptx_copy_to_host(self->instance, packed, device, bytes)));
    if (packed != host)
        hlo_literal_unpack(&literal, packed);
    return true;
}

static bool transfer_array(const resident *self, int position, void *host, bool to_device)
{
    if (self->entry->interface.arrays.items[position].bytes == 0)
        return true;
    arena *scratch = arena_create();
    const bool succeeded = transfer(self, scratch, position, host, to_device);
    arena_destroy(scratch);
    return succeeded;
}

bool resident_write(const resident *self, int position, const hlo_literal *array)
{
    return transfer_array(self, position, array->data, true);
}

const hlo_literal *resident_read(const resident *self, arena *memory, int position)
{
    const signature_array *array = &self->entry->interface.arrays.items[position];
    const hlo_literal *literal = hlo_literal_create(memory, array->shape);
    if (!literal)
        lacks_memory(self, array);
    return literal && transfer_array(self, position, literal->data, false) ? literal : NULL;
}

bool resident_check_unchanged(const resident *self, int position, const hlo_literal *written)
{
    if (is_updated_in_place(self, position))
        return true;
    arena *scratch = arena_create();
    const hlo_literal *now = resident_read(self, scratch, position);
    const bool is_unchanged = now && hlo_literal_equal(now, written);
    arena_destroy(scratch);
    return is_unchanged ||
           diagnose_internal(self->error, NOWHERE, "the program wrote to its parameter %s",
                             self->entry->interface.arrays.items[position].field);
}

bool resident_run(const resident *self)
{
    void (*reset_counters)(void) = SIMULATOR_FUNCTION(self, hlo2ptx_sim_reset_counters);
    if (reset_counters)
        reset_counters();
    arena *scratch = arena_create();
    const report planned = report_from_plan(scratch, self->variant->program);
    progress_say("running on %s", hlo2ptx_device_name(self->instance));
    progress_count_launches(SIMULATOR_FUNCTION(self, hlo2ptx_sim_launches),
                            report_launches(&planned));
    arena_destroy(scratch);
    return resident_check(self, self->run(self->instance, self->arrays, NULL)) &&
           resident_check(self, hlo2ptx_synchronize(self->instance, NULL));
}

report resident_report(const resident *self, arena *memory)
{
    const hlo2ptx_sim_counters *(*counters)(size_t) =
        SIMULATOR_FUNCTION(self, hlo2ptx_sim_kernel_counters);
    if (!counters)
        return report_from_plan(memory, self->variant->program);
    report figures = {.program = self->variant->program, .is_counted = true};
    for (size_t i = 0; counters(i); i++) {
        hlo2ptx_sim_counters kernel = *counters(i);
        kernel.name = arena_format(memory, "%s", kernel.name);
        PUSH(memory, &figures.kernels, kernel);
    }
    return figures;
}
