/* Attributes and types as text. An entry starts with a code, which picks a row of its dialect's
 * table. A row is the text with a mark for each thing that is read, in the order of the bytes:
 *
 *     $a an attribute     $t a type      $s a string     $i a signed number     $u an unsigned one
 *     $f a 64-bit float   $x the sizes of a tensor
 *
 * A capital stands for a list of them. An enumeration has its words instead, and what no marks can
 * say has a function. */
#include "parse/stored/decoder.h"

#include "hlo/number.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>

typedef void speller(decoder *self, cursor *in, text *out);

typedef struct {
    const char *marks;
    speller *spell;
    const char *const *choices;
} form;

#define CHOICES(...)                 \
    .choices = (const char *const[]) \
    {                                \
        __VA_ARGS__, NULL            \
    }

enum { BUILTIN_DICTIONARY = 1, BUILTIN_CALL_SITE = 10, VHLO_TENSOR = 15, BUILTIN_TENSOR = 18 };

static void spell_marks(decoder *self, cursor *in, const char *marks, text *out);

static const char *spelled(decoder *self, cursor *in, const char *marks)
{
    text out = {.memory = self->memory};
    spell_marks(self, in, marks, &out);
    return text_string(&out);
}

/* Strings and numbers */

static void emit_quoted(decoder *self, span string, text *out)
{
    text quoted = {.memory = self->memory};
    text_append(&quoted, "\"");
    for (size_t i = 0; i < string.length; i++) {
        const unsigned char byte = (unsigned char)string.characters[i];
        if (byte < ' ' || byte > '~' || byte == '"' || byte == '\\')
            text_format(&quoted, "\\%02X", byte);
        else
            text_append_bytes(&quoted, &byte, 1);
    }
    text_append(&quoted, "\"");
    emit(self, out, quoted.characters);
}

static bool is_bare(span name)
{
    return name.length && !is_digit(*name.characters) &&
           mlir_peek_name(name.characters).length == name.length;
}

const char *spell_name(decoder *self, const char *name)
{
    const span whole = {name, strlen(name)};
    if (is_bare(whole))
        return name;
    text out = {.memory = self->memory};
    emit_quoted(self, whole, &out);
    return text_string(&out);
}

/* What is between the quotes of a string attribute, with its escapes. */
static const char *take_key(decoder *self, cursor *in)
{
    const char *string = spell_attribute(self, take_attribute(self, in));
    const size_t length = strlen(string);
    if (length < 2 || *string != '"' || string[length - 1] != '"')
        is_damaged(self, in, "a name is no string");
    text inner = {.memory = self->memory};
    emit(self, &inner, is_well(self) ? string + 1 : "");
    return is_well(self) ? arena_string(self->memory, inner.characters, length - 2) : "";
}

/* With MLIR's six decimals if they are enough, and as its bits if it is not finite. */
static const char *spell_real(decoder *self, hlo_type type, uint64_t bits)
{
    const double value = hlo_float_decode(type, bits);
    if (!isfinite(value))
        return arena_format(self->memory, "0x%" PRIX64, bits);
    const char *digits = arena_format(self->memory, "%.6e", value);
    return hlo_float_encode(type, strtod(digits, NULL)) == bits
               ? digits
               : arena_format(self->memory, "%.16e", value);
}

static const char *spell_element(decoder *self, hlo_type type, uint64_t bits)
{
    if (type == HLO_PRED)
        return bits ? "true" : "false";
    if (hlo_is_float(type))
        return spell_real(self, type, bits & UINT64_MAX >> (64 - hlo_type_bits(type)));
    return hlo_is_signed(type)
               ? arena_format(self->memory, "%" PRId64, hlo_integer_wrap(type, bits))
               : arena_format(self->memory, "%" PRIu64, bits);
}

