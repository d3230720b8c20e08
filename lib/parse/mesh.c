#include "parse/mesh.h"

#include "hlo/collective.h"

typedef VECTOR(int64_t) numbers;

/* Numbers with commas between them, after the opening bracket. */
static bool parse_numbers(arena *memory, scanner *in, char closing, hlo_list *list)
{
    numbers found = {0};
    while (scan_next_item(in, closing, found.count)) {
        PUSH(memory, &found, 0);
        TRY(scan_integer(in, &LAST(&found)));
    }
    *list = (hlo_list){found.items, found.count};
    return scan_is_well(in);
}

static bool check_sizes(const scanner *in, const char *start, hlo_list sizes)
{
    int64_t product = 1;
    FOR_EACH (size, &sizes)
        if (*size < 1 || *size > HLO_MAX_RANKS || (product *= *size) > HLO_MAX_RANKS)
            return scan_fails(in, start, "there must be from 1 to the limit of %d devices",
                              HLO_MAX_RANKS);
    return sizes.count <= HLO_MAX_GIVEN_RANK ||
           scan_fails(in, start, "there are more axes than the limit of %d", HLO_MAX_GIVEN_RANK);
}

static bool parse_sizes(arena *memory, scanner *in, hlo_list *sizes)
{
    const char *start = in->at;
    return scan_expect(in, '[') && parse_numbers(memory, in, ']', sizes) &&
           check_sizes(in, start, *sizes);
}

static bool is_permutation(arena *memory, hlo_list list, int64_t count)
{
    REQUIRE(list.count == count);
    bool *is_there = NEW_ARRAY(memory, bool, count);
    FOR_EACH (item, &list) {
        REQUIRE(*item >= 0 && *item < count && !is_there[*item]);
        is_there[*item] = true;
    }
    return true;
}

static bool check_devices(arena *memory, const scanner *in, const char *start, hlo_list devices,
                          hlo_list sizes)
{
    const int64_t count = hlo_list_product(sizes);
    return is_permutation(memory, devices, count) ||
           scan_fails(in, start, "this must list each of %d devices once", (int)count);
}

static mesh_axis whole_axis(hlo_list sizes, int axis)
{
    const hlo_list after = {sizes.items + axis + 1, sizes.count - axis - 1};
    return (mesh_axis){axis, hlo_list_product(after), sizes.items[axis]};
}

bool arrange_mesh(arena *memory, const scanner *in, const mesh *whole, mesh_axes axes,
                  hlo_list *devices)
{
    const int count = whole->devices.count;
    int64_t places = 1;
    FOR_EACH (axis, &axes)
        if ((places *= axis->size) > count || count % places)
            return scan_fails(in, in->at, "these axes of the mesh overlap");
    const int64_t copies = count / places;
    int64_t *filled = NEW_ARRAY(memory, int64_t, places);
    int64_t *arranged = NEW_ARRAY(memory, int64_t, count);
    for (int position = 0; position < count; position++) {
        int64_t place = 0;
        FOR_EACH (axis, &axes)
            place = place * axis->size + position / axis->stride % axis->size;
        if (filled[place] == copies)
            return scan_fails(in, in->at, "these axes of the mesh overlap");
        arranged[place * copies + filled[place]++] = whole->devices.items[position];
    }
    *devices = (hlo_list){arranged, count};
    return true;
}

/* [2,4]T(1,0): the numbers from 0 in an array of those sizes, read after a transposition. */
static bool parse_iota(arena *memory, scanner *in, hlo_list *devices)
{
    mesh grid = {0};
    TRY(parse_sizes(memory, in, &grid.sizes));
    *devices = grid.devices = hlo_list_range(memory, 0, hlo_list_product(grid.sizes));
    const char *start = in->at;
    if (!scan_accept_word(in, "T"))
        return true;
    hlo_list order;
    TRY(scan_expect(in, '(') && parse_numbers(memory, in, ')', &order));
    if (!is_permutation(memory, order, grid.sizes.count))
        return scan_fails(in, start, "this must list each of %d axes once", grid.sizes.count);
    mesh_axes axes = {0};
    FOR_EACH (axis, &order)
        PUSH(memory, &axes, whole_axis(grid.sizes, (int)*axis));
    return arrange_mesh(memory, in, &grid, axes, devices);
}

static bool parse_axis_name(scanner *in, span *name)
{
    const char *end = in->at;
    if (*in->at == '"')
        TRY(scan_string_end(in, in->at, &end));
    else if (*in->at != '\'' || !(end = strchr(in->at + 1, '\'')))
        return scan_expected(in, "the name of an axis, in quotes");
    *name = (span){in->at + 1, (size_t)(end - in->at - 1)};
    scan_move_to(in, end + 1);
    return true;
}

