/* Reads an instruction's operands by the signature of its form. */
#include "sim/forms.h"
#include "sim/settings.h"

#include <string.h>

/* Unused bytes between shared variables, so that an overrun shows. Banks stay as they were. */
enum { SHARED_GAP = 128, MAX_VECTOR = 256 };

static int planes_of(ptx_type type)
{
    return ptx_types[type].bits == 64 ? 2 : 1;
}

static operand fresh_constant(reader *r, uint64_t value, int planes)
{
    const operand made = {.offset = r->module->constants.count, .planes = planes, .constant = true};
    for (int i = 0; i < planes * WARP_SIZE; i++)
        APPEND(&r->module->memory, &r->module->constants, value >> (i / WARP_SIZE * 32));
    return made;
}

operand constant_operand(reader *r, uint64_t value, int planes)
{
    struct {
        uint64_t key[2];
        operand made;
    } wanted = {.key = {value, planes}}, *known;
    known = names_find(&r->constants, wanted.key, sizeof wanted.key);
    if (!known) {
        wanted.made = fresh_constant(r, value, planes);
        known = memcpy(pool_allocate(&r->scratch, 1, sizeof wanted), &wanted, sizeof wanted);
        names_bind(&r->constants, &r->scratch, known->key, sizeof known->key, known);
    }
    return known->made;
}

uint64_t immediate_value(reader *r, const operand *given)
{
    if (!given->constant)
        reject(r, "an operand of '%.*s' must be a number", SPELLING(r->opcode));
    const word *planes = r->module->constants.items + given->offset;
    return planes[0] | (given->planes == 2 ? (uint64_t)planes[WARP_SIZE] << 32 : 0);
}

/* Finds a name, which may be a member of a family of registers such as `%r<10>`. */
static symbol *resolve(const reader *r, const token *name, uint32_t *member)
{
    symbol *found = find_symbol(r, name);
    *member = 0;
    if (found)
        return found;
    token stem = *name;
    for (uint32_t unit = 1; stem.length > 1 && unit < 100000000; unit *= 10) {
        const unsigned digit = stem.text[--stem.length] - '0';
        if (digit > 9)
            break;
        *member += digit * unit;
        found = find_symbol(r, &stem);
        if (found && found->kind == SYMBOL_REGISTER && *member < found->size)
            return found;
    }
    return NULL;
}

bool is_predicate(const reader *r, const token *start)
{
    uint32_t member;
    const symbol *found = resolve(r, start, &member);
    return token_is(start, "!") || (found && found->type == TYPE_PRED);
}

static symbol *read_symbol(reader *r, uint32_t *member)
{
    symbol *found = resolve(r, expect_word(r), member);
    if (!found)
        reject(r, "unknown name '%.*s'", SPELLING(r->at - 1));
    return found;
}

/* With TYPE_NONE, any register but a predicate will do. Only loads, stores and conversions take
 * a register that is wider than the type. */
static operand register_operand(reader *r, const symbol *found, uint32_t member, ptx_type type)
{
    if (found->kind != SYMBOL_REGISTER)
        reject(r, "'%.*s' is not a register", SPELLING(r->at - 1));
    const char *name = r->opcode ? r->opcode->text : "";
    const bool may_widen =
        !strncmp(name, "ld", 2) || !strncmp(name, "st", 2) || !strncmp(name, "cvt", 3) || !type;
    const int have = ptx_types[found->type].bits, need = ptx_types[type].bits;
    if ((found->type == TYPE_PRED) != (type == TYPE_PRED) || have < need ||
        (have > need && !may_widen))
        reject(r, "the register '%.*s' has the wrong type", SPELLING(r->at - 1));
    return (operand){.offset = found->value + member, .planes = planes_of(found->type)};
}

operand read_register(reader *r, ptx_type type)
{
    uint32_t member;
    const symbol *found = read_symbol(r, &member);
    return register_operand(r, found, member, type);
}

static void place_shared(reader *r, symbol *variable)
{
    kernel *k = r->kernel;
    if (variable->placed_for == k)
        return;
    const uint64_t total = round_up(k->static_shared_bytes, variable->alignment) + variable->size;
    if (total > DEFAULT_SHARED_BYTES)
        reject(r, "'%s' uses more than %d bytes of static shared memory", k->name,
               DEFAULT_SHARED_BYTES);
    k->static_shared_bytes = total;
    variable->placed_for = k;
    variable->value = round_up(r->shared_end, variable->alignment);
    r->shared_end = variable->value + variable->size + SHARED_GAP;
    APPEND(&r->module->memory, &k->shared_variables, (extent){variable->value, variable->size});
}

static int64_t read_displacement(reader *r)
{
    return accept(r, "+") || token_is(r->at, "-") ? read_integer(r) : 0;
}

/* Each is a constant of its own, since it may be changed later. */
static operand shared_operand(reader *r, symbol *variable, int64_t displacement, int planes)
{
    if (!variable->dynamic)
        place_shared(r, variable);
    const operand made = fresh_constant(
        r, (uint32_t)(displacement + (variable->dynamic ? 0 : variable->value)), planes);
    APPEND(&r->module->memory, &r->kernel->shared_addresses, made.offset);
    if (variable->dynamic) {
        r->dynamic_alignment = MAX(r->dynamic_alignment, variable->alignment);
        APPEND(&r->scratch, &r->dynamic_addresses, made.offset);
    }
    return made;
}