/* The shape that a type's spelling gives, or NULL if it is no array of fixed sizes. */
static const hlo_shape *array_of(decoder *self, const char *type)
{
    diagnostic ignored = {0};
    const source_file file = {"", type, strlen(type)};
    scanner in = scan_start(&file, &ignored);
    const hlo_shape *shape = NULL;
    const bool is_read = mlir_read_type(&self->shapes, &in, &shape);
    return is_read && hlo_is_array(shape) && mlir_is_static(shape) ? shape : NULL;
}

/* An attribute that cannot be spelled is an error only if the translator asks for it. */
static void give_up(decoder *self, cursor *in, text *out)
{
    in->at = in->end;
    emit(self, out, "#unreadable");
}

static void spell_number(decoder *self, cursor *in, text *out)
{
    const char *type = spell_type(self, take_type(self, in));
    const hlo_shape *scalar = array_of(self, type);
    if (!scalar || hlo_is_complex(scalar->type)) {
        give_up(self, in, out);
        return;
    }
    const uint64_t bits =
        hlo_type_bits(scalar->type) <= 8 ? take_byte(self, in) : (uint64_t)take_signed(self, in);
    emit(self, out, spell_element(self, scalar->type, bits));
    if (scalar->type != HLO_PRED) {
        emit(self, out, " : ");
        emit(self, out, type);
    }
}

/* Arrays */

static void emit_elements(decoder *self, const hlo_literal *array, int dimension, int64_t *position,
                          text *out)
{
    const hlo_shape *shape = array->shape;
    const bool is_list = dimension < shape->sizes.count, is_pair = hlo_is_complex(shape->type);
    emit(self, out, is_list ? "[" : is_pair ? "(" : "");
    const int64_t count = is_list ? shape->sizes.items[dimension] : 1 + is_pair;
    for (int64_t i = 0; i < count && is_well(self); i++) {
        emit(self, out, i ? ", " : "");
        if (is_list)
            emit_elements(self, array, dimension + 1, position, out);
        else
            emit(self, out,
                 spell_element(self, hlo_real_type(shape->type),
                               hlo_literal_bits(array, (*position)++)));
    }
    emit(self, out, is_list ? "]" : is_pair ? ")" : "");
}

static byte_span take_blob(decoder *self, cursor *in)
{
    const cursor blob = take_bytes(self, in, take_number(self, in));
    return (byte_span){blob.at, bytes_left(&blob)};
}

static void spell_tensor(decoder *self, cursor *in, text *out)
{
    const char *type = spell_type(self, take_type(self, in));
    const byte_span blob = take_blob(self, in);
    const hlo_shape *shape = array_of(self, type);
    const hlo_literal *array = shape ? mlir_unpack(self->memory, shape, blob) : NULL;
    if (!array) {
        give_up(self, in, out);
        return;
    }
    emit(self, out, "dense<");
    if (hlo_element_count(shape))
        emit_elements(self, array, 0, &(int64_t){0}, out);
    emit(self, out, "> : ");
    emit(self, out, type);
}

const char *spell_constant(decoder *self, table_entry *attribute)
{
    cursor in = attribute->bytes;
    const uint64_t code = attribute->is_encoded ? take_number(self, &in) : 0;
    if (strcmp(attribute->dialect, code == VHLO_TENSOR ? "vhlo" : "builtin") ||
        (code != VHLO_TENSOR && code != BUILTIN_TENSOR))
        return spell_attribute(self, attribute);
    take_type(self, &in);
    const byte_span blob = take_blob(self, &in);
    return arena_format(self->memory, "dense_stored<%td, %zu>",
                        (const char *)blob.bytes - (const char *)self->file.bytes, blob.size);
}

