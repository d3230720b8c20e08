#include "run/loaded.h"

#include "base/activity.h"
#include "program/tables.h"
#include "run/shards.h"

#include <string.h>

static bool check(const loaded_program *self, hlo2ptx_status status)
{
    return status == HLO2PTX_OK || diagnose(self->error, NOWHERE, "%s", hlo2ptx_last_error());
}

bool loaded_each_rank(const loaded_program *self, rank_job *job, void *context)
{
    return on_each_rank(self->rank_count, job, context, self->is_stuck, self->error);
}

static hlo2ptx_status connect_ranks(loaded_program *self, arena *memory)
{
    PROPAGATE(
        hlo2ptx_gpu_open(&self->first_gpu, &(hlo2ptx_options){.driver = self->options.driver}));
    PROPAGATE(hlo2ptx_nccl_open(&self->nccl, &self->first_gpu));
    nccl_communicator *made = NEW_ARRAY(memory, nccl_communicator, self->rank_count);
    PROPAGATE(
        NCCL_CALL(&self->nccl, "connect the devices", create_all, made, self->rank_count, NULL));
    self->communicators = made;
    return HLO2PTX_OK;
}

/* An error comes back as a status, and is reported once with that. */
static void pass_on_warnings(void *listener, hlo2ptx_log_level level, const char *message)
{
    if (level == HLO2PTX_LOG_WARNING)
        observe_warning(listener, "%s", message);
}

static hlo2ptx_status load_rank(void *context, int rank)
{
    const loaded_program *self = context;
    loaded_rank *own = &self->ranks[rank];
    hlo2ptx_options options = HLO2PTX_DEFAULT_OPTIONS;
    options.driver = self->options.driver;
    options.weights_files = self->options.weights_files;
    options.log = pass_on_warnings;
    options.user = (void *)&self->options.listener;
    options.device = options.rank = rank;
    options.rank_count = self->rank_count;
    options.communicator = self->communicators ? self->communicators[rank] : NULL;
    PROPAGATE(hlo2ptx_load(self->tables, &own->instance, &options));

    const signature *interface = &self->entry->interface;
    for (int i = 0; i < interface->arrays.count; i++) {
        const signature_array *array = &interface->arrays.items[i];
        if (is_aliased_result(own->instance->runners->entry, i) && !self->options.separate_aliases)
            own->arrays[i] = own->arrays[array->alias];
        else
            PROPAGATE(hlo2ptx_allocate(own->instance, &own->arrays[i], (size_t)array->bytes));
    }
    return HLO2PTX_OK;
}

bool interface_at_sizes(arena *memory, const host_program *program, hlo_list sizes,
                        signature *interface, diagnostic *error)
{
    *interface = program->entries.items->interface;
    if (!interface->sizes)
        return true;
    const hlo2ptx_program *tables = program_as_data(memory, program, NULL, NULL, error);
    TRY(tables);
    interface->arrays.items = COPY_ARRAY(memory, interface->arrays.items, interface->arrays.count);
    for (int i = 0; i < interface->arrays.count; i++) {
        signature_array *array = &interface->arrays.items[i];
        if ((array->bytes = hlo2ptx_array_bytes(tables->entries[0], sizes.items, i)) < 0)
            return diagnose(error, NOWHERE, "%s", hlo2ptx_last_error());
        int64_t measured[HLO_MAX_RANK];
        for (int axis = 0; axis < array->sizes.count; axis++)
            measured[axis] = hlo2ptx_array_size(tables->entries[0], sizes.items, i, axis);
        if (array->sizes.count)
            array->shape = hlo_array_shape(memory, array->shape->type,
                                           (hlo_list){measured, array->sizes.count});
    }
    return true;
}

