#include "kernel/matrix/raw.h"

#include "base/integer.h"
#include "cost/cost.h"
#include "hlo/query.h"
#include "hlo/range.h"
#include "kernel/matrix/gathered.h"
#include "passes/support.h"

#include <math.h>

typedef const index_expression *expression;

/* A formula is walked as a tree, so this bounds the time of every walk. */
enum { LONGEST_FORMULA = 64 };

static bool always_reads_one(const hlo_instruction *x)
{
    return hlo_opcode_is(x->opcode, HLO_MOVES) && !hlo_is_lookup(x) && x->opcode != HLO_PAD &&
           x->opcode != HLO_CONCATENATE && x->opcode != HLO_DYNAMIC_UPDATE_SLICE;
}

static const hlo_instruction *before_moves(const hlo_instruction *x)
{
    while (always_reads_one(x))
        x = hlo_operand(x, 0);
    return x;
}

/* Finding */

/* u4(x >> count) or u8(x >> count), as passes/bits.h and fusion/matrix/fields.h spell them. */
static bool is_field(const hlo_instruction *x)
{
    REQUIRE(x->opcode == HLO_CONVERT && (hlo_type_of(x) == HLO_U4 || hlo_type_of(x) == HLO_U8));
    const hlo_instruction *shift = hlo_operand(x, 0);
    const int width = hlo_type_bits(hlo_type_of(shift));
    REQUIRE(shift->opcode == HLO_SHIFT_RIGHT_LOGICAL && width <= 32 &&
            width > hlo_type_bits(hlo_type_of(x)));
    const hlo_instruction *words = before_moves(hlo_operand(shift, 0));
    if (words->opcode == HLO_BITCAST_CONVERT)
        words = before_moves(hlo_operand(words, 0));
    return words->opcode == HLO_PARAMETER && hlo_is_integer(hlo_type_of(words));
}

/* A small count that is known at compile time, or a negative number. */
static int64_t count_at(index_context *context, index_read read)
{
    const hlo_literal *literal = hlo_splat_literal(read.array);
    if (literal)
        return (int64_t)hlo_literal_bits(literal, 0);
    if (read.array->opcode == HLO_IOTA) {
        expression position = read.point->items[read.array->attributes->number];
        return index_is_constant(position) ? position->low : -1;
    }
    if (!always_reads_one(read.array) && read.array->opcode != HLO_MULTIPLY)
        return -1;
    const index_reads reads = index_reads_of(context, read.array, read.point, NULL);
    int64_t product = 1;
    FOR_EACH (factor, &reads) {
        const int64_t count = count_at(context, *factor);
        if (count < 0 || count > UINT8_MAX)
            return -1;
        product *= count;
    }
    return product;
}

typedef struct {
    index_context *context;
    const raw_operand *raw;
    int steps_left;
    bool may_pad; /* a side */
    index_read code;
} formula_walk;

/* Is the formula short, elementwise, and of one code? */
static bool walk_formula(formula_walk *walk, index_read read)
{
    const hlo_instruction *x = read.array;
    REQUIRE(walk->steps_left-- > 0);
    if (is_made_from_code(walk->raw, x) && (x->opcode == HLO_PARAMETER || is_field(x))) {
        if (!walk->code.array)
            walk->code = read;
        return walk->code.array == x && walk->code.point == read.point;
    }
    if (x->operands.count == 0 || is_gathered_value(&walk->raw->gathered, x))
        return true;
    if (hlo_is_lookup(x) && !is_made_from_code(walk->raw, x))
        return walk_formula(walk, index_reads_of(walk->context, x, read.point, NULL).items[0]);
    REQUIRE(hlo_opcode_is(x->opcode, HLO_ELEMENTWISE) || always_reads_one(x) || hlo_is_lookup(x) ||
            (x->opcode == HLO_PAD && walk->may_pad && !is_made_from_code(walk->raw, x)));
    const index_reads reads = formula_reads(walk->context, read);
    FOR_EACH (each, &reads)
        REQUIRE(walk_formula(walk, *each));
    return true;
}

