/* The attributes that follow an instruction's operands, as hlo/syntax.h describes them. */
#include "parse/hlo_parser.h"

#include "hlo/syntax.h"
#include "parse/mesh.h"

typedef VECTOR(int64_t) numbers;

static hlo_list list_of(numbers from)
{
    return (hlo_list){from.items, from.count};
}

static bool parse_onto(hlo_parser *parser, numbers *list)
{
    PUSH(parser->scratch, list, 0);
    return scan_integer(parser->in, &LAST(list));
}

static bool parse_slice(hlo_parser *parser, hlo_attributes *slice)
{
    scanner *in = parser->in;
    numbers starts = {0}, limits = {0}, strides = {0};
    TRY(scan_expect(in, '{'));
    while (scan_next_item(in, '}', starts.count)) {
        TRY(scan_expect(in, '[') && parse_onto(parser, &starts));
        TRY(scan_expect(in, ':') && parse_onto(parser, &limits));
        PUSH(parser->scratch, &strides, 1);
        TRY(!scan_accept(in, ':') || scan_integer(in, &LAST(&strides)));
        TRY(scan_expect(in, ']'));
    }
    slice->starts = list_of(starts);
    slice->limits = list_of(limits);
    slice->strides = list_of(strides);
    return scan_is_well(in);
}

/* A separator between numbers has no space before it, unlike the name of a next instruction. */
static bool accept_separator(scanner *in, char mark)
{
    return is_digit(in->at[-1]) && scan_accept(in, mark);
}

/* "a0_b0xa1_b1" into a list for each letter. A third number may be left out, and is then 0. */
static bool parse_by_dimension(hlo_parser *parser, hlo_list *const *lists, int count)
{
    scanner *in = parser->in;
    numbers found[3] = {0};
    do {
        TRY(parse_onto(parser, &found[0]));
        TRY(count < 2 || (scan_expect(in, '_') && parse_onto(parser, &found[1])));
        PUSH(parser->scratch, &found[2], 0);
        TRY(count < 3 || !accept_separator(in, '_') || scan_integer(in, &LAST(&found[2])));
    } while (accept_separator(in, 'x'));
    for (int i = 0; i < count; i++)
        *lists[i] = list_of(found[i]);
    return true;
}

static bool parse_padding(hlo_parser *parser, hlo_attributes *pad)
{
    hlo_list *const lists[] = {&pad->padding_low, &pad->padding_high, &pad->padding_interior};
    const char first = *parser->in->at;
    return (!is_digit(first) && first != '-') /* of a scalar */ ||
           parse_by_dimension(parser, lists, 3);
}

static bool parse_window_field(hlo_parser *parser, hlo_window *window)
{
    span name;
    TRY(scan_key(parser->in, &name));
    if (span_is(name, "pad"))
        return parse_by_dimension(parser,
                                  (hlo_list *[]){&window->padding_low, &window->padding_high}, 2);
    for (int i = 0; i < HLO_WINDOW_SYNTAX_COUNT; i++) {
        hlo_list *list = (hlo_list *)((char *)window + hlo_window_lists[i].offset);
        if (span_is(name, hlo_window_lists[i].name))
            return parse_by_dimension(parser, &list, 1);
    }
    return scan_fails(parser->in, name.characters, "a window has no '%.*s'", SPAN_TEXT(name));
}

static bool parse_window(hlo_parser *parser, hlo_window *window)
{
    TRY(scan_expect(parser->in, '{'));
    while (!scan_accept(parser->in, '}'))
        TRY(parse_window_field(parser, window));
    return true;
}

/* The position of a label, which must be there. With as many labels as letters, none repeats. */
static bool find_label(span letters, char label, int64_t *position)
{
    const char *found = memchr(letters.characters, label, letters.length);
    *position = found ? found - letters.characters : 0;
    return found;
}