static bool choose_tier(loaded_program *self, arena *memory, const host_program *program)
{
    const hlo_list sizes = self->options.sizes;
    const hlo2ptx_entry *tier = hlo2ptx_tier_for(self->tables->entries[0], sizes.items);
    while (self->tables->entries[self->runner] != tier)
        self->runner++;
    host_entry *entry = COPY_ARRAY(memory, &program->entries.items[self->runner], 1);
    TRY(interface_at_sizes(memory, program, sizes, &entry->interface, self->error));
    self->entry = entry;
    const int count = entry->interface.arrays.count;
    for (int i = 0; i < self->rank_count; i++) {
        self->ranks[i].arrays = NEW_ARRAY(memory, void *, count + sizes.count);
        for (int j = 0; j < sizes.count; j++)
            memcpy((void *)&self->ranks[i].arrays[count + j], &sizes.items[j], sizeof *sizes.items);
    }
    return true;
}

bool loaded_open(loaded_program *self, arena *memory, const host_program *program,
                 loaded_options options, diagnostic *error)
{
    *self = (loaded_program){.entry = program->entries.items,
                             .options = options,
                             .error = error,
                             .rank_count = (int)program->rank_count,
                             .ranks = NEW_ARRAY(memory, loaded_rank, program->rank_count),
                             .is_stuck = NEW(memory, bool)};
    self->tables = program_as_data(memory, program, NULL, NULL, error);
    TRY(self->tables && choose_tier(self, memory, program) &&
        (!host_needs_nccl(program) || check(self, connect_ranks(self, memory))) &&
        loaded_each_rank(self, load_rank, self));
    const char *chosen = self->ranks->instance->runners[self->runner].variant->architecture;
    FOR_EACH (variant, &self->entry->variants)
        if (strcmp(variant->program->target->architecture, chosen) == 0)
            self->variant = variant;
    return true;
}

/* Is this a parameter whose memory a result takes? */
static bool is_updated_in_place(const loaded_program *self, int rank, int position)
{
    const int alias = self->entry->interface.arrays.items[position].alias;
    void *const *arrays = self->ranks[rank].arrays;
    return alias > position && arrays[alias] == arrays[position];
}

static hlo2ptx_status unload_rank(void *context, int rank)
{
    const loaded_program *self = context;
    const loaded_rank *own = &self->ranks[rank];
    for (int i = 0; own->instance && i < self->entry->interface.arrays.count; i++)
        if (!is_updated_in_place(self, rank, i))
            hlo2ptx_free(own->instance, own->arrays[i]);
    hlo2ptx_unload(own->instance);
    if (self->communicators)
        (self->error->failed ? self->nccl.call.abort
                             : self->nccl.call.destroy)(self->communicators[rank]);
    return HLO2PTX_OK;
}

void loaded_close(loaded_program *self)
{
    if (*self->is_stuck)
        return;
    loaded_each_rank(self, unload_rank, self);
    hlo2ptx_nccl_close(&self->nccl);
    hlo2ptx_gpu_close(&self->first_gpu);
    *self = (loaded_program){0};
}

/* Most arrays lie on the device as a literal holds them, and need no copy on the way. */
static bool needs_packing(const hlo_shape *shape)
{
    return shape->layout.count || hlo_type_bits(shape->type) < 8;
}

static bool lacks_memory(const loaded_program *self, const signature_array *array)
{
    return diagnose(self->error, NOWHERE, "not enough memory for the %lld bytes of %s",
                    (long long)array->bytes, array->field);
}

/* Moves a rank's array between the host and the device, packing or unpacking it if need be. */
static bool transfer(const loaded_program *self, arena *scratch, int rank, int position, void *host,
                     bool to_device)
{
    const signature_array *array = &self->entry->interface.arrays.items[position];
    const size_t bytes = (size_t)array->bytes;
    if (bytes == 0)
        return true;
    hlo_literal literal = {.shape = array->shape, .data = host};
    void *packed = needs_packing(array->shape) ? arena_try_allocate(scratch, bytes, 1) : host;
    if (!packed)
        return lacks_memory(self, array);
    hlo2ptx_instance *instance = self->ranks[rank].instance;
    void *device = self->ranks[rank].arrays[position];
    if (to_device) {
        if (packed != host)
            hlo_literal_pack(&literal, packed);
        return check(self, hlo2ptx_copy_to_device(instance, device, packed, bytes));
    }
    TRY(check(self, hlo2ptx_copy_to_host(instance, packed, device, bytes)));
    if (packed != host)
        hlo_literal_unpack(&literal, packed);
    return true;
}

