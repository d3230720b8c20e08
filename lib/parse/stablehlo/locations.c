/* Locations, which hold what HLO has as metadata. JAX writes an operation's as its name around the
 * stack of calls that made it, innermost first:
 *
 *     loc("jit(f)/add"(callsite("f"("model.py":4:11) at ...)))
 *
 * so following the first child leads to the name and the innermost frame. If that frame is in an
 * installed package, such as Flax, the first that is not says more to the user, and is kept
 * instead. A location never changes a result, and one that cannot be read is passed over. */
#include "parse/stablehlo/tree.h"

#include "base/integer.h"

#include <limits.h>

/* Each frame of a stack takes a few. */
enum { MAX_STEPS = 400 };

/* In site-packages, or in Debian's dist-packages. */
bool mlir_is_library(span path)
{
    return memmem(path.characters, path.length, "-packages/", strlen("-packages/"));
}

/* Steps into the first child of any kind of location but a name or a file. */
static bool enter_child(scanner *in, span *caller)
{
    if (scan_accept_word(in, "loc"))
        return scan_accept(in, '(');
    if (scan_accept_word(in, "callsite")) {
        REQUIRE(scan_accept(in, '('));
        scanner rest = *in;
        if (mlir_read_balanced(&rest, " ", &(span){0}) && scan_accept_word(&rest, "at"))
            caller->characters = rest.at;
        return true;
    }
    REQUIRE(scan_accept_word(in, "fused"));
    return (*in->at == '[' || mlir_read_balanced(in, "[", &(span){0})) && scan_accept(in, '[');
}

void mlir_apply_location(const mlir_tree *tree, arena *memory, span source, hlo_origin *origin)
{
    diagnostic ignored;
    ignored.failed = true;
    const mlir_tree lenient = {tree->file, &ignored, memory, .aliases = tree->aliases};
    span caller = {0};
    bool has_frame = false;
    for (int step = 0; mlir_has(source) && step < MAX_STEPS; step++) {
        scanner in = mlir_scan(&lenient, source);
        const span quoted = {in.at};
        const char *end;
        if (*in.at != '"') {
            source.characters = enter_child(&in, &caller) ? in.at : NULL;
            continue;
        }
        if (!scan_string_end(&in, in.at, &end))
            return;
        scan_move_to(&in, end + 1);
        int64_t line;
        if (scan_accept(&in, ':') && scan_integer(&in, &line)) {
            const bool is_library =
                mlir_is_library((span){quoted.characters, (size_t)(end - quoted.characters)});
            if (!has_frame || !is_library) {
                origin->source_file = mlir_string(&lenient, quoted);
                origin->source_line = (int)clamp(line, 0, INT_MAX);
            }
            has_frame = true;
            source = is_library ? caller : (span){0};
            caller = (span){0};
            continue;
        }
        if (!has_frame && !origin->op_name && end[-1] != ':') /* "add:" is the kind of operation */
            origin->op_name = mlir_string(&lenient, quoted);
        source.characters = scan_accept(&in, '(') ? in.at : NULL;
    }
}