static bool parse_labels(hlo_parser *parser, hlo_convolution_labels labels[3])
{
    static const char *const separators[] = {"", "_", "->"};
    scanner *in = parser->in;
    const char *next = in->at;
    for (int i = 0; i < 3; i++) {
        if (strncmp(next, separators[i], strlen(separators[i])))
            return scan_fails(in, next, "expected dim_labels such as b01f_01io->b01f");
        next += strlen(separators[i]);
        const span letters = {next, strspn(next, "bfio0123456789")};
        const char *names = hlo_label_letters[i];
        bool is_whole = letters.length <= 12 && find_label(letters, names[0], &labels[i].batch) &&
                        find_label(letters, names[1], &labels[i].feature);
        const int count = is_whole ? (int)letters.length - 2 : 0;
        int64_t *spatial = NEW_ARRAY(parser->scratch, int64_t, count);
        for (int each = 0; each < count; each++)
            is_whole &= find_label(letters, (char)('0' + each), &spatial[each]);
        if (!is_whole)
            return scan_fails(in, next,
                              "these dim_labels must be %c, %c and digits from 0, once each",
                              names[0], names[1]);
        labels[i].spatial = (hlo_list){spatial, count};
        next += letters.length;
    }
    scan_move_to(in, next);
    return true;
}

static bool parse_precision(scanner *in, const hlo_syntax *syntax, hlo_precision precision[2])
{
    TRY(scan_expect(in, '{'));
    for (int side = 0; scan_next_item(in, '}', side); side++) {
        unsigned chosen;
        if (side == 2)
            return scan_fails(in, in->at, "there are only two operands to give a precision");
        TRY(scan_choice(in, syntax->choices, &chosen));
        precision[side] = chosen;
    }
    return scan_is_well(in);
}

/* `type` and `order` may both be there, and a plain `type` does not undo an order. */
static bool parse_order(scanner *in, const hlo_syntax *syntax, hlo_attributes *compare)
{
    unsigned chosen;
    TRY(scan_choice(in, syntax->choices, &chosen));
    compare->total_order |= chosen == 0;
    compare->weak_order |= chosen == 1;
    return true;
}

static bool parse_callee_at(hlo_parser *parser, hlo_instruction *instruction, size_t position)
{
    while ((size_t)instruction->called.count <= position)
        PUSH(parser->memory, &instruction->called, NULL);
    return parse_callee(parser, &instruction->called.items[position]);
}

static bool parse_callees(hlo_parser *parser, hlo_instruction *instruction)
{
    TRY(scan_expect(parser->in, '{'));
    for (int count = 0; scan_next_item(parser->in, '}', count); count++)
        TRY(parse_callee_at(parser, instruction, (size_t)count));
    return scan_is_well(parser->in);
}

static bool parse_control_predecessors(hlo_parser *parser, hlo_instruction *instruction)
{
    scanner *in = parser->in;
    TRY(scan_expect(in, '{'));
    for (int count = 0; scan_next_item(in, '}', count); count++) {
        const char *start = in->at;
        hlo_instruction *before;
        TRY(parse_operand(parser, &before));
        if (before == instruction)
            return scan_fails(in, start, "there is a cycle: this instruction precedes itself");
        hlo_add_control_dependency(before, instruction);
    }
    return scan_is_well(in);
}

static bool parse_verbatim(scanner *in, arena *memory, const char **value)
{
    span found;
    TRY(scan_verbatim(in, &found));
    *value = arena_string(memory, found.characters, found.length);
    return true;
}

static bool parse_kept(hlo_parser *parser, const hlo_syntax *syntax, const char **others)
{
    const char *value;
    TRY(parse_verbatim(parser->in, parser->scratch, &value));
    *others =
        arena_format(parser->scratch, "%s, %s=%s", *others ? *others : "", syntax->name, value);
    return true;
}

static bool parse_count(scanner *in, int64_t *count)
{
    const char *start = in->at;
    return scan_integer(in, count) &&
           (*count > 0 || scan_fails(in, start, "a count must be positive"));
}