typedef bool shard_action(const loaded_program *self, arena *scratch, int rank, int position,
                          const hlo_literal *whole);

static bool for_each_shard(const loaded_program *self, int position, const hlo_literal *whole,
                           shard_action *act)
{
    bool succeeded = true;
    for (int rank = 0; rank < self->rank_count && succeeded; rank++) {
        arena *scratch = arena_create();
        succeeded = act(self, scratch, rank, position, whole);
        arena_destroy(scratch);
    }
    return succeeded;
}

static bool write_shard(const loaded_program *self, arena *scratch, int rank, int position,
                        const hlo_literal *whole)
{
    const signature_array *array = &self->entry->interface.arrays.items[position];
    const hlo_literal *shard = shard_of(scratch, whole, array->shape, array->boxes, rank);
    return shard ? transfer(self, scratch, rank, position, shard->data, true)
                 : lacks_memory(self, array);
}

static const hlo_literal *fetch_shard(const loaded_program *self, arena *scratch, int rank,
                                      int position)
{
    const signature_array *array = &self->entry->interface.arrays.items[position];
    const hlo_literal *shard = hlo_literal_create(scratch, array->shape);
    if (!shard)
        lacks_memory(self, array);
    return shard && transfer(self, scratch, rank, position, shard->data, false) ? shard : NULL;
}

static bool read_shard(const loaded_program *self, arena *scratch, int rank, int position,
                       const hlo_literal *whole)
{
    const hlo_boxes boxes = self->entry->interface.arrays.items[position].boxes;
    if (!is_first_holder(boxes, rank))
        return true;
    if (boxes.starts.count == 0)
        return transfer(self, scratch, rank, position, whole->data, false);
    const hlo_literal *shard = fetch_shard(self, scratch, rank, position);
    TRY(shard);
    put_shard((hlo_literal *)whole, shard, boxes, rank);
    return true;
}

static bool check_shard(const loaded_program *self, arena *scratch, int rank, int position,
                        const hlo_literal *whole)
{
    const signature_array *array = &self->entry->interface.arrays.items[position];
    if (is_updated_in_place(self, rank, position))
        return true;
    const hlo_literal *written = shard_of(scratch, whole, array->shape, array->boxes, rank);
    const hlo_literal *now = fetch_shard(self, scratch, rank, position);
    TRY(now && (written || lacks_memory(self, array)));
    return hlo_literal_equal(now, written) ||
           diagnose_internal(self->error, NOWHERE, "the program wrote to its parameter %s",
                             array->field);
}

bool loaded_write(const loaded_program *self, int position, const hlo_literal *array)
{
    return for_each_shard(self, position, array, write_shard);
}

const hlo_literal *loaded_read(const loaded_program *self, arena *memory, int position)
{
    const signature_array *array = &self->entry->interface.arrays.items[position];
    const hlo_literal *whole = hlo_literal_create(memory, signature_whole_shape(memory, array));
    if (!whole)
        lacks_memory(self, array);
    return whole && for_each_shard(self, position, whole, read_shard) ? whole : NULL;
}

bool loaded_check_unchanged(const loaded_program *self, int position, const hlo_literal *written)
{
    return for_each_shard(self, position, written, check_shard);
}

hlo2ptx_status loaded_submit(const loaded_rank *own, void *stream)
{
    return hlo2ptx_run(own->instance->runners->entry, own->instance, own->arrays, stream);
}

static hlo2ptx_status run_rank(void *context, int rank)
{
    const loaded_program *self = context;
    const loaded_rank *own = &self->ranks[rank];
    PROPAGATE(loaded_submit(own, NULL));
    const hlo2ptx_status status = hlo2ptx_synchronize(own->instance, NULL);
    return status == HLO2PTX_CHECK_FAILED && self->options.ignores_checks ? HLO2PTX_OK : status;
}

bool loaded_run(const loaded_program *self)
{
    void (*reset_counters)(void) = SIMULATOR_FUNCTION(self, hlo2ptx_sim_reset_counters);
    if (reset_counters)
        reset_counters();
    return loaded_each_rank(self, run_rank, (void *)self);
}

report loaded_report(const loaded_program *self, arena *memory)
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
