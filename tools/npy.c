#include "tools/npy.h"

#include "base/integer.h"
#include "tools/conversion.h"

#include <stdlib.h>
#include <string.h>

#define MAGIC "\x93NUMPY"

enum { MAGIC_BYTES = sizeof MAGIC - 1, HEADER_ALIGNMENT = 64 };

/* A header is a Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), } */
typedef struct {
    const char *descr;
    bool has_order, is_fortran;
    int rank; /* -1 until the shape is read */
    int64_t sizes[HLO_MAX_GIVEN_RANK];
    byte_span data;
} npy_contents;

/* NumPy's letter for a type: V, for raw elements, where it has none. */
static char kind_of(hlo_type type)
{
    if (type == HLO_PRED)
        return 'b';
    if (hlo_is_complex(type))
        return 'c';
    if (hlo_is_integer(type) && hlo_type_bits(type) >= 8)
        return hlo_is_signed(type) ? 'i' : 'u';
    return type == HLO_F16 || type == HLO_F32 || type == HLO_F64 ? 'f' : 'V';
}

/* The order of the bytes is no part of the type. ml_dtypes calls its f8e5m2 "f1". */
static bool describes(arena *memory, const char *descr, hlo_type type)
{
    descr += *descr && strchr("<>|=", *descr);
    return strcmp(descr, arena_format(memory, "%c%d", kind_of(type), hlo_type_bytes(type))) == 0 ||
           (type == HLO_F8E5M2 && strcmp(descr, "f1") == 0);
}

/* The type of a file's elements, or HLO_TOKEN if that is unknown. Raw ones are of the wanted type
 * if they have its size, and otherwise known only if no other type is stored so. */
static hlo_type type_of(arena *memory, const char *descr, hlo_type wanted)
{
    if (describes(memory, descr, wanted))
        return wanted;
    hlo_type found = HLO_TOKEN;
    int count = 0;
    for (hlo_type type = 0; type < HLO_TOKEN; type++)
        if (describes(memory, descr, type)) {
            found = type;
            count++;
        }
    return count == 1 ? found : HLO_TOKEN;
}

static bool accept(const char **at, const char *token)
{
    *at += strspn(*at, " \t\r\n");
    REQUIRE(strncmp(*at, token, strlen(token)) == 0);
    *at += strlen(token);
    return true;
}

static bool parse_string(arena *memory, const char **at, const char **string)
{
    REQUIRE(accept(at, "'") || accept(at, "\""));
    const char *end = strchr(*at, (*at)[-1]);
    REQUIRE(end);
    for (const char *each = *at; each < end; each++)
        REQUIRE(*each >= ' ' && *each <= '~');
    *string = arena_string(memory, *at, (size_t)(end - *at));
    *at = end + 1;
    return true;
}

static bool parse_sizes(const char **at, npy_contents *contents)
{
    REQUIRE(accept(at, "("));
    for (contents->rank = 0; !accept(at, ")");) {
        REQUIRE(**at >= '0' && **at <= '9' && contents->rank < HLO_MAX_GIVEN_RANK);
        char *end;
        contents->sizes[contents->rank++] = strtoll(*at, &end, 10);
        *at = end + (*end == 'L'); /* as Python 2 wrote it */
        REQUIRE(accept(at, ",") || **at == ')');
    }
    return true;
}

static bool parse_entry(arena *memory, const char **at, npy_contents *contents)
{
    const char *key;
    REQUIRE(parse_string(memory, at, &key) && accept(at, ":"));
    if (strcmp(key, "descr") == 0)
        return parse_string(memory, at, &contents->descr);
    if (strcmp(key, "shape") == 0)
        return parse_sizes(at, contents);
    REQUIRE(strcmp(key, "fortran_order") == 0);
    contents->has_order = true;
    contents->is_fortran = accept(at, "True");
    return contents->is_fortran || accept(at, "False");
}

