/* A module for several devices comes in one of two views. In JAX's, arrays are whole except inside
 * manual regions, and annotations are only wishes. In one that XLA has partitioned, every array is
 * a partition's own, and annotations say what part that is. */
#include "base/integer.h"
#include "hlo/domain.h"
#include "hlo/query.h"
#include "hlo/shape_tree.h"
#include "passes/passes.h"
#include "passes/support.h"
#include "ranks/localiser.h"
#include "ranks/ranks.h"

enum { MOST_NOTES = 5 };

void add_note(localiser *self, const hlo_instruction *site, const char *format, ...)
{
    if (!self->notes || self->note_count++ >= MOST_NOTES)
        return;
    va_list arguments;
    va_start(arguments, format);
    diagnostic note = {0};
    refuse(&note, site, "%s", arena_vformat(self->pass.scratch, format, arguments));
    va_end(arguments);
    text_format(self->notes, "%s: note: %s\n", *note.place ? note.place : "hlo2ptx", note.message);
}

bool read_shardings(localiser *self, const hlo_instruction *instruction, hlo_shardings *out)
{
    arena *scratch = self->pass.scratch;
    const char *spelling = instruction->origin.sharding ? instruction->origin.sharding : "{}";
    const source_file file = {"sharding", spelling, strlen(spelling)};
    diagnostic fault = {0};
    scanner in = scan_start(&file, &fault);
    *out = (hlo_shardings){0};
    if (!parse_shardings(scratch, &in, out))
        return refuse(self->pass.error, instruction, "in this sharding, %s", fault.message);

    const int count = hlo_leaf_count(instruction->shape);
    for (const bool is_for_all = out->count == 1; is_for_all && out->count < count;)
        PUSH(scratch, out, out->items[0]);
    if (count && out->count != count)
        return refuse(self->pass.error, instruction, "there are %d shardings for %d arrays",
                      out->count, count);
    out->count = count;
    FOR_EACH (each, out)
        if (each->form == HLO_TILED && self->partitions && each->holders.count != self->partitions)
            return refuse(self->pass.error, instruction,
                          "this sharding is for %d devices, but the module has %d partitions",
                          each->holders.count, (int)self->partitions);
    return true;
}

typedef struct {
    hlo_instructions edges, involved; /* of manual regions; and those that involve ranks */
    const hlo_instruction *wish;      /* the first that asks to be divided */
} survey;

static bool asks_to_be_divided(const hlo_instruction *instruction)
{
    const char *sharding = instruction->origin.sharding;
    return sharding && strstr(sharding, "devices=") &&
           (instruction->opcode == HLO_PARAMETER ||
            (instruction->opcode == HLO_CUSTOM_CALL && hlo_is_annotation(instruction)));
}

static survey take_survey(const localiser *self)
{
    arena *scratch = self->pass.scratch;
    survey found = {0};
    const hlo_computations all = hlo_reachable_computations(scratch, self->pass.module);
    FOR_EACH (computation, &all)
        HLO_FOR_EACH_INSTRUCTION (each, *computation) {
            if (is_conversion(each))
                PUSH(scratch, &found.edges, each);
            else if (hlo_involves_ranks(each))
                PUSH(scratch, &found.involved, each);
            else if (!found.wish && asks_to_be_divided(each))
                found.wish = each;
        }
    return found;
}

/* Each conversion then has the sharding of its whole array. Without Shardy, JAX annotates the
 * operand of one that enters a region, and the conversion itself as manual. */
static bool apply_sharding_domains(localiser *self, hlo_instructions edges)
{
    const hlo_computations all = hlo_reachable_computations(self->pass.scratch, self->pass.module);
    FOR_EACH (computation, &all)
        if (hlo_has_borders(*computation))
            TRY(hlo_verify_domains(*computation, &hlo_sharding_kind, self->pass.error) &&
                hlo_remove_domains(*computation, &hlo_sharding_kind, self->pass.error));
    FOR_EACH (edge, &edges) {
        const char **own = &(*edge)->origin.sharding;
        if (hlo_is_to_local(*edge) && (!*own || strstr(*own, "manual")))
            *own = hlo_operand(*edge, 0)->origin.sharding;
    }
    return true;
}

static bool count_holders(localiser *self, const hlo_instruction *annotated, int64_t *least)
{
    hlo_shardings shardings;
    TRY(read_shardings(self, annotated, &shardings));
    FOR_EACH (each, &shardings)
        *least = maximum(*least, each->holders.count);
    return true;
}

