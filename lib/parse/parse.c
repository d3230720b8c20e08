#include "parse/parse.h"

#include "base/source.h"
#include "hlo/syntax.h"
#include "hlo/verifier.h"
#include "parse/closed_over.h"
#include "parse/hlo_parser.h"
#include "parse/shardy.h"
#include "parse/shorthands/shorthands.h"
#include "parse/stablehlo/stablehlo.h"

#define LOWERING_ADVICE "in JAX, get text with jax.export.export(jax.jit(f))(x).mlir_module()"

static bool is_binary(const source_file *file)
{
    for (size_t i = 0; i < file->length && i < 256; i++) {
        const unsigned char byte = (unsigned char)file->characters[i];
        if (byte < '\t' || (byte > '\r' && byte < ' '))
            return true;
    }
    return false;
}

/* A format that people mistake for text that we read. */
typedef struct {
    const char *name, *advice;
} other_format;

static const other_format *find_other_format(const scanner *in)
{
    static const other_format proto = {"a serialised HLO proto", LOWERING_ADVICE},
                              text_proto = {"an HLO proto in text form", LOWERING_ADVICE},
                              binary = {"a binary file", LOWERING_ADVICE};
    const source_file *file = in->file;
    const span first = scan_peek_name(in);
    if (span_is(first, "HloModule"))
        return NULL;
    if (is_binary(file))
        return file->characters[0] == '\n' ? &proto : &binary;
    if ((span_is(first, "name") && scan_peek_past_name(in) == ':') ||
        (span_is(first, "hlo_module") && strstr(in->at, "computations {")))
        return &text_proto;
    return NULL;
}

static bool require_text(const scanner *in)
{
    const other_format *format = find_other_format(in);
    if (!format)
        return true;
    scan_fails(in, in->file->characters, "this is %s, not HLO or StableHLO text; %s", format->name,
               format->advice);
    if (is_binary(in->file))
        in->error->excerpt[0] = '\0';
    return false;
}

/* HLO text may start with a computation that is named `module`, but has no functions. */
static bool is_mlir(const scanner *in)
{
    const span first = scan_peek_name(in);
    if (span_is(first, "module"))
        return scan_peek_past_name(in) == '@' || strstr(in->at, "func.func");
    return *in->at == '"' || (*in->at == '#' && hlo_starts_name(in->at[1])) ||
           span_is(first, "func.func") || span_is(first, "builtin.module");
}

static bool parse_text(hlo_module *module, const scanner *in, const parse_options *options)
{
    if (is_mlir(in))
        return parse_stablehlo(module, in->file, &(stored_facts){0}, options, in->error) &&
               hlo_verify(module, in->error);
    if (options->shapes.count || options->platform_index)
        return scan_fails(in, in->at,
                          "--shape and --platform-index are for StableHLO, but this is HLO text");
    span attributes;
    TRY(parse_hlo_text(module, in->file, &attributes, in->error) && hlo_verify(module, in->error));
    warn_of_closed_over_arrays(module, count_nameless_parameters(module), options);
    return !strstr(in->at, "xla.sdy.") || translate_shardy_calls(module, attributes, in->error);
}

static bool parse_source(hlo_module *module, const source_file *source,
                         const parse_options *options, bool *is_hlo, diagnostic *error)
{
    const source_file *file = decode_source(module->memory, source->name,
                                            (byte_span){source->characters, source->length});
    const scanner in = scan_start(file, error);
    *is_hlo = !is_mlir(&in);
    return require_text(&in) && parse_text(module, &in, options);
}

/* Later errors point into the decoded text, under a name that says so. */
static bool parse_stored(hlo_module *module, const source_file *source,
                         const parse_options *options, diagnostic *error)
{
    arena *scratch = arena_create();
    const byte_span contents = {source->characters, source->length};
    stored_facts facts = {.bytecode = contents};
    text decoded = {.memory = scratch};
    bool succeeded =
        (is_bytecode(contents) || open_export(scratch, source->name, contents, &facts, error)) &&
        decode_bytecode(source->name, &facts, &decoded, error);
    if (succeeded) {
        const source_file *file =
            decode_source(module->memory, arena_format(scratch, "%s (decoded)", source->name),
                          (byte_span){text_string(&decoded), decoded.length});
        succeeded =
            parse_stablehlo(module, file, &facts, options, error) && hlo_verify(module, error);
    }
    if (!succeeded && facts.version_note)
        diagnostic_append(error, "%s", facts.version_note);
    arena_destroy(scratch);
    return succeeded;
}

/* A serialised export has no mark of its own, but has bytecode somewhere inside. */
static bool is_stored(const source_file *source)
{
    const byte_span contents = {source->characters, source->length};
    return is_bytecode(contents) ||
           (is_binary(source) &&
            memmem(contents.bytes, contents.size, BYTECODE_MARK, strlen(BYTECODE_MARK)));
}

hlo_module *parse_module_with(const source_file *source, const parse_options *options,
                              diagnostic *error)
{
    hlo_module *module = hlo_module_create("module");
    bool is_hlo = false;
    const bool is_parsed = is_stored(source)
                               ? parse_stored(module, source, options, error)
                               : parse_source(module, source, options, &is_hlo, error);
    if (is_parsed && spell_out_shorthands(module, options, error)) {
        if (options->row_major || (options->row_major_in_hlo && is_hlo))
            make_entry_row_major(module);
        return module;
    }
    hlo_module_destroy(module);
    return NULL;
}

hlo_module *parse_module(const char *file_name, const char *characters, size_t length,
                         diagnostic *error)
{
    return parse_module_with(&(source_file){file_name, characters, length}, &(parse_options){0},
                             error);
}
