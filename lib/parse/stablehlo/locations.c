/* Locations, which hold what HLO has as metadata. JAX writes an operation's as its name around the
 * stack of calls that made it, innermost first:
 *
 *     loc("jit(f)/add"(callsite("f"("model.py":4:11) at ...)))
 *
 * so following the first child leads to all that is kept. A location never changes a result, and
 * one that cannot be read is passed over. */
#include "parse/stablehlo/tree.h"

#include "base/integer.h"

#include <limits.h>

/* Steps into the first child of any kind of location but a name or a file. */
static bool enter_child(scanner *in)
{
    if (scan_accept_word(in, "loc") || scan_accept_word(in, "callsite"))
        return scan_accept(in, '(');
    REQUIRE(scan_accept_word(in, "fused"));
    return (*in->at == '[' || mlir_read_balanced(in, "[", &(span){0})) && scan_accept(in, '[');
}

void mlir_apply_location(const mlir_tree *tree, arena *memory, span source, hlo_origin *origin)
{
    diagnostic ignored;
    ignored.failed = true;
    const mlir_tree lenient = {tree->file, &ignored, memory, .aliases = tree->aliases};
    for (int depth = 0; mlir_has(source) && depth < HLO_MAX_NESTING; depth++) {
        scanner in = mlir_scan(&lenient, source);
        const span quoted = {in.at};
        const char *end;
        if (*in.at != '"') {
            source.characters = enter_child(&in) ? in.at : NULL;
            continue;
        }
        if (!scan_string_end(&in, in.at, &end))
            return;
        scan_move_to(&in, end + 1);
        int64_t line;
        if (scan_accept(&in, ':') && scan_integer(&in, &line)) {
            origin->source_file = mlir_string(&lenient, quoted);
            origin->source_line = (int)clamp(line, 0, INT_MAX);
            return;
        }
        if (!origin->op_name && end[-1] != ':') /* "add:" is the kind of operation */
            origin->op_name = mlir_string(&lenient, quoted);
        source.characters = scan_accept(&in, '(') ? in.at : NULL;
    }
}