/* Shardy has [3, 2, 1, 0], and XLA (3,2,1,0) or ([2,2]T(1,0)). */
static bool parse_device_ids(arena *memory, scanner *in, hlo_list *devices)
{
    TRY(scan_expect(in, '='));
    if (scan_accept(in, '['))
        return parse_numbers(memory, in, ']', devices);
    TRY(scan_expect(in, '('));
    return *in->at == '[' ? parse_iota(memory, in, devices) && scan_expect(in, ')')
                          : parse_numbers(memory, in, ')', devices);
}

bool complete_mesh(arena *memory, const scanner *in, const char *start, mesh *given)
{
    TRY(check_sizes(in, start, given->sizes));
    if (!given->devices.count || !given->sizes.count) /* one chosen device divides nothing */
        given->devices = hlo_list_range(memory, 0, hlo_list_product(given->sizes));
    return check_devices(memory, in, start, given->devices, given->sizes);
}

bool parse_mesh(arena *memory, scanner *in, mesh *out)
{
    const char *start = in->at;
    numbers sizes = {0};
    *out = (mesh){0};
    TRY(scan_expect(in, '['));
    while (scan_next_item(in, ']', sizes.count)) {
        PUSH(memory, &out->names, (span){0});
        PUSH(memory, &sizes, 0);
        TRY(parse_axis_name(in, &LAST(&out->names)) && scan_expect(in, '=') &&
            scan_integer(in, &LAST(&sizes)));
    }
    out->sizes = (hlo_list){sizes.items, sizes.count};
    TRY(scan_is_well(in));

    scanner ahead = *in;
    if (scan_accept(&ahead, ',') && scan_accept_word(&ahead, "device_ids")) {
        *in = ahead;
        TRY(parse_device_ids(memory, in, &out->devices));
    }
    return complete_mesh(memory, in, start, out);
}

bool parse_mesh_factor(scanner *in, mesh_axis *axis)
{
    const char *start = in->at;
    int64_t before, size;
    TRY(scan_expect(in, '(') && scan_integer(in, &before) && scan_expect(in, ')') &&
        scan_integer(in, &size));
    if (before < 1 || size < 1 || axis->size % before || axis->size / before % size)
        return scan_fails(in, start, "these are not factors of the axis's size, %d",
                          (int)axis->size);
    axis->stride *= axis->size / before / size;
    axis->size = size;
    return true;
}

bool parse_mesh_axis(scanner *in, const mesh *within, mesh_axis *out)
{
    span name = {0};
    TRY(parse_axis_name(in, &name));
    for (int axis = 0; axis < within->names.count; axis++) {
        const span each = within->names.items[axis];
        if (each.length == name.length && !memcmp(each.characters, name.characters, name.length)) {
            *out = whole_axis(within->sizes, axis);
            return true;
        }
    }
    return scan_fails(in, name.characters, "the mesh has no axis '%.*s'", SPAN_TEXT(name));
}

bool parse_mesh_axes(arena *memory, scanner *in, const mesh *within, mesh_axes *out)
{
    TRY(scan_expect(in, '{'));
    for (int count = 0; scan_next_item(in, '}', count); count++) {
        if (scan_accept(in, '?'))
            continue;
        PUSH(memory, out, (mesh_axis){0});
        TRY(parse_mesh_axis(in, within, &LAST(out)));
        TRY(!scan_accept(in, ':') || parse_mesh_factor(in, &LAST(out)));
    }
    return scan_is_well(in);
}

bool group_mesh(arena *memory, const scanner *in, const mesh *whole, mesh_axes axes,
                hlo_groups *groups)
{
    hlo_list arranged;
    TRY(arrange_mesh(memory, in, whole, axes, &arranged));
    int64_t size = 1;
    FOR_EACH (axis, &axes)
        size *= axis->size;
    *groups = hlo_column_groups(memory, arranged, size);
    return true;
}

static bool parse_mesh_groups(arena *memory, scanner *in, hlo_groups *groups)
{
    mesh grid;
    mesh_axes axes = {0};
    return parse_mesh(memory, in, &grid) && parse_mesh_axes(memory, in, &grid, &axes) &&
           group_mesh(memory, in, &grid, axes, groups);
}

static bool parse_iota_groups(arena *memory, scanner *in, hlo_groups *groups)
{
    const char *start = in->at;
    hlo_list sizes, members;
    TRY(parse_sizes(memory, in, &sizes) && scan_expect(in, '<') && scan_expect(in, '=') &&
        parse_iota(memory, in, &members) && check_devices(memory, in, start, members, sizes));
    if (sizes.count != 2)
        return scan_fails(in, start, "expected the number of groups, and the size of each");
    *groups = hlo_even_groups(memory, members, sizes.items[1]);
    return true;
}

