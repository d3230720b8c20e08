/* Operations that involve other devices or the host, spelled as XLA would have them. */
#include "hlo/collective.h"
#include "hlo/tuple.h"
#include "parse/shardy.h"
#include "parse/stablehlo/translator.h"

/* @name, or #stablehlo.mesh<axes = [<name = "x", size = 2>], device_ids = ...>. NULL is an error.
 */
static const mesh *read_group_mesh(site *at, span value)
{
    mlir_tree *tree = at->tree;
    const scanner in = mlir_scan(tree, value);
    if (*in.at == '@' || *in.at == '"') {
        const char *name = mlir_string(tree, value);
        const mesh *found = map_get(&at->context->meshes, name, strlen(name));
        if (!found)
            mlir_fails(tree, value, "there is no mesh named '%.100s'", name);
        return found;
    }
    const mlir_dictionary fields = mlir_fields_of(tree, value);
    const mlir_items axes = mlir_items_of(tree, mlir_find(fields, "axes"));
    mesh *made = NEW(tree->memory, mesh);
    int64_t *sizes = NEW_ARRAY(tree->memory, int64_t, axes.count);
    for (int i = 0; i < axes.count; i++) {
        const mlir_dictionary axis = mlir_fields_of(tree, axes.items[i]);
        const char *name = mlir_string(tree, mlir_find(axis, "name"));
        PUSH(tree->memory, &made->names, (span){name, strlen(name)});
        sizes[i] = mlir_integer(tree, mlir_find(axis, "size"));
    }
    made->sizes = (hlo_list){sizes, axes.count};
    made->devices = mlir_integers(tree, mlir_find(fields, "device_ids"));
    return !has_failed(at) && complete_mesh(tree->memory, &in, in.at, made) ? made : NULL;
}

/* <mesh = ..., axes = [<name = "x", sub_axis_info = (1)2>]> */
static bool read_mesh_groups(site *at, span value, hlo_groups *groups)
{
    mlir_tree *tree = at->tree;
    const mlir_dictionary fields = mlir_fields_of(tree, value);
    if (!mlir_has(mlir_find(fields, "mesh")))
        return mlir_fails(tree, value, "expected the groups as an array, or as axes of a mesh");
    const mesh *whole = read_group_mesh(at, mlir_find(fields, "mesh"));
    const mlir_items named = mlir_items_of(tree, mlir_find(fields, "axes"));
    mesh_axes axes = {0};
    FOR_EACH (each, &named) {
        const mlir_dictionary axis = mlir_fields_of(tree, *each);
        const span name = mlir_find(axis, "name"), factor = mlir_find(axis, "sub_axis_info");
        TRY(!has_failed(at));
        scanner in = mlir_scan(tree, mlir_has(name) ? name : *each);
        PUSH(tree->memory, &axes, (mesh_axis){0});
        TRY(parse_mesh_axis(&in, whole, &LAST(&axes)));
        in.at = factor.characters;
        TRY(!mlir_has(factor) || parse_mesh_factor(&in, &LAST(&axes)));
    }
    const scanner in = mlir_scan(tree, value);
    return !has_failed(at) && group_mesh(tree->memory, &in, whole, axes, groups);
}

/* dense<[[0, 1], [2, 3]]> : tensor<2x2xi64> is {{0,1},{2,3}}, less any -1 that fills a row. */
static hlo_groups read_groups(site *at)
{
    arena *scratch = at->context->scratch;
    const span value = attribute(at, "replica_groups|source_target_pairs");
    if (!mlir_has(value))
        return (hlo_groups){0};
    scanner in = mlir_scan(at->tree, value);
    const hlo_shape *type = NULL;
    if (!scan_accept_word(&in, "dense")) {
        hlo_groups groups = {0};
        read_mesh_groups(at, value, &groups);
        return groups;
    }
    if (has_failed(at) || !mlir_read_balanced(&in, ":", &(span){0}) || !scan_expect(&in, ':') ||
        !mlir_read_type(at->tree, &in, &type))
        return (hlo_groups){0};
    const hlo_list all = mlir_integers(at->tree, value);
    const int64_t width = type->sizes.count == 2 ? type->sizes.items[1] : 1;
    VECTOR(int64_t) sizes = {0}, members = {0};
    for (int i = 0; width > 0 && i < all.count; i++) {
        if (all.items[i] == -1)
            continue;
        if (i % width == 0 || all.items[i - 1] == -1)
            PUSH(scratch, &sizes, 0);
        LAST(&sizes)++;
        PUSH(scratch, &members, all.items[i]);
    }
    return (hlo_groups){{sizes.items, sizes.count}, {members.items, members.count}};
}

