/* The elements of constants: nested lists, one for all, or bytes, in hexadecimal or in bytecode. */
#include "parse/stablehlo/tree.h"

#include "hlo/number.h"

#include <inttypes.h>
#include <stdlib.h>

static bool out_of_range(const scanner *in, const char *start, hlo_type type)
{
    return scan_fails(in, start, "this value is out of range for %s", hlo_type_name(type));
}

/* MLIR's i8 has no sign, so it may be written as anything from -128 to 255. */
static bool read_real_bits(scanner *in, hlo_type type, uint64_t *bits)
{
    const char *start = in->at;
    const uint64_t ones = type == HLO_PRED ? 1 : UINT64_MAX >> (64 - hlo_type_bits(type));
    bool is_negative = false;
    if (start[0] == '0' && start[1] == 'x' && hexadecimal_digit(start[2]) >= 0) {
        char *end;
        *bits = strtoull(start, &end, 16);
        scan_move_to(in, end);
        TRY(end - start <= 18 || out_of_range(in, start, type));
    } else if (hlo_is_float(type)) {
        double value;
        TRY(scan_real(in, &value));
        *bits = hlo_float_encode(type, value);
    } else if (type == HLO_PRED && !is_digit(*start)) {
        bool truth;
        TRY(scan_boolean(in, &truth));
        *bits = truth;
    } else {
        TRY(scan_magnitude(in, &is_negative, bits));
    }
    const uint64_t limit = !is_negative ? ones : hlo_is_signed(type) ? ones / 2 + 1 : 0;
    TRY(*bits <= limit || out_of_range(in, start, type));
    *bits = is_negative ? -*bits : *bits;
    return true;
}

static bool read_elements(scanner *in, hlo_literal *array, int dimension, int64_t *position)
{
    const hlo_shape *shape = array->shape;
    if (dimension == shape->sizes.count) {
        const int part_count = hlo_is_complex(shape->type) ? 2 : 1;
        for (int part = 0; part < part_count; part++) {
            uint64_t bits = 0;
            TRY(part_count == 1 || scan_expect(in, part ? ',' : '('));
            TRY(read_real_bits(in, hlo_real_type(shape->type), &bits));
            hlo_literal_set_bits(array, (*position)++, bits);
        }
        return part_count == 1 || scan_expect(in, ')');
    }
    const char *start = in->at;
    const int64_t size = shape->sizes.items[dimension];
    int64_t count = 0;
    TRY(scan_expect(in, '['));
    for (; scan_next_item(in, ']', count); count++) {
        if (count == size)
            return scan_fails(in, in->at, "too many elements: dimension %d has %" PRId64, dimension,
                              size);
        TRY(read_elements(in, array, dimension + 1, position));
    }
    TRY(scan_is_well(in));
    return count == size ||
           scan_fails(in, start,
                      "expected %" PRId64 " elements in dimension %d, but found %" PRId64, size,
                      dimension, count);
}

static hlo_literal *create(const scanner *in, arena *memory, hlo_type type, hlo_list sizes)
{
    hlo_literal *array = hlo_literal_create(memory, hlo_array_shape(memory, type, sizes));
    if (!array)
        scan_fails(in, in->at, "this constant does not fit in memory");
    return array;
}

/* An element has whole bytes, except that some versions of MLIR pack booleans. */
static bool is_packed(const hlo_shape *type, int64_t length)
{
    return type->type == HLO_PRED && length == (hlo_element_count(type) + 7) / 8;
}

static bool is_splat(const hlo_shape *type, int64_t length)
{
    return !is_packed(type, length) && length == hlo_type_bytes(type->type);
}

static bool has_length_for(const hlo_shape *type, int64_t length)
{
    return is_packed(type, length) || is_splat(type, length) || length == hlo_shape_bytes(type);
}

/* The host is little-endian, as the bytes are. */
hlo_literal *mlir_unpack(arena *memory, const hlo_shape *type, byte_span bytes)
{
    const int64_t length = (int64_t)bytes.size;
    if (!has_length_for(type, length))
        return NULL;
    const hlo_list sizes = is_splat(type, length) ? HLO_NO_LIST : type->sizes;
    hlo_literal *array = hlo_literal_create(memory, hlo_array_shape(memory, type->type, sizes));
    if (!array || !length)
        return array;
    if (type->type != HLO_PRED && hlo_type_bits(type->type) >= 8) {
        memcpy(array->data, bytes.bytes, bytes.size);
        return array;
    }
    const uint8_t *from = bytes.bytes;
    const bool has_bits = is_packed(type, length);
    for (int64_t i = 0, count = hlo_element_count(array->shape); i < count; i++) {
        const unsigned bits = has_bits ? from[i / 8] >> i % 8 & 1 : from[i];
        hlo_literal_set_bits(array, i, type->type == HLO_PRED ? bits != 0 : bits);
    }
    return array;
}

