#include "parse/shardy.h"

#include "base/integer.h"
#include "hlo/query.h"
#include "hlo/tuple.h"
#include "hlo/visitor.h"

/* Passes over the "#sdy.name" before an attribute's bracket, if it is there. */
static void skip_heading(scanner *in)
{
    if (scan_accept(in, '#'))
        scan_name(in, "the name of an attribute", &(span){0});
}

static const mesh *parse_bracketed_mesh(arena *memory, scanner *in)
{
    mesh *made = NEW(memory, mesh);
    return scan_expect(in, '<') && parse_mesh(memory, in, made) && scan_expect(in, '>') ? made
                                                                                        : NULL;
}

bool parse_shardy_mesh(scanner *in, span name, map *meshes)
{
    skip_heading(in);
    const mesh *made = parse_bracketed_mesh(meshes->memory, in);
    *map_slot(meshes, name.characters, name.length) = (void *)made;
    return made;
}

static const mesh *parse_mesh_or_name(scanner *in, const map *meshes)
{
    if (scan_accept_word(in, "mesh") || scan_accept_word(in, "#sdy.mesh"))
        return parse_bracketed_mesh(meshes->memory, in);
    span name;
    if (!scan_expect(in, '@'))
        return NULL;
    const bool is_quoted = scan_accept(in, '"');
    if (!scan_name(in, "the name of a mesh", &name) || (is_quoted && !scan_expect(in, '"')))
        return NULL;
    const mesh *found = map_get(meshes, name.characters, name.length);
    if (!found)
        scan_fails(in, name.characters, "there is no mesh named '%.*s'", SPAN_TEXT(name));
    return found;
}

static bool has_axis(mesh_axes axes, int number)
{
    FOR_EACH (axis, &axes)
        if (axis->axis == number)
            return true;
    return false;
}

/* {"x"}, or the same inside #sdy<manual_axes...>. */
static bool parse_manual_axes(arena *memory, scanner in, const mesh *within, mesh_axes *axes)
{
    skip_heading(&in);
    if (scan_accept(&in, '<'))
        scan_accept_word(&in, "manual_axes");
    return parse_mesh_axes(memory, &in, within, axes);
}

/* ", replicated={...}, unreduced={...}>". Other axes are replicated in any case. So are unreduced
 * ones that are not manual, since every rank then has the sum. */
static bool parse_other_axes(arena *memory, scanner *in, const mesh *within, mesh_axes manual,
                             mesh_axes *unreduced)
{
    while (scan_accept(in, ',')) {
        span name;
        mesh_axes axes = {0};
        TRY(scan_key(in, &name) && parse_mesh_axes(memory, in, within, &axes));
        if (span_is(name, "replicated"))
            continue;
        if (!span_is(name, "unreduced"))
            return scan_fails(in, name.characters, "expected replicated or unreduced axes");
        FOR_EACH (axis, &axes)
            if (has_axis(manual, axis->axis))
                PUSH(memory, unreduced, *axis);
    }
    return scan_expect(in, '>');
}

static bool parse_one(scanner *in, map *meshes, const scanner *manual_axes, hlo_shardings *out,
                      int64_t *device_count)
{
    arena *memory = meshes->memory;
    const mesh *within = parse_mesh_or_name(in, meshes);
    mesh_axes manual = {0}, dividing = {0}, unreduced = {0};
    TRY(within && (!manual_axes || parse_manual_axes(memory, *manual_axes, within, &manual)));
    *device_count = maximum(*device_count, within->devices.count);

    const scanner start = *in;
    VECTOR(int64_t) tiles = {0};
    TRY(scan_expect(in, ',') && scan_expect(in, '['));
    while (scan_next_item(in, ']', tiles.count)) {
        mesh_axes axes = {0};
        TRY(parse_mesh_axes(memory, in, within, &axes));
        TRY(*in->at != 'p' || scan_name(in, "a priority", &(span){0}));
        PUSH(memory, &tiles, 1);
        FOR_EACH (axis, &axes)
            if (!manual_axes || has_axis(manual, axis->axis)) {
                PUSH(memory, &dividing, *axis);
                LAST(&tiles) = minimum(LAST(&tiles) * axis->size, INT32_MAX);
            }
    }
    hlo_list holders;
    TRY(scan_is_well(in) && parse_other_axes(memory, in, within, manual, &unreduced) &&
        arrange_mesh(memory, &start, within, dividing, &holders));
    PUSH(memory, out, hlo_tiled_sharding((hlo_list){tiles.items, tiles.count}, holders));
    return !unreduced.count || group_mesh(memory, &start, within, unreduced, &LAST(out).addends);
}

bool parse_shardy_shardings(scanner *in, map *meshes, const scanner *manual_axes,
                            hlo_shardings *out, int64_t *device_count)
{
    skip_heading(in);
    if (scan_accept(in, '<') && *in->at != '[')
        return parse_one(in, meshes, manual_axes, out, device_count);
    TRY(scan_expect(in, '['));
    for (int count = 0; scan_next_item(in, ']', count); count++)
        TRY(scan_expect(in, '<') && parse_one(in, meshes, manual_axes, out, device_count));
    return scan_is_well(in);
}

