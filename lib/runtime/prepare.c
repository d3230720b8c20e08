/* A piece that is a weight as it stands goes straight to its place. For any other, the ingredients
 * go to a staging area, and the recipe runs from there. All is on one stream, so the next
 * ingredients cannot overtake it, and the host reads on meanwhile. */
#include "runtime/prepare.h"

#include "runtime/upload.h"

#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { STAGING_ALIGNMENT = 256, PROGRESS_REPORTS = 20, MEGABYTE = 1000000 };

typedef struct {
    const weight_source *from;
    char *device;       /* or NULL */
    XXH3_state_t *hash; /* or NULL */
    uploader upload;
    int64_t read_bytes, total_bytes;

    /* If there are recipes to run. */
    hlo2ptx_instance *recipes;
    void *staging;
    void **arrays;
} preparer;

/* Where an element of a rank's shard lies in the whole, and how many from it on are neighbours in
 * both. The whole may have one more dimension, at the front. */
static int64_t locate_in_whole(const hlo2ptx_array *weight, int64_t rank, int64_t position,
                               int64_t *run)
{
    const int64_t stacked = weight->whole_rank - weight->rank;
    int64_t in_whole = 0, stride = 1, in_run = position, run_length = 1;
    for (int64_t i = weight->whole_rank - 1; i >= 0; i--) {
        const int64_t size = i < stacked ? 1 : weight->sizes[i - stacked];
        const int64_t start = weight->starts ? weight->starts[rank * weight->whole_rank + i] : 0;
        in_whole += (start + position % size) * stride;
        position /= size;
        run_length *= run_length == stride ? size : 1;
        stride *= weight->whole_sizes[i];
    }
    *run = run_length - in_run % run_length;
    return in_whole;
}

static hlo2ptx_status read_shard(const weight_source *from, int64_t number, int64_t first,
                                 int64_t count, element_run to)
{
    while (to.position < count) {
        int64_t run;
        const int64_t start =
            locate_in_whole(from->program->weights[number], from->rank, first + to.position, &run);
        run = run < count - to.position ? run : count - to.position;
        PROPAGATE(hlo2ptx_tensor_read(&from->tensors[number], start, run, to));
        to.position += run;
    }
    return HLO2PTX_OK;
}

static void count_progress(preparer *self, int64_t bytes)
{
    const int64_t step = self->total_bytes / PROGRESS_REPORTS + MEGABYTE, before = self->read_bytes;
    self->read_bytes += bytes;
    if (self->read_bytes / step > before / step || self->read_bytes == self->total_bytes)
        hlo2ptx_log(&self->from->gpu->options, HLO2PTX_LOG_INFO,
                    "%s %lld of %lld MB of the weights of %s", self->device ? "loaded" : "compared",
                    (long long)((self->read_bytes + MEGABYTE - 1) / MEGABYTE),
                    (long long)((self->total_bytes + MEGABYTE - 1) / MEGABYTE),
                    self->from->program->name);
}

/* With no destination, the bytes are only hashed. */
static hlo2ptx_status stream_weight(preparer *self, int64_t number, char *destination)
{
    const hlo2ptx_array *weight = self->from->program->weights[number];
    element_run to = {.type = hlo2ptx_type_named(weight->type)};
    int64_t total = 1;
    for (int64_t i = 0; i < weight->rank; i++)
        total *= weight->sizes[i];
    for (int64_t first = 0, count; first < total; first += count) {
        size_t room;
        PROPAGATE(hlo2ptx_uploader_room(&self->upload, &to.bytes, &room));
        count = 8 * (int64_t)room / to.type->bits;
        count = count < total - first ? count : total - first;
        PROPAGATE(read_shard(self->from, number, first, count, to));
        const int64_t bytes = bytes_of_elements(to.type, count);
        if (self->hash)
            XXH3_128bits_update(self->hash, to.bytes, (size_t)bytes);
        if (destination)
            PROPAGATE(hlo2ptx_uploader_send(
                &self->upload, destination + bytes_of_elements(to.type, first), (size_t)bytes));
        count_progress(self, bytes);
    }
    return hlo2ptx_file_check_unchanged(self->from->tensors[number].file);
}

static int64_t ingredient(const weight_source *from, const hlo2ptx_piece *piece, int64_t position)
{
    return from->preparation->ingredients[piece->first_ingredient + position];
}