/* Do the places that the source says share an element have all its fields? Notes their order. */
static bool share_elements(index_context *context, raw_operand *raw, const matrix_operand *operand,
                           operand_place place)
{
    const int packing = raw->source.packing, bits = raw_code_bits(raw);
    const int64_t count = operand->is_depth_minor ? operand->depth : operand->lines;
    REQUIRE(count % (packing * maximum(raw->source.field_gap, 1)) == 0);
    expression element = index_variable(context, count / packing), first = NULL;
    for (int field = 0; field < packing; field++) {
        *(operand->is_depth_minor ? &place.depth : &place.line) =
            place_of_field(context, &raw->source, element, field);
        const index_read code =
            raw_part_of(context, raw, operand_read(context, operand, place), raw->codes);
        const index_read shift = index_reads_of(context, code.array, code.point, NULL).items[0];
        const index_reads parts = index_reads_of(context, shift.array, shift.point, NULL);
        const int64_t low = count_at(context, parts.items[1]);
        REQUIRE(low >= 0 && low % bits == 0 && low / bits < packing);
        raw->field_order[field] = (int)(low / bits);
        expression offset = source_of_read(context, &raw->source, parts.items[0]).offset;
        first = field ? first : offset;
        REQUIRE(offset == first);
    }

    /* Along the lines, only the two of a byte may change places. */
    for (int field = 0; !operand->is_depth_minor && field < packing; field++)
        REQUIRE(raw->field_order[field] == (field ^ (bits == 4 && raw->field_order[0] == 1)));
    return true;
}

/* The halves of a byte may lie apart along the depth, as they do by 16 in GGUF's Q4_0. */
static bool find_fields(index_context *context, raw_operand *raw, const matrix_operand *operand,
                        operand_place place)
{
    enum { LEAST_GAP = 8, GREATEST_GAP = 64 };
    if (share_elements(context, raw, operand, place))
        return true;
    REQUIRE(operand->is_depth_minor && hlo_type_bits(operand_type(&raw->source)) == 8);
    for (raw->source.field_gap = LEAST_GAP; raw->source.field_gap <= GREATEST_GAP;
         raw->source.field_gap *= 2)
        if (share_elements(context, raw, operand, place))
            return true;
    return false;
}

/* Elements that are packed along the depth may lie along the lines, as GPTQ's words do. Their rows
 * are as long as a matrix happens to be wide, so narrow copies have to do for those. */
static bool describe_codes(index_context *context, matrix_operand *source)
{
    matrix_operand across = *source;
    describe_source(context, source);
    if (source->run_bytes == WIDEST_ACCESS_BYTES)
        return true;
    REQUIRE(source->is_depth_minor && source->packing > 1 && !source->field_gap &&
            hlo_type_bits(operand_type(source)) != 16);
    across.is_depth_minor = false;
    across.is_packed_across = true;
    describe_source(context, &across);
    *source = across;
    const operand_place place = any_place_in(context, source);
    return source->run_bytes &&
           index_stride(operand_source_at(context, source, place).offset, place.line) == 1;
}

/* Is it a function of the code and of nothing else that varies? Notes whether that is costly. */
static bool is_of_code_alone(const raw_operand *raw, const hlo_instruction *x, bool *is_costly)
{
    const hlo_type type = hlo_type_of(x);
    if (x == raw->codes || hlo_splat_literal(x))
        return true;
    REQUIRE(is_made_from_code(raw, x));
    *is_costly |= hlo_is_lookup(x) || (hlo_is_float(type) && hlo_type_bits(type) <= 8) ||
                  (type == HLO_F32 && x->operands.count > 1);
    if (hlo_opcode_is(x->opcode, HLO_MOVES))
        return is_of_code_alone(raw, hlo_operand(x, hlo_is_lookup(x)), is_costly);
    FOR_EACH (operand, &x->operands)
        REQUIRE(is_of_code_alone(raw, *operand, is_costly));
    return true;
}