/* In HLO */

typedef struct {
    arena *scratch;
    const char *module_attributes;
    map meshes;
    diagnostic within; /* of an attribute's text, which has no place in the module's */
} call_reader;

static scanner scan_text(call_reader *self, const char *characters)
{
    source_file *file = NEW(self->scratch, source_file);
    *file = (source_file){"attribute", characters, strlen(characters)};
    return scan_start(file, &self->within);
}

/* The value under a name in {name=value,...}, unquoted; or "". */
static scanner scan_attribute(call_reader *self, const char *attributes, const char *wanted)
{
    scanner in = scan_text(self, attributes ? attributes : "{}");
    span name;
    scan_expect(&in, '{');
    for (int count = 0; scan_next_item(&in, '}', count) && scan_key(&in, &name); count++) {
        const char *unquoted;
        if (span_is(name, wanted))
            return *in.at == '"' && scan_string(&in, self->scratch, &unquoted)
                       ? scan_text(self, unquoted)
                       : in;
        if (!scan_verbatim(&in, &(span){0}))
            break;
    }
    return scan_text(self, "");
}

static bool read_meshes(call_reader *self)
{
    scanner in = scan_attribute(self, self->module_attributes, "xla.sdy.meshes");
    if (self->meshes.count || !scan_accept(&in, '{'))
        return scan_is_well(&in);
    span name;
    for (int count = 0; scan_next_item(&in, '}', count); count++)
        TRY(scan_key(&in, &name) && parse_shardy_mesh(&in, name, &self->meshes));
    return scan_is_well(&in);
}

static bool read_shardings(call_reader *self, const hlo_instruction *call, const char *name,
                           hlo_shardings *shardings)
{
    const char *attributes = call->origin.frontend_attributes;
    scanner in = scan_attribute(self, attributes, name);
    const scanner axes = scan_attribute(self, attributes, "xla.sdy.manual_axes");
    return read_meshes(self) && parse_shardy_shardings(&in, &self->meshes, &axes, shardings,
                                                       &call->parent->module->partition_count);
}

static bool keeps_shapes(const hlo_instruction *call)
{
    REQUIRE(hlo_result_count(call) == call->operands.count);
    for (int i = 0; i < call->operands.count; i++)
        REQUIRE(hlo_shape_compatible(hlo_operand(call, i)->shape, hlo_result_shape(call, i)));
    return true;
}

static hlo_instruction *translate_call(void *context, hlo_builder *builder, hlo_instruction *call)
{
    call_reader *self = context;
    const char *target = call->attributes->custom_call_target;
    if (strcmp(target, "xla.sdy.ShardingGroup") == 0 && hlo_is_tuple(call->shape) &&
        call->shape->elements.count == 0)
        return hlo_tuple(builder, (hlo_instructions){0});
    const bool enters = strcmp(target, "xla.sdy.GlobalToLocalShape") == 0;
    if (!enters && strcmp(target, "xla.sdy.LocalToGlobalShape") != 0)
        return NULL;
    const char *name = enters ? "xla.sdy.in_shardings" : "xla.sdy.out_shardings";
    const int count = call->operands.count;
    hlo_shardings shardings = {0};
    if (!read_shardings(self, call, name, &shardings) || shardings.count != count ||
        hlo_result_count(call) != count) {
        if (!keeps_shapes(call)) /* or else it divides nothing, whatever it says */
            diagnose(builder->error, call->origin.where, "%s: %s", name,
                     self->within.failed ? self->within.message
                                         : "there must be one for each operand and result");
        self->within = (diagnostic){0};
        return NULL;
    }

    builder->origin.frontend_attributes = builder->origin.sharding = NULL;
    hlo_instructions results = {0};
    for (int i = 0; i < count; i++)
        PUSH(self->scratch, &results,
             hlo_region_edge(builder, enters ? HLO_TO_LOCAL_TARGET : HLO_TO_GLOBAL_TARGET,
                             hlo_operand(call, i), shardings.items[i], hlo_result_shape(call, i)));
    return hlo_is_tuple(call->shape) ? hlo_tuple(builder, results) : results.items[0];
}

bool translate_shardy_calls(hlo_module *module, span module_attributes, diagnostic *error)
{
    static const hlo_rewriter rewriter = {.on[HLO_CUSTOM_CALL] = translate_call};
    arena *scratch = arena_create();
    call_reader self = {scratch, .meshes = {.memory = scratch}};
    if (module_attributes.length)
        self.module_attributes =
            arena_string(scratch, module_attributes.characters, module_attributes.length);
    const bool succeeded = hlo_rewrite_module(module, &rewriter, &self, &(bool){false}, error);
    arena_destroy(scratch);
    return succeeded;
}
