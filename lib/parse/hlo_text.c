/* Instructions, computations and modules in HLO text.
 *
 * A name may be used before it is defined. The first mention makes a blank instruction or
 * computation, the definition fills it in, and one that stays blank is an error. */
#include "parse/hlo_parser.h"

#include "hlo/infer.h"

#include <inttypes.h>

#define UNDEFINED HLO_OPCODE_COUNT

static hlo_instruction *add_blank(const hlo_parser *parser, const char *position)
{
    hlo_instruction *blank =
        hlo_add_instruction(parser->scope->computation, UNDEFINED, NULL, NULL, 0, NULL);
    blank->origin.where = scan_location(parser->in, position);
    return blank;
}

static hlo_instruction *mention_instruction(const hlo_parser *parser, span name)
{
    void **slot = map_slot(&parser->scope->instructions, name.characters, name.length);
    if (!*slot) {
        hlo_instruction *blank = *slot = add_blank(parser, name.characters);
        blank->name = arena_string(parser->memory, name.characters, name.length);
    }
    return *slot;
}

static hlo_computation *add_computation(hlo_parser *parser, span mention)
{
    PUSH(parser->scratch, &parser->computation_mentions, mention);
    hlo_computation *computation = hlo_computation_create(parser->module, NULL);
    if (mention.length)
        computation->name = arena_string(parser->memory, mention.characters, mention.length);
    return computation;
}

static hlo_computation *mention_computation(hlo_parser *parser, span name)
{
    void **slot = map_slot(&parser->computations, name.characters, name.length);
    return *slot ? *slot : (*slot = add_computation(parser, name));
}

/* A shape may be written at each use of a name, as well as at its definition. */
static bool declare_shape(const hlo_parser *parser, hlo_instruction *instruction,
                          const hlo_shape *shape, const char *position)
{
    if (!instruction->shape)
        instruction->shape = shape;
    return hlo_shape_compatible(instruction->shape, shape) ||
           scan_fails(parser->in, position, "%s is %s here, but %s elsewhere",
                      instruction->name ? instruction->name : "this",
                      hlo_shape_string(parser->scratch, shape),
                      hlo_shape_string(parser->scratch, instruction->shape));
}

static const hlo_attributes *share_attributes(hlo_parser *parser, const hlo_attributes *attributes)
{
    static const unsigned char zeros[sizeof *attributes];
    if (!memcmp(zeros, attributes, sizeof zeros))
        return &hlo_no_attributes;
    const uint64_t hash = hlo_attributes_hash(attributes);
    void **slot = MAP_SLOT(&parser->attributes, hash);
    if (!*slot || !hlo_attributes_equal(*slot, attributes))
        *slot = (void *)hlo_attributes_copy(parser->memory, attributes);
    return *slot;
}

static bool parse_operands(hlo_parser *parser, hlo_instruction *instruction,
                           hlo_attributes *attributes)
{
    scanner *in = parser->in;
    TRY(scan_expect(in, '('));
    if (instruction->opcode == HLO_PARAMETER)
        return scan_integer(in, &attributes->number) && scan_expect(in, ')');
    if (instruction->opcode == HLO_CONSTANT)
        return (instruction->shape ||
                scan_fails(in, in->at, "a constant's shape must be written")) &&
               parse_literal(parser, instruction->shape, &attributes->literal) &&
               scan_expect(in, ')');
    while (scan_next_item(in, ')', instruction->operands.count)) {
        hlo_instruction *operand;
        TRY(parse_operand(parser, &operand));
        hlo_append_operand(instruction, operand);
    }
    return scan_is_well(in);
}

/* Stops as soon as the allowance is spent. */
static bool spend_on_elements(const hlo_shape *shape, int64_t *allowance)
{
    FOR_EACH (element, &shape->elements)
        REQUIRE(--*allowance >= 0 && spend_on_elements(*element, allowance));
    return true;
}

/* Inferred tuples are kept in proportion to the text, and are not of tuples, which could nest
 * deeper and double in size with each line. */
static bool infer_missing_shape(hlo_parser *parser, hlo_instruction *instruction)
{
    bool can_infer = true;
    FOR_EACH (operand, &instruction->operands)
        can_infer &= (*operand)->shape &&
                     (instruction->opcode != HLO_TUPLE || !hlo_is_tuple((*operand)->shape));
    FOR_EACH (callee, &instruction->called)
        can_infer &= (*callee)->root != NULL;
    if (can_infer)
        instruction->shape = hlo_infer_shape(parser->memory, instruction, parser->in->error);
    if (instruction->shape && !hlo_sizes_are_valid(hlo_sizes(instruction)))
        return diagnose(parser->in->error, instruction->origin.where,
                        "this result is over the limits of %d dimensions and 2^48 elements",
                        HLO_MAX_GIVEN_RANK);
    return (instruction->shape && spend_on_elements(instruction->shape, &parser->allowance)) ||
           diagnose(parser->in->error, instruction->origin.where,
                    "the shape of this instruction must be written");
}