static const hlo_literal *unpack(const scanner *in, arena *memory, const hlo_shape *type,
                                 byte_span bytes)
{
    const hlo_literal *array = mlir_unpack(memory, type, bytes);
    if (!has_length_for(type, (int64_t)bytes.size))
        scan_fails(in, in->at, "this constant has %zu bytes, but its type has %" PRId64, bytes.size,
                   hlo_shape_bytes(type));
    else if (!array)
        scan_fails(in, in->at, "this constant does not fit in memory");
    return array;
}

/* "0x...", less a header of `skipped` bytes. */
static const hlo_literal *read_bytes(const scanner *in, arena *memory, const hlo_shape *type,
                                     size_t skipped)
{
    const char *digits = in->at + (strncmp(in->at, "\"0x", 3) ? 0 : 3);
    const size_t length = strspn(digits, "0123456789abcdefABCDEF");
    if (digits == in->at || digits[length] != '"' || length % 2 || length < 2 * skipped) {
        scan_fails(in, digits + length, "expected a string of bytes in hexadecimal");
        return NULL;
    }
    arena *scratch = arena_create();
    uint8_t *bytes = NEW_ARRAY(scratch, uint8_t, length / 2);
    for (size_t i = 0; i < length; i += 2)
        bytes[i / 2] =
            (uint8_t)(hexadecimal_digit(digits[i]) * 16 + hexadecimal_digit(digits[i + 1]));
    const hlo_literal *array =
        unpack(in, memory, type, (byte_span){bytes + skipped, length / 2 - skipped});
    arena_destroy(scratch);
    return array;
}

/* OFFSET, LENGTH>, in the bytecode that this text was decoded from. */
static const hlo_literal *read_stored(byte_span bytecode, scanner *in, arena *memory,
                                      const hlo_shape *type)
{
    const scanner start = *in;
    int64_t offset, length;
    if (!scan_integer(in, &offset) || !scan_expect(in, ',') || !scan_integer(in, &length))
        return NULL;
    if (!bytecode.bytes || (size_t)offset > bytecode.size ||
        (size_t)length > bytecode.size - (size_t)offset) {
        scan_fails(in, start.at, "the file has no such bytes");
        return NULL;
    }
    return unpack(&start, memory, type,
                  (byte_span){(const char *)bytecode.bytes + offset, (size_t)length});
}

/* Its bytes are at the end of the file, after four that give their alignment. */
static const hlo_literal *read_resource(const mlir_tree *tree, scanner *in, arena *memory,
                                        const hlo_shape *type)
{
    const char *name = mlir_string(tree, (span){in->at});
    const span *bytes = map_get(&tree->resources, name, strlen(name));
    if (bytes) {
        in->at = bytes->characters;
        return read_bytes(in, memory, type, 4);
    }
    scan_fails(in, in->at,
               "this constant's values, '%.100s', were left out: print the module with no "
               "large_elements_limit or large_resource_limit",
               name);
    return NULL;
}

/* 1.5, or #complex.number<:f32 1.5, 2.0> */
static const hlo_literal *read_number(scanner *in, arena *memory, hlo_type type)
{
    hlo_literal *scalar = create(in, memory, type, HLO_NO_LIST);
    const bool is_pair = hlo_is_complex(type) && scan_accept_word(in, "#complex.number");
    bool is_read = scalar && (!is_pair || (scan_expect(in, '<') && scan_expect(in, ':') &&
                                           scan_name(in, "a type", &(span){0})));
    for (int part = 0; is_read && part <= is_pair; part++) {
        uint64_t bits = 0;
        is_read = (!part || scan_expect(in, ',')) && read_real_bits(in, hlo_real_type(type), &bits);
        hlo_literal_set_bits(scalar, part, bits);
    }
    return is_read ? scalar : NULL;
}

const hlo_literal *mlir_dense(const mlir_tree *tree, arena *memory, span value,
                              const hlo_shape *type)
{
    scanner in = mlir_scan(tree, value);
    if (scan_accept_word(&in, "dense_resource"))
        return scan_expect(&in, '<') ? read_resource(tree, &in, memory, type) : NULL;
    if (scan_accept_word(&in, "dense_stored"))
        return scan_expect(&in, '<') ? read_stored(tree->stored->bytecode, &in, memory, type)
                                     : NULL;
    if (!scan_accept_word(&in, "dense"))
        return read_number(&in, memory, type->type);
    if (!scan_expect(&in, '<'))
        return NULL;
    if (*in.at == '"')
        return read_bytes(&in, memory, type, 0);

    /* Each element takes a character or more, so a short text cannot ask for much memory. */
    const int64_t count = hlo_element_count(type);
    const bool is_listed = *in.at == '[', is_empty = *in.at == '>' && !count;
    if (is_listed && (uint64_t)count > tree->file->length) {
        scan_fails(&in, in.at, "this constant has too few values for its %" PRId64 " elements",
                   count);
        return NULL;
    }
    hlo_literal *array =
        create(&in, memory, type->type, is_listed || is_empty ? type->sizes : HLO_NO_LIST);
    const bool is_read = array && (is_empty || read_elements(&in, array, 0, &(int64_t){0}));
    return is_read && scan_expect(&in, '>') ? array : NULL;
}
