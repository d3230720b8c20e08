#include "kernel/matrix/gathered.h"

#include "base/integer.h"
#include "hlo/query.h"
#include "kernel/matrix/engine.h"

typedef const index_expression *expression;

enum { MOST_GROUPS = 1024, MOST_VALUES = 4, DEEPEST_TABLED = 1 << 17 };

typedef struct {
    index_context *context;
    operand_place place;
    expression group;
    gathered_sides found;
} gather_search;

/* Finding */

static bool changes_within_slice(gather_search *search, expression group)
{
    FOR_EACH (coordinate, group->point)
        if (index_at(*coordinate, search->place.depth, 0) !=
            index_at(*coordinate, search->place.depth, RAW_SLICE_DEPTH / 2 - 1))
            return true;
    return false;
}

/* Does a gather's operand move along the depth only by the one group? */
static bool picks_group(gather_search *search, index_read read, bool *has_group)
{
    const index_point *point =
        index_reads_of(search->context, read.array, read.point, NULL).items[0].point;
    for (int i = 0; i < point->count; i++) {
        expression group = point->items[i];
        if (!mentions_variable(group, search->place.depth))
            continue;
        REQUIRE(read.array->attributes->mark != HLO_MARK_READS_DENSE); /* not all groups exist */
        REQUIRE(group->kind == INDEX_ELEMENT && group->array == hlo_operand(read.array, 1) &&
                group->high < MOST_GROUPS && !mentions_variable(group, search->place.line) &&
                changes_within_slice(search, group));
        if (!search->group) {
            search->group = group;
            search->found.gather = read.array;
            search->found.dimension = i;
            search->found.groups = group->high + 1;
        }
        REQUIRE(group == search->group);
        *has_group = true;
    }
    return true;
}

static bool is_of_group_and_line(gather_search *search, index_read read, bool *has_group)
{
    if (read.array->opcode == HLO_GATHER)
        return picks_group(search, read, has_group);
    if (read.array->operands.count == 0)
        return !moves_with_variable(search->context, read.array, read.point, search->place.depth);
    const index_reads reads = index_reads_of(search->context, read.array, read.point, NULL);
    FOR_EACH (each, &reads)
        REQUIRE(is_of_group_and_line(search, *each, has_group));
    return true;
}

static bool can_be_tabled(gather_search *search, index_read read)
{
    gather_search trial = *search;
    bool has_group = false;
    const int bits = hlo_type_bits(hlo_type_of(read.array));
    REQUIRE(bits >= 8 && bits <= 32 && is_of_group_and_line(&trial, read, &has_group) && has_group);
    *search = trial;
    return true;
}

static bool only_widens(const hlo_instruction *x)
{
    return x->opcode == HLO_CONVERT && planes_of(x) > planes_of(hlo_operand(x, 0)) &&
           hlo_type_bytes(hlo_type_of(hlo_operand(x, 0))) < 4;
}

static void find_values(gather_search *search, const raw_operand *raw, index_read read)
{
    const hlo_instruction *x = read.array;
    if (x == raw->codes || x->operands.count == 0)
        return;
    const bool has_code = is_made_from_code(raw, x);
    if (!has_code && !hlo_is_free_move(x) && !only_widens(x) && can_be_tabled(search, read)) {
        PUSH(search->context->memory, &search->found.values, x);
        return;
    }
    const index_reads reads = formula_reads(search->context, read);
    for (int i = 0; i < reads.count && (has_code || x->opcode != HLO_GATHER); i++)
        find_values(search, raw, reads.items[i]);
}

/* A value might also be read at some other place, where it is not of the group. */
void find_gathered_sides(index_context *context, raw_operand *raw, index_read element,
                         operand_place place)
{
    gather_search search = {context, place};
    find_values(&search, raw, element);
    if (!search.group || search.found.values.count > MOST_VALUES ||
        place.depth->high >= DEEPEST_TABLED)
        return;
    raw->gathered = search.found;
    index_reads reads = {0};
    raw_sides_of(context, raw, element, NULL, &reads);
    if (reads.count != search.found.values.count ||
        group_of_element(context, raw, element) != search.group)
        raw->gathered = (gathered_sides){0};
}

bool is_gathered_value(const gathered_sides *gathered, const hlo_instruction *x)
{
    FOR_EACH (value, &gathered->values)
        if (*value == x)
            return true;
    return false;
}

static expression group_under(index_context *context, const gathered_sides *gathered,
                              index_read read)
{
    if (read.array->operands.count == 0)
        return NULL;
    const index_reads reads = index_reads_of(context, read.array, read.point, NULL);
    if (read.array->opcode == HLO_GATHER)
        return read.array == gathered->gather ? reads.items[0].point->items[gathered->dimension]
                                              : NULL;
    expression group = NULL;
    for (int i = 0; i < reads.count && !group; i++)
        group = group_under(context, gathered, reads.items[i]);
    return group;
}

expression group_of_element(index_context *context, const raw_operand *raw, index_read element)
{
    index_reads values = {0};
    raw_sides_of(context, raw, element, NULL, &values);
    return group_under(context, &raw->gathered, values.items[0]);
}

/* The tables */

static int count_planes(const raw_operand *raw)
{
    int planes = 0;
    FOR_EACH (value, &raw->gathered.values)
        planes += planes_of(*value);
    return planes;
}

/* With an odd pitch, the threads that store the runs of one group meet in no bank. */
side_tables plan_side_tables(const raw_operand *raw, const kernel_config *config)
{
    side_tables tables = {count_planes(raw), config->rows / TABLE_ROW_LINES,
                          (int)raw->gathered.groups | 1,
                          raw->gathered.groups <= UINT8_MAX + 1 ? HLO_U8 : HLO_U16};
    if (!tables.planes)
        return (side_tables){0};
    tables.groups_offset = tables.planes * tables.runs * tables.pitch * TABLE_ROW_BYTES;
    tables.bytes =
        tables.groups_offset + (int)round_up(index_depth(raw->source.product), config->depth) *
                                   hlo_type_bytes(tables.group_type);
    return tables;
}

/* Eight rows of any groups take about two and a half passes over the banks, and those of one group
 * take one. Which they are is data. */
double looked_up_bytes(const raw_operand *raw)
{
    static const double typical_passes = 1.5;
    return (raw->table ? 4 : 0) + 2 * typical_passes * count_planes(raw);
}