/* opcode(operands), attributes */
static bool parse_operation(hlo_parser *parser, hlo_instruction *instruction)
{
    scanner *in = parser->in;
    hlo_attributes attributes = {0};
    span name;
    TRY(scan_name(in, "an opcode", &name));
    hlo_opcode opcode;
    if (!hlo_opcode_from_name(name.characters, name.length, &opcode))
        return scan_fails(in, name.characters, "unknown opcode '%.*s'", SPAN_TEXT(name));
    hlo_fill_opcode(instruction, opcode);
    TRY(parse_operands(parser, instruction, &attributes));
    TRY(parse_attributes(parser, instruction, &attributes));
    instruction->attributes = share_attributes(parser, &attributes);
    return instruction->shape || infer_missing_shape(parser, instruction);
}

static bool descend(hlo_parser *parser)
{
    return ++parser->depth <= HLO_MAX_NESTING ||
           scan_fails(parser->in, parser->in->at, "instructions nest deeper than the limit of %d",
                      HLO_MAX_NESTING);
}

/* After optimising, XLA may print get-tuple-element(t), index=1 as t#1 where it is used. */
static bool parse_element(hlo_parser *parser, const char *start, hlo_instruction **operand)
{
    hlo_attributes attributes = {0};
    TRY(scan_integer(parser->in, &attributes.number));
    hlo_instruction *tuple = *operand;
    if (!tuple->shape || attributes.number < 0 || attributes.number >= tuple->shape->elements.count)
        return scan_fails(parser->in, start, "this is no earlier tuple with an element %" PRId64,
                          attributes.number);
    *operand = add_blank(parser, start);
    hlo_fill_opcode(*operand, HLO_GET_TUPLE_ELEMENT);
    hlo_append_operand(*operand, tuple);
    (*operand)->attributes = share_attributes(parser, &attributes);
    (*operand)->shape = tuple->shape->elements.items[attributes.number];
    return true;
}

bool parse_operand(hlo_parser *parser, hlo_instruction **operand)
{
    scanner *in = parser->in;
    const char *start = in->at;
    const hlo_shape *shape = NULL;
    TRY(!starts_shape(in) || parse_shape(parser, &shape));
    const scanner before_name = *in;
    span name;
    TRY(scan_name(in, "an operand", &name));
    if (*in->at != '(') {
        *operand = mention_instruction(parser, name);
        while (scan_accept(in, '#'))
            TRY(parse_element(parser, start, operand));
        return !shape || declare_shape(parser, *operand, shape, start);
    }
    *in = before_name;
    *operand = add_blank(parser, start);
    (*operand)->shape = shape;
    TRY(descend(parser) && parse_operation(parser, *operand));
    parser->depth--;
    return true;
}

/* [ROOT] name = shape operation */
static bool parse_instruction(hlo_parser *parser, hlo_instruction **defined, bool *is_root)
{
    scanner *in = parser->in;
    span name;
    TRY(scan_name(in, "an instruction or '}'", &name));
    *is_root = span_is(name, "ROOT") && *in->at != '=';
    TRY((!*is_root || scan_name(in, "an instruction's name", &name)) && scan_expect(in, '='));
    hlo_instruction *instruction = *defined = mention_instruction(parser, name);
    if (instruction->opcode != UNDEFINED)
        return scan_fails(in, name.characters, "there is already an instruction named '%.*s'",
                          SPAN_TEXT(name));
    instruction->origin.where = scan_location(in, name.characters);
    if (starts_shape(in)) {
        const char *start = in->at;
        const hlo_shape *shape;
        TRY(parse_shape(parser, &shape) && declare_shape(parser, instruction, shape, start));
        instruction->shape = shape;
    }
    return parse_operation(parser, instruction);
}

/* Also finds any name that was used but never defined. */
static bool place_parameters(const hlo_parser *parser, hlo_computation *computation)
{
    hlo_instructions found = {0}, *parameters = &computation->parameters;
    HLO_FOR_EACH_INSTRUCTION (each, computation) {
        if (each->opcode == UNDEFINED)
            return diagnose(parser->in->error, each->origin.where, "'%.100s' is not defined",
                            each->name);
        if (each->opcode == HLO_PARAMETER) {
            PUSH(parser->scratch, &found, each);
            PUSH(parser->memory, parameters, NULL);
        }
    }
    FOR_EACH (each, &found) {
        const int64_t number = (*each)->attributes->number;
        if (number < 0 || number >= parameters->count || parameters->items[number])
            return diagnose(parser->in->error, (*each)->origin.where,
                            "parameter %" PRId64 " is out of turn: the numbers here must be 0 to "
                            "%d, once each",
                            number, parameters->count - 1);
        parameters->items[number] = *each;
    }
    return true;
}

/* Instructions in braces, or to the end of the file. With no ROOT, the last is the root. */
static bool parse_instructions(hlo_parser *parser, bool in_braces)
{
    scanner *in = parser->in;
    hlo_computation *computation = parser->scope->computation;
    hlo_instruction *root = NULL, *last = NULL;
    TRY(!in_braces || scan_expect(in, '{'));
    if (*in->at == '}')
        return scan_expected(in, "an instruction");
    do {
        bool is_root = false;
        TRY(parse_instruction(parser, &last, &is_root));
        if (is_root && root)
            return diagnose(in->error, last->origin.where, "this computation already has a ROOT");
        root = is_root ? last : root;
    } while (in_braces ? !scan_accept(in, '}') : !scan_at_end(in));

    TRY(place_parameters(parser, computation));
    computation->root = root ? root : last;
    return true;
}