bool parse_groups(arena *memory, scanner *in, hlo_groups *groups)
{
    if (scan_accept_word(in, "mesh"))
        return parse_mesh_groups(memory, in, groups);
    if (*in->at == '[')
        return parse_iota_groups(memory, in, groups);
    numbers sizes = {0}, members = {0};
    TRY(scan_expect(in, '{'));
    for (int count = 0; scan_next_item(in, '}', count); count++) {
        hlo_list group;
        TRY(scan_expect(in, '{') && parse_numbers(memory, in, '}', &group));
        if (group.count)
            PUSH(memory, &sizes, group.count);
        FOR_EACH (member, &group)
            PUSH(memory, &members, *member);
    }
    *groups = (hlo_groups){{sizes.items, sizes.count}, {members.items, members.count}};
    return scan_is_well(in);
}

/* =[2,2]0,1,2,3 or =[2,2]<=[4] */
static bool parse_tiles(arena *memory, scanner *in, hlo_sharding *sharding)
{
    TRY(scan_expect(in, '=') && parse_sizes(memory, in, &sharding->tiles));
    const char *start = in->at;
    if (scan_accept(in, '<')) {
        TRY(scan_expect(in, '=') && parse_iota(memory, in, &sharding->holders));
    } else {
        numbers listed = {0};
        do {
            PUSH(memory, &listed, 0);
            TRY(scan_integer(in, &LAST(&listed)));
        } while (scan_accept(in, ','));
        sharding->holders = (hlo_list){listed.items, listed.count};
    }
    return check_devices(memory, in, start, sharding->holders, sharding->tiles);
}

/* The last dimensions of the tiles may stand for devices that hold copies. If they hold addends
 * instead, no device has a box of the array, and the sharding is as good as unstated. */
static bool parse_sharding_field(arena *memory, scanner *in, hlo_sharding *sharding, int *copying)
{
    static const char *const kinds[] = {"unreduced", "replicated", "manual", NULL};
    if (scan_accept_word(in, "replicated")) {
        sharding->form = HLO_WHOLE;
    } else if (scan_accept_word(in, "manual")) {
        sharding->form = HLO_MANUAL;
    } else if (scan_accept_word(in, "devices")) {
        sharding->form = HLO_TILED;
        TRY(parse_tiles(memory, in, sharding));
    } else if (scan_accept_word(in, "last_tile_dim_replicate")) {
        ++*copying;
    } else if (scan_accept_word(in, "last_tile_dims")) {
        TRY(scan_expect(in, '=') && scan_expect(in, '{'));
        for (int count = 0; scan_next_item(in, '}', count); count++, ++*copying) {
            unsigned kind;
            TRY(scan_choice(in, kinds, &kind));
            sharding->form = kind == 0 ? HLO_UNSTATED : sharding->form;
        }
    } else if (scan_accept_word(in, "metadata") || scan_accept_word(in, "device")) {
        TRY(scan_expect(in, '=') && scan_verbatim(in, &(span){0}));
    } else if (scan_accept_word(in, "shard_as") || scan_accept_word(in, "shard_like")) {
        TRY(scan_integer(in, &(int64_t){0}));
    } else if (!scan_accept_word(in, "maximal") && !scan_accept_word(in, "unknown") &&
               !scan_accept_word(in, "unreduced")) {
        return scan_expected(in, "replicated, manual or devices=");
    }
    return scan_is_well(in);
}

/* After the opening brace. */
static bool parse_one_sharding(arena *memory, scanner *in, hlo_shardings *out)
{
    hlo_sharding sharding = {0};
    int copying = 0;
    while (!scan_accept(in, '}'))
        TRY(parse_sharding_field(memory, in, &sharding, &copying));
    if (copying > sharding.tiles.count)
        return scan_fails(in, in->at, "this sharding has too few dimensions");
    sharding.tiles.count -= copying;
    PUSH(memory, out,
         sharding.form == HLO_TILED ? hlo_tiled_sharding(sharding.tiles, sharding.holders)
                                    : (hlo_sharding){sharding.form});
    return true;
}

bool parse_shardings(arena *memory, scanner *in, hlo_shardings *out)
{
    TRY(scan_expect(in, '{'));
    if (*in->at != '{')
        return parse_one_sharding(memory, in, out);
    for (int count = 0; scan_next_item(in, '}', count); count++)
        TRY(scan_expect(in, '{') && parse_one_sharding(memory, in, out));
    return scan_is_well(in);
}