/* The address of a variable or function in its own space, with any displacement that follows. */
static operand address_operand(reader *r, symbol *found, int planes)
{
    if (found->kind == SYMBOL_LABEL)
        reject(r, "a label has no address");
    if (found->kind == SYMBOL_FUNCTION) {
        reach_function(r, found);
        return constant_operand(r, window_base(SPACE_CODE) + found->value, planes);
    }
    const int64_t displacement = read_displacement(r);
    if (found->space == SPACE_SHARED)
        return shared_operand(r, found, displacement, planes);
    operand made = constant_operand(r, found->value + displacement, planes);
    made.in_frame = found->space == SPACE_LOCAL;
    return made;
}

static operand read_source(reader *r, instruction *self, ptx_type type)
{
    if (r->at->kind != TOKEN_WORD && !token_is(r->at, "!"))
        return constant_operand(r, read_literal(r, type), planes_of(type));
    if (token_is(r->at, "WARP_SZ"))
        return constant_operand(r, read_integer(r), planes_of(type));
    const bool negated = type == TYPE_PRED && accept(r, "!");
    uint32_t member;
    symbol *found = resolve(r, r->at, &member);
    if (!found && read_special_register(r, self))
        return (operand){.constant = true};
    if (!found)
        read_symbol(r, &member);
    r->at++;
    if (found->kind != SYMBOL_REGISTER)
        return address_operand(r, found, planes_of(type));
    operand made = register_operand(r, found, member, type);
    made.negated = negated;
    return made;
}

static operand read_destination(reader *r, ptx_type type)
{
    operand made;
    if (accept(r, "_"))
        made = (operand){.offset = r->register_count++, .planes = planes_of(type)};
    else
        made = read_register(r, type);
    made.written = true;
    return made;
}

static void add(reader *r, operand made)
{
    APPEND(&r->scratch, &r->operands, made);
}

static operand read_address_base(reader *r, instruction *self)
{
    if (r->at->kind != TOKEN_WORD)
        return constant_operand(r, read_integer(r), 2);
    uint32_t member;
    symbol *found = read_symbol(r, &member);
    if (found->kind != SYMBOL_REGISTER) {
        if (self->space == SPACE_GENERIC || self->space == SPACE_PARAM)
            self->space = found->space;
        return address_operand(r, found, 2);
    }
    operand made = register_operand(r, found, member, TYPE_NONE);
    const int64_t displacement = read_displacement(r);
    if (displacement != (int32_t)displacement)
        reject(r, "a displacement must fit in 32 bits");
    made.displacement = displacement;
    return made;
}

static void read_group(reader *r, instruction *self, ptx_type type, bool written)
{
    const bool vector = accept(r, "{");
    int count = 0;
    do {
        if (++count > MAX_VECTOR)
            reject(r, "the vector is too long");
        add(r, written ? read_destination(r, type) : read_source(r, self, type));
    } while (vector && accept(r, ","));
    if (vector)
        expect(r, "}");
}

/* `[base+offset]`, or `[map, {coordinates}]`. */
static void read_address(reader *r, instruction *self, bool of_tensor)
{
    expect(r, "[");
    add(r, read_address_base(r, self));
    if (of_tensor) {
        expect(r, ",");
        read_group(r, self, TYPE_S32, false);
    }
    expect(r, "]");
}

static ptx_type type_of_letter(const instruction *self, char letter)
{
    switch (letter) {
    case 't': return self->types[0];
    case 'u': return self->types[1];
    case 'w': return ptx_types[self->types[0]].bits == 16 ? TYPE_B32 : TYPE_B64;
    case 'p': return TYPE_PRED;
    case 'h': return TYPE_B16;
    case 'i': return TYPE_B32;
    case 'l': return TYPE_B64;
    default: return TYPE_NONE;
    }
}

static void read_letter(reader *r, instruction *self, char letter)
{
    const char lower = letter | 32;
    if (letter == 'm' || letter == 'x')
        read_address(r, self, letter == 'x');
    else if (letter == 'j')
        read_targets(r, self);
    else
        read_group(r, self, type_of_letter(self, lower), letter != lower);
}

void read_operands(reader *r, instruction *self, const char *signature)
{
    bool optional = false;
    for (int group = 0; *signature; group++) {
        optional |= *signature == '?';
        signature += *signature == '?';
        const bool paired = *signature == '|';
        signature += paired;
        const char letter = *signature++;
        const bool vector = *signature == '*';
        signature += vector;

        const int before = r->operands.count;
        if (paired ? !accept(r, "|") : optional && token_is(r->at, ";")) {
            add(r, (operand){.constant = true});
            r->group_sizes[group] = 0;
            continue;
        }
        if (group && !paired)
            expect(r, ",");
        read_letter(r, self, letter);
        r->group_sizes[group] = r->operands.count - before;
        if (r->group_sizes[group] > 1 && !vector && letter != 'x')
            reject(r, "'%.*s' takes no vector there", SPELLING(r->opcode));
    }
}

void expect_group(reader *r, int group, int size)
{
    if (r->group_sizes[group] != size)
        reject(r, "operand %d of '%.*s' must have %d elements", group + 1, SPELLING(r->opcode),
               size);
}