static void read_channel(site *at)
{
    const mlir_dictionary channel = mlir_fields_of(at->tree, attribute(at, "channel_handle"));
    at->request.attributes.channel = mlir_integer(at->tree, mlir_find(channel, "handle"));
}

hlo_instruction *translate_host_transfer(site *at)
{
    read_channel(at);
    return mlir_is_static(at->request.shape) ? build_request(at)
                                             : site_fails(at, "cannot have symbolic sizes");
}

/* A reducer may work in a wider type than the operands, which HLO's may not. */
hlo_instruction *translate_collective(site *at)
{
    hlo_request *request = &at->request;
    request->attributes.replica_groups = read_groups(at);
    request->attributes.use_global_device_ids = mlir_has(attribute(at, "use_global_device_ids"));
    request->attributes.has_dynamic_root =
        mlir_integer(at->tree, attribute(at, "has_dynamic_root"));
    const hlo_instructions data = {request->operands.items,
                                   request->operands.count - request->attributes.has_dynamic_root};
    FOR_EACH (region, &at->source->regions)
        if ((*region)->arguments.count)
            FOR_EACH (x, &data)
                *x = hlo_convert(&at->builder, *x, (*region)->arguments.items[0]->type->type);
    read_channel(at);
    const bool keeps_shape =
        request->opcode == HLO_COLLECTIVE_BROADCAST || request->opcode == HLO_COLLECTIVE_REDUCE;
    if (!mlir_is_static(request->shape)) /* so it is inferred */
        request->shape = data.count == 1 && keeps_shape ? data.items[0]->shape : NULL;
    return translate_map(at);
}

hlo_instruction *translate_replica_sum(site *at)
{
    PUSH(at->context->scratch, &at->request.called,
         hlo_reducer(&at->builder, HLO_ADD, hlo_type_of(operand(at, 0))));
    return translate_collective(at);
}

/* StableHLO has it as a custom call. */
hlo_instruction *translate_ragged_all_to_all(site *at)
{
    hlo_request *request = &at->request;
    at->attributes = mlir_fields_of(at->tree, attribute(at, "backend_config"));
    request->opcode = HLO_RAGGED_ALL_TO_ALL;
    request->shape = operand(at, 1)->shape;
    request->attributes = (hlo_attributes){
        .replica_groups = read_groups(at),
        .channel = mlir_integer(at->tree, attribute(at, "channel_id")),
    };
    return build_request(at);
}

/* HLO joins the parts along the dimension that it split, so they are moved from there. */
hlo_instruction *translate_all_to_all(site *at)
{
    arena *scratch = at->context->scratch;
    hlo_request *request = &at->request;
    const int64_t parts = mlir_integer(at->tree, required_attribute(at, "split_count"));
    const int64_t joined = mlir_integer(at->tree, required_attribute(at, "concat_dimension"));
    const hlo_groups groups = read_groups(at);
    if (parts < 1 || (groups.sizes.count && parts != hlo_group_size(groups)))
        return site_fails(at, "the split_count must be the size of each group");
    hlo_instruction *all = translate_collective(at);
    hlo_instructions results = {0};
    for (int i = 0; i < request->operands.count && !has_failed(at); i++) {
        hlo_instruction *x = request->operands.count == 1 ? all : hlo_element(&at->builder, all, i);
        const int64_t split = request->attributes.dimensions.items[0];
        if (joined < 0 || joined >= hlo_rank(x) || hlo_size(x, split) % parts)
            return site_fails(at, "these dimensions do not suit %s",
                              hlo_shape_string(scratch, x->shape));
        x = hlo_split_into_parts(&at->builder, x, split, parts);
        PUSH(scratch, &results, hlo_join_parts(&at->builder, x, joined));
    }
    return one_or_tuple(&at->builder, results);
}

/* Shardings */

static hlo_shardings read_shardy(translator *context, span value, span manual_axes)
{
    hlo_shardings shardings = {0};
    int64_t device_count = 0;
    scanner in = mlir_scan(context->tree, value), axes;
    if (mlir_has(manual_axes))
        axes = mlir_scan(context->tree, manual_axes);
    if (!parse_shardy_shardings(&in, &context->meshes, mlir_has(manual_axes) ? &axes : NULL,
                                &shardings, &device_count))
        shardings.count = 0;
    return shardings;
}