/* What pairs of 16 bits can be made from by arithmetic needs none. */
static const hlo_instruction *find_table(index_context *context, const raw_operand *raw,
                                         index_read element)
{
    for (; element.array != raw->codes && raw_code_bits(raw) == 4;
         element = read_toward_parameter(context, &raw->source, element)) {
        bool is_costly = false;
        if (!always_reads_one(element.array) && is_of_code_alone(raw, element.array, &is_costly))
            return is_costly && (hlo_type_bits(hlo_type_of(element.array)) != 16 ||
                                 raw_code_type(raw, element.array) == HLO_TOKEN)
                       ? element.array
                       : NULL;
    }
    return NULL;
}

/* For how many values of a variable an index stays the same, as a rule. */
static int64_t run_along(expression x, expression variable)
{
    int64_t run = x == variable ? 1 : INT32_MAX;
    FOR_EACH (term, &x->terms)
        run = minimum(run, run_along(term->atom, variable));
    for (int i = 0; x->point && i < x->point->count; i++)
        run = minimum(run, run_along(x->point->items[i], variable));
    if (x->operand)
        run = minimum(run, run_along(x->operand, variable) *
                               (x->kind == INDEX_QUOTIENT ? minimum(x->constant, INT32_MAX) : 1));
    return run;
}

static void describe_sides(index_context *context, raw_operand *raw, const matrix_operand *operand,
                           operand_place place)
{
    index_reads sides = {0}, sliced = {0};
    raw_sides_of(context, raw, operand_read(context, operand, place), &sides, NULL);
    const int granule = raw_piece(raw, RAW_SLICE_DEPTH);
    expression slice = index_variable(context, operand->depth / granule);
    expression within = index_variable(context, granule);
    const operand_place in_slice = {place.batch, place.line,
                                    index_combine(context, granule, slice, within)};
    raw_sides_of(context, raw, operand_read(context, operand, in_slice), &sliced, NULL);
    for (int i = 0; i < sides.count; i++) {
        const hlo_list sizes = hlo_sizes(sides.items[i].array);
        expression offset = index_linearize(context, sides.items[i].point, sizes);
        expression by_slice = index_linearize(context, sliced.items[i].point, sizes);
        int first = 0;
        while (sides.items[first].array != sides.items[i].array ||
               sides.items[first].point != sides.items[i].point)
            first++;
        PUSH(
            context->memory, &raw->sides,
            ((raw_side){mentions_variable(offset, place.line), !mentions_variable(by_slice, within),
                        run_along(offset, place.depth), i - first}));
    }
}

static bool describe_raw(index_context *context, hlo_instructions order,
                         const matrix_operand *operand, bool has_tables, raw_operand *raw)
{
    const operand_place place = any_place_in(context, operand);
    const index_read element = operand_read(context, operand, place);
    REQUIRE(find_operand_source(context, order, operand, &raw->source));
    formula_walk walk = {context, raw, LONGEST_FORMULA, .may_pad = has_tables};
    REQUIRE(walk_formula(&walk, element) && walk.code.array);
    raw->codes = walk.code.array;
    const int bits = raw_code_bits(raw);
    raw->source.packing =
        is_field(raw->codes) ? hlo_type_bits(operand_type(&raw->source)) / bits : 1;
    REQUIRE(raw->source.packing > 1 ? find_fields(context, raw, operand, place)
                                    : bits == 8 || bits == 16);
    REQUIRE(describe_codes(context, &raw->source));
    raw->table = find_table(context, raw, element);
    if (has_tables)
        find_gathered_sides(context, raw, element, place);

    /* Other sides are loaded with no condition, so only those of the tables may be padded. */
    REQUIRE(walk_formula(&(formula_walk){context, raw, LONGEST_FORMULA}, element));
    describe_sides(context, raw, operand, place);
    return true;
}