/* JAX's HLO states no numbers of devices, so one that is left at 1 is the least that will do. */
static bool count_devices(localiser *self, const survey *found)
{
    hlo_module *module = self->pass.module;
    int64_t least[HLO_OF_RANKS + 1] = {1, 1, 1, 1};
    FOR_EACH (edge, &found->edges)
        TRY(count_holders(self, *edge, &least[HLO_OF_PARTITIONS]));
    if (found->edges.count && found->wish)
        TRY(count_holders(self, found->wish, &least[HLO_OF_PARTITIONS]));
    FOR_EACH (each, &found->involved) {
        int64_t *count = &least[hlo_group_mode_of(*each)];
        FOR_EACH (member, &(*each)->attributes->replica_groups.members)
            *count = maximum(*count, minimum(*member, HLO_MAX_RANKS) + 1);
    }
    if (module->replica_count == 1)
        module->replica_count = maximum(least[HLO_OF_REPLICAS], least[HLO_OF_WHOLE_REPLICAS]);
    if (module->partition_count == 1)
        module->partition_count = maximum(
            least[HLO_OF_PARTITIONS], ceiling_divide(least[HLO_OF_RANKS], module->replica_count));
    self->replicas = module->replica_count;
    self->partitions = module->partition_count;
    return hlo_rank_count(module) <= HLO_MAX_RANKS ||
           refuse(self->pass.error, module->entry->root,
                  "the module is for more devices than the limit of %d", HLO_MAX_RANKS);
}

/* Outside manual regions, only the partitioner's output tells partitions apart. If it has no need
 * to, the name that it gives the entry is all there is to go by. */
static bool is_partitioned(const localiser *self, const survey *found)
{
    REQUIRE(self->partitions > 1 && found->edges.count == 0);
    FOR_EACH (each, &found->involved)
        if ((*each)->opcode == HLO_PARTITION_ID || hlo_group_mode_of(*each) != HLO_OF_REPLICAS)
            return true;
    const char *name = self->pass.module->entry->name;
    return name && strstr(name, "_spmd");
}

static bool ranks_differ(const localiser *self)
{
    FOR_EACH (boxes, &self->pass.module->boxes)
        if (boxes->starts.count)
            return true;
    return take_survey(self).involved.count > 0;
}

/* Regions that divide no array and tell no ranks apart are mere annotations. */
static bool has_regions(const survey *found)
{
    FOR_EACH (edge, &found->edges)
        if (found->involved.count ||
            !hlo_shape_compatible((*edge)->shape, hlo_operand(*edge, 0)->shape))
            return true;
    return false;
}

static void note_wish(localiser *self, const survey *found)
{
    if (found->wish && !has_regions(found))
        add_note(self, found->wish,
                 "this sharding is ignored, and each device that runs the program holds every "
                 "array whole; only what is inside a shard_map is divided");
}

static bool localise(localiser *self)
{
    hlo_module *module = self->pass.module;
    survey found = take_survey(self);
    if (!found.edges.count && !found.involved.count && hlo_rank_count(module) == 1) {
        note_wish(self, &found);
        return true;
    }
    self->pass.changed = true;
    TRY(apply_sharding_domains(self, found.edges) && finish_at_once(self));
    found = take_survey(self);
    TRY(count_devices(self, &found));
    if (is_partitioned(self, &found)) {
        TRY(number_ranks(self) && read_interface(self));
    } else {
        note_wish(self, &found);
        const bool divides = has_regions(&found);
        TRY(number_ranks(self) && (!divides || divide_interface(self)) && expand_conversions(self));
    }
    TRY(place_boxes(self));
    if (!ranks_differ(self))
        module->replica_count = 1;
    if (module->replica_count == 1)
        module->boxes.count = 0;
    return true;
}

static bool localise_once(localiser *self)
{
    if (self->pass.module->is_localised)
        return true;
    self->pass.module->is_localised = true;
    TRY(localise(self));
    if (self->note_count > MOST_NOTES)
        text_format(self->notes, "hlo2ptx: note: and %d more like those\n",
                    self->note_count - MOST_NOTES);
    return true;
}

bool localise_module(hlo_module *module, text *notes, diagnostic *error)
{
    localiser self = {{module, NULL, arena_create(), error}, notes};
    const bool succeeded = localise_once(&self);
    arena_destroy(self.pass.scratch);
    return succeeded;
}

bool localise_ranks(pass_context *pass)
{
    localiser self = {*pass};
    const bool succeeded = localise_once(&self);
    pass->changed = self.pass.changed;
    return succeeded;
}