static bool parse_body(hlo_parser *parser, hlo_computation *computation, bool in_braces)
{
    hlo_scope *outer = parser->scope, inner = {computation, {.memory = arena_create()}};
    parser->scope = &inner;
    const bool succeeded = parse_instructions(parser, in_braces);
    parser->scope = outer;
    arena_destroy(inner.instructions.memory);
    return succeeded;
}

bool parse_callee(hlo_parser *parser, hlo_computation **callee)
{
    scanner *in = parser->in;
    if (*in->at == '{') {
        *callee = add_computation(parser, (span){in->at, 0});
        TRY(descend(parser) && parse_body(parser, *callee, true));
        parser->depth--;
        return true;
    }
    span name;
    TRY(scan_name(in, "the name of a computation", &name));
    *callee = mention_computation(parser, name);
    return true;
}

/* (x: f32[], y: f32[]) -> f32[], of which XLA too heeds only the result. */
static bool parse_signature(hlo_parser *parser, const hlo_shape **result)
{
    scanner *in = parser->in;
    for (int count = 0; scan_next_item(in, ')', count); count++)
        TRY(scan_name(in, "a parameter's name", &(span){0}) && scan_expect(in, ':') &&
            parse_shape(parser, result));
    TRY(scan_is_well(in) && scan_expect(in, '-') && scan_expect(in, '>'));
    return parse_shape(parser, result);
}

static bool mark_entry(const hlo_parser *parser, hlo_computation *computation, const char *position)
{
    if (parser->module->entry)
        return scan_fails(parser->in, position, "the module already has an ENTRY computation");
    parser->module->entry = computation;
    return true;
}

/* [ENTRY] name [signature] { instructions } [, execution_thread="name"] */
static bool parse_computation(hlo_parser *parser, hlo_computation **defined)
{
    scanner *in = parser->in;
    const char *start = in->at;
    span name;
    TRY(scan_name(in, "a computation", &name));
    const bool is_entry = span_is(name, "ENTRY") && *in->at != '{' && *in->at != '(';
    TRY(!is_entry || scan_name(in, "the name of a computation", &name));
    hlo_computation *computation = *defined = mention_computation(parser, name);
    if (computation->root)
        return scan_fails(in, name.characters, "there is already a computation named '%.*s'",
                          SPAN_TEXT(name));
    const hlo_shape *result = NULL;
    TRY(!is_entry || mark_entry(parser, computation, start));
    TRY(!scan_accept(in, '(') || parse_signature(parser, &result));
    TRY(parse_body(parser, computation, true));
    TRY(!result || declare_shape(parser, computation->root, result, start));
    if (!scan_accept(in, ','))
        return true;
    TRY(scan_accept_word(in, "execution_thread") || scan_expected(in, "execution_thread"));
    return scan_expect(in, '=') && scan_verbatim(in, &(span){0});
}

static bool starts_instruction(const scanner *in)
{
    scanner ahead = *in;
    return scan_peek_past_name(in) == '=' ||
           (scan_accept_word(&ahead, "ROOT") && scan_peek_past_name(&ahead) == '=');
}

/* With no ENTRY, the last computation is the entry. It may be bare instructions. */
static bool parse_computations(hlo_parser *parser)
{
    scanner *in = parser->in;
    hlo_module *module = parser->module;
    hlo_computation *last = NULL;
    do {
        if (starts_instruction(in)) {
            last = add_computation(parser, (span){in->at, 0});
            last->name = "main";
            TRY(mark_entry(parser, last, in->at) && parse_body(parser, last, false));
        } else {
            TRY(parse_computation(parser, &last));
        }
    } while (!scan_at_end(in));
    module->entry = module->entry ? module->entry : last;

    for (int i = 0; i < module->computations.count; i++) {
        const span mention = parser->computation_mentions.items[i];
        if (!module->computations.items[i]->root)
            return scan_fails(in, mention.characters, "there is no computation named '%.*s'",
                              SPAN_TEXT(mention));
    }
    return true;
}

bool parse_hlo_text(hlo_module *module, const source_file *file, span *frontend_attributes,
                    diagnostic *error)
{
    scanner in = scan_start(file, error);
    arena *scratch = arena_create();
    const map empty = {.memory = scratch};
    hlo_parser parser = {
        .in = &in,
        .module = module,
        .memory = module->memory,
        .scratch = scratch,
        .computations = empty,
        .attributes = empty,
        .stack_frames = empty,
        .allowance = 4 * (int64_t)file->length,
    };
    const bool succeeded =
        parse_header(&parser) && parse_computations(&parser) && apply_entry_layout(&parser);
    *frontend_attributes = parser.frontend_attributes;
    arena_destroy(scratch);
    return succeeded;
}