/* In a list, MLIR leaves out the type that a number has by default. */
static void spell_list(decoder *self, cursor *in, text *out)
{
    static const char suffix[] = " : i64";
    const size_t length = strlen(suffix);
    emit(self, out, "[");
    for (int i = 0, count = take_count(self, in); i < count && is_well(self); i++) {
        emit(self, out, i ? ", " : "");
        emit(self, out, spell_attribute(self, take_attribute(self, in)));
        if (out->length > length && !strcmp(out->characters + out->length - length, suffix))
            out->characters[out->length -= length] = '\0';
    }
    emit(self, out, "]");
}

static void spell_dictionary(decoder *self, cursor *in, text *out)
{
    emit(self, out, "{");
    for (int i = 0, count = take_count(self, in); i < count && is_well(self); i++) {
        const char *key = take_key(self, in);
        const char *quote = is_bare((span){key, strlen(key)}) ? "" : "\"";
        emit(self, out,
             arena_format(self->memory, "%s%s%s%s = ", i ? ", " : "", quote, key, quote));
        spell_marks(self, in, "$a", out);
    }
    emit(self, out, "}");
}

void list_dictionary(decoder *self, const table_entry *dictionary, named_attributes *into)
{
    cursor in = dictionary->bytes;
    if (!dictionary->is_encoded || take_number(self, &in) != BUILTIN_DICTIONARY)
        is_damaged(self, &in, "an operation's attributes are no dictionary");
    for (int count = take_count(self, &in); count && is_well(self); count--) {
        const char *name = take_key(self, &in);
        PUSH(self->memory, into, (named_attribute){name, take_attribute(self, &in)});
    }
}

/* A name and what follows it, if the next number says that there is such an attribute. */
static void spell_optional(decoder *self, cursor *in, const char *before, text *out)
{
    bool is_there;
    const uint64_t index = take_flagged(self, in, &is_there);
    if (!is_there)
        return;
    emit(self, out, before);
    emit(self, out, spell_attribute(self, entry_at(self, in, &self->attributes, index)));
}

/* Locations. Only what stablehlo/locations.c looks for is kept. */

static bool is_library(const char *frame)
{
    return mlir_is_library((span){frame, strnlen(frame, PATH_MAX)});
}

/* The innermost frame that is the user's own, or else the innermost. */
static void spell_call_site(decoder *self, cursor *in, text *out)
{
    const char *innermost = spell_attribute(self, take_attribute(self, in)), *frame = innermost;
    table_entry *caller = take_attribute(self, in);
    for (int depth = 0; caller && depth < HLO_MAX_NESTING && is_library(frame); depth++) {
        cursor site = caller->bytes;
        const bool goes_on = caller->is_encoded && take_number(self, &site) == BUILTIN_CALL_SITE;
        frame = spell_attribute(self, goes_on ? take_attribute(self, &site) : caller);
        caller = goes_on ? take_attribute(self, &site) : NULL;
    }
    emit(self, out, is_library(frame) ? innermost : frame);
}

static void spell_fused(decoder *self, cursor *in, text *out)
{
    spell_marks(self, in, take_count(self, in) ? "$a" : "unknown", out);
    in->at = in->end;
}

static void spell_range(decoder *self, cursor *in, text *out)
{
    spell_marks(self, in, "$a", out);
    spell_marks(self, in, take_count(self, in) ? ":$u" : ":0", out);
    in->at = in->end;
}

/* Types */

static void spell_integer_type(decoder *self, cursor *in, text *out)
{
    const uint64_t both = take_number(self, in);
    emit(self, out,
         arena_format(self->memory, "%si%" PRIu64, (both & 3) == 2 ? "u" : "", both >> 2));
}

/* A flag says whether the integers have a sign, whatever their type says. */
static const char *take_storage(decoder *self, cursor *in)
{
    const bool is_signed = take_number(self, in) & 1;
    const char *type = spell_type(self, take_type(self, in));
    return arena_format(self->memory, "!quant.uniform<%c%.8s", is_signed ? 'i' : 'u',
                        type + strspn(type, "sui"));
}