static bool parse_dictionary(arena *memory, const char *at, npy_contents *contents)
{
    contents->rank = -1;
    REQUIRE(accept(&at, "{"));
    while (!accept(&at, "}"))
        REQUIRE(parse_entry(memory, &at, contents) && (accept(&at, ",") || *at == '}'));
    return contents->descr && contents->has_order && contents->rank >= 0;
}

static bool parse_file(arena *memory, byte_span file, const char *path, npy_contents *contents,
                       diagnostic *error)
{
    const unsigned char *bytes = file.bytes;
    if (file.size < MAGIC_BYTES + 2 || memcmp(bytes, MAGIC, MAGIC_BYTES) != 0)
        return diagnose(error, NOWHERE, "%s is not a .npy file: write it with numpy.save", path);
    const int version = bytes[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return diagnose(error, NOWHERE, "%s has .npy version %d, and only 1 to 3 are known", path,
                        version);

    const size_t start = MAGIC_BYTES + 2 + (version == 1 ? 2 : 4);
    size_t length = 0;
    for (size_t i = start; start <= file.size && i > MAGIC_BYTES + 2; i--)
        length = length << 8 | bytes[i - 1];
    if (start + length > file.size)
        return diagnose(error, NOWHERE, "%s is cut short, inside its header", path);
    contents->data = (byte_span){bytes + start + length, file.size - start - length};
    return parse_dictionary(memory, arena_string(memory, (const char *)bytes + start, length),
                            contents) ||
           diagnose(error, NOWHERE, "the header of %s does not describe a plain array", path);
}

/* The file's type and sizes in HLO's spelling, or in NumPy's where that is all there is. */
static const char *describe_contents(arena *memory, const npy_contents *contents)
{
    const hlo_type type = type_of(memory, contents->descr, HLO_F32);
    const char *type_name =
        type == HLO_TOKEN ? arena_format(memory, "'%s'", contents->descr) : hlo_type_name(type);
    text out = {.memory = memory};
    text_format(&out, "%s[", type_name);
    for (int i = 0; i < contents->rank; i++)
        text_format(&out, "%s%lld", i ? "," : "", (long long)contents->sizes[i]);
    text_append(&out, "]");
    return out.characters;
}

static void reverse_bytes(unsigned char *data, size_t size, size_t width)
{
    for (unsigned char *number = data; number < data + size; number += width)
        for (size_t i = 0; i < width / 2; i++) {
            const unsigned char low = number[i];
            number[i] = number[width - 1 - i];
            number[width - 1 - i] = low;
        }
}

/* Fortran's order is a layout, of an array whose elements are whole bytes. */
static void copy_from_fortran(arena *memory, hlo_literal *array, const void *data)
{
    const hlo_shape *shape = array->shape;
    const hlo_type type = hlo_type_bits(shape->type) < 8 ? HLO_U8 : shape->type;
    hlo_literal view = *array;
    view.shape = hlo_shape_with_layout(memory, hlo_shape_with_type(memory, shape, type),
                                       hlo_list_range(memory, 0, shape->sizes.count));
    hlo_literal_unpack(&view, data);
}

static const hlo_literal *read_elements(arena *memory, const npy_contents *contents,
                                        const hlo_shape *shape)
{
    const size_t size = (size_t)hlo_shape_bytes(shape);
    const size_t width = (size_t)hlo_type_bytes(hlo_real_type(shape->type));
    const int bits = hlo_type_bits(shape->type);
    const bool is_big_endian = *contents->descr == '>';
    if (!contents->is_fortran && !is_big_endian && bits >= 8 &&
        (uintptr_t)contents->data.bytes % width == 0) {
        hlo_literal *view = NEW(memory, hlo_literal);
        *view = (hlo_literal){.shape = shape, .data = (void *)contents->data.bytes};
        return view;
    }

    hlo_literal *array = hlo_literal_create(memory, shape);
    if (!array || size == 0)
        return array;
    if (contents->is_fortran)
        copy_from_fortran(memory, array, contents->data.bytes);
    else
        memcpy(array->data, contents->data.bytes, size);
    if (is_big_endian)
        reverse_bytes(array->data, size, width);
    for (size_t i = 0; bits < 8 && i < size; i++)
        ((unsigned char *)array->data)[i] &= (1 << bits) - 1;
    return array;
}

/* People store the bits of a type that NumPy lacks as integers of its size. Such a file may hold
 * those or values, and either reading would garble the other. */
static bool may_be_bits(hlo_type stored, hlo_type wanted)
{
    return hlo_is_integer(stored) && hlo_is_float(wanted) && kind_of(wanted) == 'V' &&
           hlo_type_bytes(stored) == hlo_type_bytes(wanted);
}

/* The shape of what the file holds, if that can serve for `shape`; or else NULL. */
static const hlo_shape *stored_shape(arena *memory, const npy_contents *contents, const char *path,
                                     const hlo_shape *shape, const char *purpose, diagnostic *error)
{
    const hlo_type type = type_of(memory, contents->descr, shape->type);
    const bool has_sizes =
        hlo_list_equal(shape->sizes, (hlo_list){contents->sizes, contents->rank});
    if (!has_sizes || type == HLO_TOKEN || !is_convertible(type, shape->type) ||
        may_be_bits(type, shape->type)) {
        diagnose(error, NOWHERE, "%s holds %s, but %s is %s", path,
                 describe_contents(memory, contents), purpose,
                 hlo_shape_string(memory, hlo_array_shape(memory, shape->type, shape->sizes)));
        if (has_sizes && may_be_bits(type, shape->type))
            diagnostic_append(error,
                              ": save values as array.astype('f4'), or bits as array.view('V%d')",
                              hlo_type_bytes(type));
        return NULL;
    }
    const hlo_shape *stored = hlo_shape_with_type(memory, shape, type);
    if (contents->data.size >= (size_t)hlo_shape_bytes(stored))
        return stored;
    diagnose(error, NOWHERE, "%s is cut short: it has %zu of the %lld bytes of %s", path,
             contents->data.size, (long long)hlo_shape_bytes(stored),
             describe_contents(memory, contents));
    return NULL;
}

const hlo_literal *npy_decode(arena *memory, byte_span file, const char *path,
                              const hlo_shape *shape, const char *purpose, diagnostic *error)
{
    npy_contents contents = {0};
    const hlo_shape *stored = parse_file(memory, file, path, &contents, error)
                                  ? stored_shape(memory, &contents, path, shape, purpose, error)
                                  : NULL;
    if (!stored)
        return NULL;
    return convert_input(memory, read_elements(memory, &contents, stored), path, shape, purpose,
                         error);
}

bool npy_sizes(arena *memory, byte_span file, const char *path, hlo_list *sizes, diagnostic *error)
{
    npy_contents contents = {0};
    TRY(parse_file(memory, file, path, &contents, error));
    *sizes = hlo_list_copy(memory, (hlo_list){contents.sizes, contents.rank});
    return true;
}

byte_span npy_header(arena *memory, const hlo_shape *shape)
{
    enum { LENGTH_AT = MAGIC_BYTES + 2, START = LENGTH_AT + 2 };
    const char kind = kind_of(shape->type);
    const int bytes = hlo_type_bytes(shape->type);
    text out = {.memory = memory};
    text_append_bytes(&out, MAGIC "\1\0\0\0", START);
    text_format(&out, "{'descr': '%c%c%d', 'fortran_order': False, 'shape': (",
                kind == 'V' || bytes == 1 ? '|' : '<', kind, bytes);
    for (int i = 0; i < shape->sizes.count; i++)
        text_format(&out, "%s%lld", i ? ", " : "", (long long)shape->sizes.items[i]);
    text_append(&out, shape->sizes.count == 1 ? ",), }" : "), }");
    const int64_t size = round_up((int64_t)out.length + 1, HEADER_ALIGNMENT);
    text_format(&out, "%*s", (int)(size - (int64_t)out.length), "\n");
    out.characters[LENGTH_AT] = (char)((size - START) & 0xff);
    out.characters[LENGTH_AT + 1] = (char)((size - START) >> 8);
    return (byte_span){out.characters, out.length};
}