const raw_operand *find_raw_operand(index_context *context, hlo_instructions order,
                                    const matrix_operand *operand, bool has_tables)
{
    if (operand->product->opcode != HLO_DOT || operand->product->attributes->live_terms.count ||
        operand->depth % (RAW_SLICE_DEPTH / 2) ||
        (operand->run_bytes && hlo_type_bytes(operand_type(operand)) > 1))
        return NULL;
    raw_operand *raw = NEW(context->memory, raw_operand);
    return describe_raw(context, order, operand, has_tables, raw) ? raw : NULL;
}

/* Elements */

index_read raw_part_of(index_context *context, const raw_operand *raw, index_read element,
                       const hlo_instruction *part)
{
    while (element.array != part && element.array != raw->codes)
        element = read_toward_parameter(context, &raw->source, element);
    return element;
}

void raw_sides_of(index_context *context, const raw_operand *raw, index_read element,
                  index_reads *sides, index_reads *gathered)
{
    const hlo_instruction *x = element.array;
    const bool is_gathered = is_gathered_value(&raw->gathered, x);
    index_reads *found = is_gathered ? gathered : x->opcode == HLO_PARAMETER ? sides : NULL;
    if (found && x != raw->codes)
        PUSH(context->memory, found, element);
    if (is_gathered || x == raw->codes || x->operands.count == 0)
        return;
    const index_reads reads = is_made_from_code(raw, x)
                                  ? formula_reads(context, element)
                                  : index_reads_of(context, x, element.point, NULL);
    FOR_EACH (read, &reads)
        raw_sides_of(context, raw, *read, sides, gathered);
}

/* Pairs */

hlo_type raw_code_type(const raw_operand *raw, const hlo_instruction *x)
{
    x = before_moves(x);
    while (x != raw->codes && x->opcode == HLO_CONVERT &&
           converts_exactly(hlo_type_of(hlo_operand(x, 0)), hlo_type_of(x)))
        x = before_moves(hlo_operand(x, 0));
    const hlo_type type = hlo_type_of(x);
    if (x->opcode == HLO_BITCAST_CONVERT)
        x = before_moves(hlo_operand(x, 0));
    const bool is_common =
        hlo_is_integer(type) || type == HLO_F4E2M1FN || type == HLO_F8E4M3FN || type == HLO_F8E5M2;
    return x == raw->codes && is_common && raw_code_bits(raw) <= 8 ? type : HLO_TOKEN;
}

/* Codes are widened by adding them to the power of two whose last place is 1. A zero point can be
 * taken off together with that, if their sum is exact too. */
static bool is_centring(const raw_operand *raw, const hlo_instruction *x, hlo_type type)
{
    const int room = hlo_types[type].format.mantissa_bits;
    const hlo_instruction *zero = before_moves(hlo_operand(x, 1));
    REQUIRE(hlo_is_integer(raw_code_type(raw, hlo_operand(x, 0))) && raw_code_bits(raw) <= room &&
            !is_made_from_code(raw, zero));
    while (zero->opcode == HLO_CONVERT && hlo_is_float(hlo_type_of(zero)) &&
           converts_exactly(type, hlo_type_of(zero)))
        zero = before_moves(hlo_operand(zero, 0));
    const hlo_range range = hlo_integer_range(zero);
    return fmax(-range.low, range.high) <= 1 << (room - 1);
}

pair_method raw_pair_method(const raw_operand *raw, const hlo_instruction *x, hlo_type type)
{
    const hlo_type code_type = raw_code_type(raw, x);
    if (code_type != HLO_TOKEN)
        return hlo_is_integer(code_type) ? PAIR_INTEGER : PAIR_FLOAT;
    if (!is_made_from_code(raw, x) || hlo_type_of(x) != type || x == raw->table)
        return PAIR_COMPUTED;
    switch (x->opcode) {
    case HLO_PARAMETER: return PAIR_STORED;
    case HLO_CONVERT: {
        const hlo_instruction *other = before_moves(hlo_operand(x, 0));
        return hlo_type_of(other) == (type == HLO_F16 ? HLO_BF16 : HLO_F16) &&
                       raw_pair_method(raw, other, hlo_type_of(other)) != PAIR_COMPUTED
                   ? PAIR_CONVERTED
                   : PAIR_COMPUTED;
    }
    case HLO_SUBTRACT: return is_centring(raw, x, type) ? PAIR_CENTRED : PAIR_ARITHMETIC;
    case HLO_ADD:
    case HLO_MULTIPLY:
    case HLO_FMA: return PAIR_ARITHMETIC;
    default: return always_reads_one(x) ? PAIR_MOVED : PAIR_COMPUTED;
    }
}