const char *translate_sharding(translator *context, mlir_dictionary attributes)
{
    arena *memory = context->module->memory;
    if (context->module->partition_count == 1)
        return NULL;
    const span spelled = mlir_find(attributes, "mhlo.sharding");
    const span value = mlir_find(attributes, "sdy.sharding");
    if (mlir_has(value)) {
        const hlo_shardings shardings = read_shardy(context, value, (span){0});
        return shardings.count == 1 ? hlo_sharding_string(memory, shardings.items[0]) : NULL;
    }
    const char *string = mlir_string(context->tree, spelled);
    if (!*string)
        return NULL;

    /* It will be printed as it stands, so it has to be a sharding and no more. */
    const source_file file = {"mhlo.sharding", string, strlen(string)};
    diagnostic fault = {0};
    scanner in = scan_start(&file, &fault);
    if (!parse_shardings(context->scratch, &in, &(hlo_shardings){0}) ||
        (!scan_at_end(&in) && !scan_expected(&in, "the end of the sharding")))
        mlir_fails(context->tree, spelled, "%s", fault.message);
    return arena_format(memory, "%s", string);
}

hlo_instruction *translate_annotation(site *at)
{
    hlo_instruction *x = operand(at, 0);
    if (!at->builder.origin.sharding)
        return x;
    hlo_instruction *call =
        hlo_build(&at->builder, &(hlo_request){HLO_CUSTOM_CALL, HLO_OPERANDS(x), .shape = x->shape,
                                               .attributes.custom_call_target = "Sharding"});
    set_run_shape(at->context, call, run_shape_of(at->context, x));
    return call;
}

hlo_instruction *translate_sharding_constraint(site *at)
{
    const span value = attribute(at, "sharding|#0");
    if (at->context->module->partition_count == 1 || !mlir_has(value))
        return operand(at, 0);
    const hlo_shardings shardings = read_shardy(at->context, value, (span){0});
    if (shardings.count != 1 || shardings.items[0].form != HLO_TILED)
        return operand(at, 0);
    at->builder.origin.sharding =
        hlo_sharding_string(hlo_builder_memory(&at->builder), shardings.items[0]);
    return translate_annotation(at);
}

/* A wish that some arrays be divided alike, which gives nothing. */
hlo_instruction *translate_sharding_group(site *at)
{
    return hlo_tuple(&at->builder, (hlo_instructions){0});
}

/* JAX passes sizes into a region as scalars, and they must stay known there. */
static const hlo_literal *symbolic_size(const site *at, const hlo_instruction *x,
                                        hlo_sharding sharding)
{
    return sharding.addends.sizes.count ? NULL : fixed_argument(at->context, x);
}

/* Takes values into a manual region, or out of it. */
static bool cross_edge(site *at, bool enters, hlo_instructions values)
{
    arena *scratch = at->context->scratch;
    const char *name = enters ? "in_shardings" : "out_shardings";
    const span value = required_attribute(at, name), axes = required_attribute(at, "manual_axes");
    TRY(!has_failed(at));
    const hlo_shardings shardings = read_shardy(at->context, value, axes);
    if (shardings.count != values.count)
        return site_fails(at, "needs %d %s", values.count, name);
    for (int i = 0; i < values.count; i++) {
        const hlo_sharding sharding = shardings.items[i];
        hlo_shape shape = *values.items[i]->shape;
        if (!(enters ? hlo_tile_sizes : hlo_whole_sizes)(scratch, sharding, shape.sizes,
                                                         &shape.sizes))
            return site_fails(at, "%s cannot be divided as %s says",
                              hlo_shape_string(scratch, values.items[i]->shape), name);
        const hlo_literal *size = enters ? symbolic_size(at, values.items[i], sharding) : NULL;
        values.items[i] =
            size
                ? hlo_constant(&at->builder, size)
                : hlo_region_edge(&at->builder, enters ? HLO_TO_LOCAL_TARGET : HLO_TO_GLOBAL_TARGET,
                                  values.items[i], sharding, &shape);
    }
    return !has_failed(at);
}

/* On one device, the body of a shard_map sees each array whole. */
hlo_instruction *translate_manual_computation(site *at)
{
    arena *scratch = at->context->scratch;
    hlo_request *call = &at->request;
    if (at->context->module->partition_count == 1 || at->source->regions.count != 1)
        return translate_inline_region(at);

    const mlir_region *body = at->source->regions.items[0];
    hlo_instructions results = {0};
    if (body->arguments.count != call->operands.count)
        return site_fails(at, "its body needs %d arguments", call->operands.count);
    if (!cross_edge(at, true, call->operands))
        return NULL;
    hlo_instruction *local = call_region(at, body, call->operands);
    if (at->source->results.count != 1 && hlo_is_tuple(local->shape))
        results = hlo_tuple_elements(scratch, &at->builder, local);
    else
        PUSH(scratch, &results, local);
    return cross_edge(at, false, results) ? one_or_tuple(&at->builder, results) : NULL;
}