static void spell_quantized(decoder *self, cursor *in, text *out)
{
    emit(self, out, take_storage(self, in));
    const char *rest = spelled(self, in, ":$t, $f:$i>");
    spell_marks(self, in, "<$i:$i>", out);
    emit(self, out, rest);
}

static void spell_quantized_by_axis(decoder *self, cursor *in, text *out)
{
    emit(self, out, take_storage(self, in));
    const char *rest = spelled(self, in, ":$t:$u, {");
    spell_marks(self, in, "<$i:$i>", out);
    emit(self, out, rest);
    const int count = take_count(self, in);
    cursor scales = *in;
    for (int i = 0; i < count; i++)
        take_number(self, in);
    if (take_count(self, in) != count)
        is_damaged(self, in, "the scales and zero points differ in number");
    for (int i = 0; i < count && is_well(self); i++) {
        spell_marks(self, &scales, i ? ", $f" : "$f", out);
        spell_marks(self, in, ":$i", out);
    }
    emit(self, out, "}>");
}

static void spell_tensor_with_encoding(decoder *self, cursor *in, text *out)
{
    const char *encoding = spelled(self, in, ", $a>");
    spell_marks(self, in, "tensor<$x$t", out);
    emit(self, out, encoding);
}

/* Meshes and shardings */

static void spell_group_axis(decoder *self, cursor *in, text *out)
{
    spell_marks(self, in, "<name = $a", out);
    spell_marks(self, in, take_number(self, in) ? ", sub_axis_info = $a>" : ">", out);
}

static void spell_group_mesh(decoder *self, cursor *in, text *out)
{
    spell_marks(self, in, "#stablehlo.mesh<axes = $a", out);
    spell_optional(self, in, ", device_ids = ", out);
    emit(self, out, ">");
}

static void spell_shardy_axis(decoder *self, cursor *in, text *out)
{
    spell_marks(self, in, "$s", out);
    spell_optional(self, in, ":", out);
}

/* Whether it is open, and its priority, are hints for a partitioner. */
static void spell_shardy_dimension(decoder *self, cursor *in, text *out)
{
    spell_marks(self, in, "{$A}", out);
    in->at = in->end;
}

/* clang-format off */
static const form builtin_attributes[] = {
    [0] = {.spell = spell_list},
    [BUILTIN_DICTIONARY] = {.spell = spell_dictionary},
    [2] = {"$s"},
    [3] = {"$s : $t"},
    [4] = {"@$a"},
    [6] = {"$t"},
    [7] = {"true"},
    [8] = {.spell = spell_number},
    [9] = {.spell = spell_number},
    [BUILTIN_CALL_SITE] = {.spell = spell_call_site},
    [11] = {"$a:$u:$u"},
    [12] = {.spell = spell_fused},
    [13] = {.spell = spell_fused},
    [14] = {"$a($a)"},
    [15] = {"unknown"},
    [BUILTIN_TENSOR] = {.spell = spell_tensor},
    [22] = {.spell = spell_range},
};

static const form builtin_types[] = {
    [0] = {.spell = spell_integer_type},
    [1] = {"index"},
    [2] = {"($T) -> ($T)"},
    [3] = {"bf16"}, [4] = {"f16"}, [5] = {"f32"}, [6] = {"f64"},
    [9] = {"complex<$t>"},
    [12] = {"none"},
    [13] = {"tensor<$x$t>"},
    [14] = {.spell = spell_tensor_with_encoding},
    [15] = {"tuple<$T>"},
    [18] = {"tensor<*x$t>"},
};