static int element_operations(const raw_operand *raw, const hlo_instruction *x,
                              const hlo_instruction *table)
{
    enum { EXTRACTING = 2, DECODING_NARROW_FLOAT = 6, LOOKING_UP = 4 };
    if (!is_made_from_code(raw, x))
        return 0;
    if (x == table)
        return EXTRACTING;
    if (hlo_is_lookup(x))
        return LOOKING_UP + element_operations(raw, hlo_operand(x, 1), table);
    if (x == raw->codes || always_reads_one(x))
        return x == raw->codes ? EXTRACTING : element_operations(raw, hlo_operand(x, 0), table);
    int operations = estimate_operations(x);
    FOR_EACH (operand, &x->operands) {
        const hlo_type type = hlo_type_of(*operand);
        operations += element_operations(raw, *operand, table) +
                      (hlo_is_float(type) && hlo_type_bits(type) <= 8) * DECODING_NARROW_FLOAT;
    }
    return operations;
}

int raw_element_operations(const raw_operand *raw)
{
    return element_operations(raw, hlo_operand(raw->source.product, raw->source.side), NULL);
}

static int pair_operations(const raw_operand *raw, const hlo_instruction *x, hlo_type type)
{
    int operations = 1;
    switch (raw_pair_method(raw, x, type)) {
    case PAIR_COMPUTED:
        return is_made_from_code(raw, x) + 2 * element_operations(raw, x, raw->table);
    case PAIR_STORED: return 0;
    case PAIR_FLOAT: return raw_code_bits(raw) == 4 ? 5 + is_packed_along_depth(&raw->source) : 6;
    case PAIR_INTEGER:
        return 3 +
               (raw_code_bits(raw) == 4 ? is_packed_along_depth(&raw->source) : type == HLO_BF16);
    case PAIR_CENTRED:
        return pair_operations(raw, hlo_operand(x, 0), type) + (raw->gathered.values.count > 0);
    case PAIR_MOVED: return pair_operations(raw, hlo_operand(x, 0), type);
    case PAIR_CONVERTED:
        return 3 + pair_operations(raw, hlo_operand(x, 0), hlo_type_of(hlo_operand(x, 0)));
    case PAIR_ARITHMETIC:
        FOR_EACH (operand, &x->operands)
            operations += pair_operations(raw, *operand, type);
    }
    return operations;
}

int raw_pair_operations(const raw_operand *raw, hlo_type type)
{
    return pair_operations(raw, hlo_operand(raw->source.product, raw->source.side), type);
}

/* A thread has two lines of a fragment, and four of every sixteen depths. */
int raw_side_count(const raw_operand *raw, int fragments, int depth)
{
    const int piece = raw_piece(raw, depth);
    int64_t count = 0;
    FOR_EACH (side, &raw->sides) {
        const bool is_aligned = side->run % piece == 0 || piece % side->run == 0;
        const int64_t along_depth = side->run == INT32_MAX    ? 1
                                    : !side->is_same_in_slice ? depth / 4
                                    : is_aligned ? depth / piece * ceiling_divide(piece, side->run)
                                                 : depth / raw_piece(raw, RAW_SLICE_DEPTH);
        if (!side->repeats)
            count += (side->moves_with_line ? 2 * fragments : 1) * along_depth;
    }
    return (int)count;
}
