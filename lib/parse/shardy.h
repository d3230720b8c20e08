/* Shardy's shardings, which name the axes of a mesh. StableHLO has them as attributes, and HLO has
 * the same text in strings. */
#pragma once

#include "base/map.h"
#include "parse/mesh.h"

/* Adds `#sdy.mesh<[...]>`, with or without its first word, to a table of meshes by name. */
bool parse_shardy_mesh(scanner *in, span name, map *meshes);

/* `#sdy.sharding<@mesh, [{"x"}, {}]>`, or a list of such in brackets, with or without their first
 * words. If `manual_axes` is given, such as {"x"}, only those axes divide anything. `*device_count`
 * rises to the size of any mesh that is named. */
bool parse_shardy_shardings(scanner *in, map *meshes, const scanner *manual_axes,
                            hlo_shardings *out, int64_t *device_count);

/* Spells the edges of HLO's manual regions as hlo/sharding.h has them, and drops sharding groups.
 * `module_attributes` are the module's frontend_attributes, which hold its meshes. */
bool translate_shardy_calls(hlo_module *module, span module_attributes, diagnostic *error);