static const form vhlo_attributes[] = {
    [1] = {.spell = spell_list},
    [2] = {CHOICES("false", "true")},
    [3] = {CHOICES("EQ", "NE", "GE", "GT", "LE", "LT")},
    [4] = {CHOICES("NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED", "WEAKORDER")},
    [5] = {"$u : i32"}, /* the version of a custom call's interface */
    [6] = {.spell = spell_dictionary},
    [7] = {CHOICES("FFT", "IFFT", "RFFT", "IRFFT")},
    [8] = {.spell = spell_number},
    [9] = {.spell = spell_number},
    [10] = {"<output_tuple_indices = [$I], operand_index = $i, operand_tuple_indices = [$I]>"},
    [11] = {CHOICES("DEFAULT", "HIGH", "HIGHEST")},
    [12] = {CHOICES("DEFAULT", "THREE_FRY", "PHILOX")},
    [13] = {CHOICES("INVALID", "UNIFORM", "NORMAL")},
    [14] = {"$s"},
    [VHLO_TENSOR] = {.spell = spell_tensor},
    [16] = {CHOICES("INVALID", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT")},
    [17] = {"$t"},
    [18] = {"#stablehlo.bounds<$I>"},
    [19] = {CHOICES("DEFAULT", "HIGHEST", "TOLERANCE")},
    [20] = {"<atol = $f, rtol = $f, ulps = $i, mode = $a>"},
    [21] = {"($i)$i"},
    [22] = {.spell = spell_group_axis},
    [23] = {"<mesh = $a, axes = $a>"},
    [24] = {"<name = $a, size = $i>"},
    [25] = {.spell = spell_group_mesh},
};

static const form vhlo_types[] = {
    [0] = {"i1"}, [31] = {"i2"}, [10] = {"i4"}, [11] = {"i8"}, [12] = {"i16"}, [13] = {"i32"},
    [14] = {"i64"}, [9] = {"index"},
    [32] = {"ui2"}, [15] = {"ui4"}, [16] = {"ui8"}, [17] = {"ui16"}, [18] = {"ui32"},
    [19] = {"ui64"},
    [2] = {"bf16"}, [3] = {"f16"}, [4] = {"f32"}, [5] = {"f64"}, [34] = {"tf32"},
    [37] = {"f4E2M1FN"}, [38] = {"f6E2M3FN"}, [39] = {"f6E3M2FN"},
    [36] = {"f8E3M4"}, [35] = {"f8E4M3"}, [6] = {"f8E4M3FN"}, [27] = {"f8E4M3FNUZ"},
    [29] = {"f8E4M3B11FNUZ"}, [7] = {"f8E5M2"}, [28] = {"f8E5M2FNUZ"}, [40] = {"f8E8M0FNU"},
    [1] = {"complex<$t>"},
    [8] = {"($T) -> ($T)"},
    [20] = {"tensor<$x$t>"},
    [21] = {.spell = spell_tensor_with_encoding},
    [22] = {"!stablehlo.token"},
    [23] = {"tuple<$T>"},
    [24] = {.spell = spell_quantized},
    [25] = {"tensor<*x$t>"},
    [26] = {"!shape.witness"},
    [30] = {.spell = spell_quantized_by_axis},
    [33] = {"none"},
    [41] = {"memref<$x$t>"},
    [42] = {"!stablehlo.future<$T>"},
};

static const form shardy_attributes[] = {
    [0] = {"{$A}"}, /* manual axes */
    [1] = {"$s=$i"},
    [2] = {"#sdy.mesh<[$A], device_ids=[$I]>"},
    [3] = {"($i)$i"},
    [4] = {.spell = spell_shardy_axis},
    [5] = {.spell = spell_shardy_dimension},
    [6] = {"<$a, [$A], replicated={$A}>"},
    [7] = {"<[$A]>"},
    [15] = {"<$a, [$A], replicated={$A}, unreduced={$A}>"},
    [16] = {"<[$A]>"},
};
/* clang-format on */

typedef struct {
    const char *dialect;
    const form *forms;
    size_t count;
} dialect_forms;

#define FORMS(dialect, table) {dialect, table, COUNT_OF(table)}

static void spell_mark(decoder *self, cursor *in, char mark, text *out)
{
    arena *memory = self->memory;
    switch (mark) {
    case 'a': emit(self, out, spell_attribute(self, take_attribute(self, in))); break;
    case 't': emit(self, out, spell_type(self, take_type(self, in))); break;
    case 's': emit_quoted(self, string_at(self, in, take_number(self, in)), out); break;
    case 'i': emit(self, out, arena_format(memory, "%" PRId64, take_signed(self, in))); break;
    case 'u': emit(self, out, arena_format(memory, "%" PRIu64, take_number(self, in))); break;
    case 'f': emit(self, out, spell_real(self, HLO_F64, (uint64_t)take_signed(self, in))); break;
    case 'x':
        for (int rank = take_count(self, in); rank && is_well(self); rank--) {
            const int64_t size = take_signed(self, in);
            emit(self, out, size < 0 ? "?x" : arena_format(memory, "%" PRId64 "x", size));
        }
        break;
    default:
        for (int i = 0, count = take_count(self, in); i < count && is_well(self); i++) {
            emit(self, out, i ? ", " : "");
            spell_mark(self, in, (char)tolower(mark), out);
        }
    }
}

static void spell_marks(decoder *self, cursor *in, const char *marks, text *out)
{
    for (; *marks; marks++)
        if (*marks == '$')
            spell_mark(self, in, *++marks, out);
        else
            emit(self, out, (const char[]){*marks, '\0'});
}

static const char *take_choice(decoder *self, cursor *in, const char *const *choices)
{
    for (uint64_t index = take_number(self, in); index && *choices; index--)
        choices++;
    if (!*choices)
        is_too_new(self, "the value of one of its attributes");
    return *choices ? *choices : "";
}

static const form *find_form(const dialect_forms *tables, const char *dialect, uint64_t code)
{
    for (; tables->dialect; tables++)
        if (!strcmp(tables->dialect, dialect) && code < tables->count) {
            const form *row = &tables->forms[code];
            return row->marks || row->spell || row->choices ? row : NULL;
        }
    return NULL;
}

static void spell_encoded(decoder *self, const table_entry *entry, const dialect_forms *tables,
                          text *out)
{
    cursor in = entry->bytes;
    const form *row = find_form(tables, entry->dialect, take_number(self, &in));
    if (!row && !strcmp(entry->dialect, "vhlo"))
        is_too_new(self, "one of its attributes or types");
    else if (!row)
        give_up(self, &in, out);
    else if (row->choices)
        emit(self, out, take_choice(self, &in, row->choices));
    else if (row->spell)
        row->spell(self, &in, out);
    else
        spell_marks(self, &in, row->marks, out);
    if (bytes_left(&in))
        is_damaged(self, &in, "an attribute or type goes on past its end");
}

static const char *spell_entry(decoder *self, table_entry *entry, const dialect_forms *tables)
{
    if (entry->spelling)
        return entry->spelling;
    if (!entry->is_encoded)
        return entry->spelling = arena_string(self->memory, (const char *)entry->bytes.at,
                                              bytes_left(&entry->bytes));
    text out = {.memory = self->memory};
    if (++self->depth > HLO_MAX_NESTING)
        decoder_fails(self, "attributes or types nest deeper than the limit of %d",
                      HLO_MAX_NESTING);
    else
        spell_encoded(self, entry, tables, &out);
    self->depth--;
    return entry->spelling = text_string(&out);
}

const char *spell_attribute(decoder *self, table_entry *attribute)
{
    static const dialect_forms tables[] = {FORMS("builtin", builtin_attributes),
                                           FORMS("vhlo", vhlo_attributes),
                                           FORMS("sdy", shardy_attributes),
                                           {0}};
    return spell_entry(self, attribute, tables);
}

const char *spell_type(decoder *self, table_entry *type)
{
    static const dialect_forms tables[] = {
        FORMS("builtin", builtin_types), FORMS("vhlo", vhlo_types), {0}};
    return spell_entry(self, type, tables);
}