static bool parse_attribute(hlo_parser *parser, const hlo_syntax *syntax,
                            hlo_instruction *instruction, hlo_attributes *attributes)
{
    scanner *in = parser->in;
    void *field = (char *)attributes + syntax->place;
    switch (syntax->kind) {
    case HLO_SYNTAX_INTEGER: return scan_integer(in, field);
    case HLO_SYNTAX_COUNT: return parse_count(in, field);
    case HLO_SYNTAX_BOOLEAN: return scan_boolean(in, field);
    case HLO_SYNTAX_REAL: return scan_real(in, field);
    case HLO_SYNTAX_LIST: return parse_list(parser, field);
    case HLO_SYNTAX_GROUPS: return parse_groups(parser->scratch, in, field);
    case HLO_SYNTAX_CHOICE: return scan_choice(in, syntax->choices, field);
    case HLO_SYNTAX_STRING: return scan_string(in, parser->scratch, field);
    case HLO_SYNTAX_VERBATIM: return parse_verbatim(in, parser->scratch, field);
    case HLO_SYNTAX_SLICE: return parse_slice(parser, attributes);
    case HLO_SYNTAX_PADDING: return parse_padding(parser, attributes);
    case HLO_SYNTAX_WINDOW: return parse_window(parser, &attributes->window);
    case HLO_SYNTAX_LABELS: return parse_labels(parser, attributes->labels);
    case HLO_SYNTAX_PRECISION: return parse_precision(in, syntax, attributes->precision);
    case HLO_SYNTAX_COMPARISON: return parse_order(in, syntax, attributes);
    case HLO_SYNTAX_CALLEE: return parse_callee_at(parser, instruction, syntax->place);
    case HLO_SYNTAX_CALLEES: return parse_callees(parser, instruction);
    case HLO_SYNTAX_CONTROL: return parse_control_predecessors(parser, instruction);
    case HLO_SYNTAX_METADATA: return parse_metadata(parser, &instruction->origin);
    case HLO_SYNTAX_ANNOTATION:
        return parse_verbatim(in, parser->memory,
                              (void *)((char *)&instruction->origin + syntax->place));
    case HLO_SYNTAX_KEPT: return parse_kept(parser, syntax, &attributes->others);
    case HLO_SYNTAX_DROPPED: break;
    }
    return scan_verbatim(in, &(span){0});
}

static const hlo_syntax *find_syntax(const hlo_syntax *rows, span name)
{
    for (; rows->name; rows++)
        if (span_is(name, rows->name))
            return rows;
    return NULL;
}

static bool unknown_attribute(const scanner *in, hlo_opcode opcode, span name)
{
    const hlo_syntax *own = hlo_own_syntax(opcode);
    scan_fails(in, name.characters, "%s has no attribute '%.*s'", hlo_opcode_name(opcode),
               SPAN_TEXT(name));
    for (const hlo_syntax *each = own; each->name; each++)
        diagnostic_append(in->error, "%s%s", each == own ? "; it has " : ", ", each->name);
    return false;
}

/* After an instruction that is written as an operand, a comma may lead to the next operand. */
static bool accept_attribute_comma(hlo_parser *parser)
{
    scanner ahead = *parser->in;
    REQUIRE(scan_accept(&ahead, ',') && (parser->depth == 0 || scan_peek_past_name(&ahead) == '='));
    *parser->in = ahead;
    return true;
}

bool parse_attributes(hlo_parser *parser, hlo_instruction *instruction, hlo_attributes *attributes)
{
    scanner *in = parser->in;
    const hlo_opcode opcode = instruction->opcode;
    const hlo_syntax *own = hlo_own_syntax(opcode);
    uint32_t seen_own = 0, seen_common = 0;
    attributes->largest = opcode == HLO_TOPK;
    while (accept_attribute_comma(parser)) {
        span name;
        TRY(scan_key(in, &name));
        const hlo_syntax *rows = own, *syntax = find_syntax(own, name);
        if (!syntax && !(syntax = find_syntax(rows = hlo_common_syntax, name)))
            return unknown_attribute(in, opcode, name);
        uint32_t *seen = rows == own ? &seen_own : &seen_common;
        if (*seen >> (syntax - rows) & 1)
            return scan_fails(in, name.characters, "%s is given twice", syntax->name);
        *seen |= UINT32_C(1) << (syntax - rows);
        TRY(parse_attribute(parser, syntax, instruction, attributes));
    }
    for (int i = 0; own[i].name; i++)
        if (own[i].presence == HLO_REQUIRED && !(seen_own >> i & 1))
            return diagnose(in->error, instruction->origin.where, "%s needs the attribute %s",
                            hlo_opcode_name(opcode), own[i].name);
    FOR_EACH (callee, &instruction->called)
        if (!*callee)
            return diagnose(in->error, instruction->origin.where, "%s needs the attribute %s",
                            hlo_opcode_name(opcode), own[callee - instruction->called.items].name);
    hlo_fill_defaults(parser->scratch, opcode, attributes);
    return true;
}