static int64_t staged_bytes(const weight_source *from, int64_t number)
{
    const int64_t bytes = from->program->weights[number]->bytes;
    return (bytes + STAGING_ALIGNMENT - 1) / STAGING_ALIGNMENT * STAGING_ALIGNMENT;
}

static hlo2ptx_status make_piece(preparer *self, const hlo2ptx_piece *piece)
{
    const weight_source *from = self->from;
    if (!self->device) {
        for (int64_t i = 0; i < piece->ingredient_count; i++)
            PROPAGATE(stream_weight(self, ingredient(from, piece, i), NULL));
        return HLO2PTX_OK;
    }
    if (piece->recipe < 0)
        return stream_weight(self, ingredient(from, piece, 0), self->device + piece->offset);
    char *place = self->staging;
    for (int64_t i = 0; i < piece->ingredient_count; i++) {
        PROPAGATE(stream_weight(self, ingredient(from, piece, i), place));
        self->arrays[i] = place;
        place += staged_bytes(from, ingredient(from, piece, i));
    }
    self->arrays[piece->ingredient_count] = self->device + piece->offset;
    return hlo2ptx_run(from->preparation->recipes->entries[piece->recipe], self->recipes,
                       self->arrays, NULL);
}

/* The recipes are a program like any other, on the same context and allocator. */
static hlo2ptx_status load_recipes(preparer *self, int64_t staging_bytes, int64_t most_ingredients)
{
    const gpu_device *gpu = self->from->gpu;
    const hlo2ptx_options options = {.size = sizeof options,
                                     .context = gpu->context,
                                     .driver = gpu->options.driver,
                                     .allocate = gpu->options.allocate,
                                     .deallocate = gpu->options.deallocate,
                                     .user = gpu->options.user,
                                     .no_graphs = true,
                                     .no_ordering = true};
    self->arrays = calloc((size_t)most_ingredients + 1, sizeof *self->arrays);
    if (!self->arrays)
        return hlo2ptx_fail_for_memory();
    PROPAGATE(hlo2ptx_gpu_allocate(gpu, &self->staging, (size_t)staging_bytes));
    return hlo2ptx_load(self->from->preparation->recipes, &self->recipes, &options);
}

static hlo2ptx_status make_pieces(preparer *self)
{
    const weight_source *from = self->from;
    const hlo2ptx_piece *pieces = from->preparation->pieces;
    const hlo2ptx_piece *const end = pieces + from->preparation->piece_count;
    int64_t most_bytes = 0, most_ingredients = 0, all_staged_bytes = 0;
    for (const hlo2ptx_piece *piece = pieces; piece < end; piece++) {
        int64_t bytes = 0;
        for (int64_t i = 0; i < piece->ingredient_count; i++) {
            self->total_bytes += from->program->weights[ingredient(from, piece, i)]->bytes;
            bytes += staged_bytes(from, ingredient(from, piece, i));
        }
        all_staged_bytes += bytes;
        if (piece->recipe >= 0 && bytes > most_bytes)
            most_bytes = bytes;
        if (piece->recipe >= 0 && piece->ingredient_count > most_ingredients)
            most_ingredients = piece->ingredient_count;
    }
    PROPAGATE(hlo2ptx_uploader_open(&self->upload, from->gpu, all_staged_bytes));
    if (self->device && most_ingredients)
        PROPAGATE(load_recipes(self, most_bytes, most_ingredients));
    for (const hlo2ptx_piece *piece = pieces; piece < end; piece++)
        PROPAGATE(make_piece(self, piece));
    return HLO2PTX_OK;
}

hlo2ptx_status hlo2ptx_prepare(const weight_source *from, void *device, weights_hash *hash)
{
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_128bits_reset(&state);
    preparer self = {.from = from, .device = device, .hash = hash ? &state : NULL};
    const hlo2ptx_status status = hlo2ptx_uploader_close(&self.upload, make_pieces(&self));
    hlo2ptx_unload(self.recipes);
    hlo2ptx_gpu_free(from->gpu, self.staging);
    free(self.arrays);
    if (hash) {
        const XXH128_hash_t digest = XXH3_128bits_digest(&state);
        *hash = (weights_hash){.low = digest.low64, .high = digest.high64};
    }
    return status;
}
