#include "schedule/call.h"

#include "parse/scanner.h"

#include <ctype.h>
#include <stdlib.h>

/* The first of `stops` that is outside brackets and strings, or the end. */
static const char *find_outside(const char *at, const char *stops)
{
    bool in_string = false;
    for (int depth = 0; *at && (in_string || depth > 0 || !strchr(stops, *at)); at++) {
        if (in_string && *at == '\\' && at[1])
            at++;
        else if (*at == '"')
            in_string = !in_string;
        else if (!in_string)
            depth += (strchr("([{<", *at) != NULL) - (strchr(")]}>", *at) != NULL);
    }
    return at;
}

static char *trimmed(arena *memory, const char *start, const char *end)
{
    while (start < end && isspace((unsigned char)*start))
        start++;
    while (start < end && isspace((unsigned char)end[-1]))
        end--;
    return arena_string(memory, start, (size_t)(end - start));
}

/* MLIR escapes a byte as two hexadecimal digits. This works in place. */
static const char *unquoted(char *string)
{
    if (*string != '"')
        return string;
    char *out = string;
    for (const char *in = string + 1; *in && *in != '"'; in++) {
        if (*in != '\\' || !in[1]) {
            *out++ = *in;
        } else if (isxdigit((unsigned char)in[1]) && isxdigit((unsigned char)in[2])) {
            *out++ = (char)strtol((char[]){in[1], in[2], '\0'}, NULL, 16);
            in += 2;
        } else {
            in++;
            *out++ = *in == 'n' ? '\n' : *in == 't' ? '\t' : *in;
        }
    }
    *out = '\0';
    return string;
}

/* Drops the type. MLIR writes some floats as their bits, which strtod would misread. */
static const char *plain_value(arena *memory, const char *start, const char *end)
{
    const char *colon = find_outside(start, ":,}");
    char *value = trimmed(memory, start, colon);
    const char *type_name = colon < end ? trimmed(memory, colon + 1, end) : "";
    hlo_type type;
    if (strncmp(value, "0x", 2) != 0 || !hlo_type_from_name(type_name, strlen(type_name), &type) ||
        !hlo_is_float(type))
        return unquoted(value);
    hlo_literal *number = hlo_literal_create(memory, hlo_array_shape(memory, type, HLO_NO_LIST));
    hlo_literal_set_bits(number, 0, strtoull(value, NULL, 16));
    return arena_format(memory, "%.17g", hlo_literal_real(number, 0));
}

static bool read_dictionary(arena *memory, const char *at, plan_call *call)
{
    REQUIRE(*at == '{');
    while (*at != '}' && at[1 + strspn(at + 1, " \t\r\n")] != '}') {
        const char *sign = find_outside(at + 1, "=:,}"), *end = find_outside(sign, ",}");
        REQUIRE(*sign == '=' && *end);
        PUSH(memory, &call->attributes, unquoted(trimmed(memory, at + 1, sign)));
        PUSH(memory, &call->attributes, plain_value(memory, sign + 1, end));
        at = end;
    }
    return true;
}

/* HLO may have the whole configuration in a string, with escapes of its own. */
static const char *configuration_of(arena *memory, const hlo_instruction *instruction)
{
    const char *spelled = instruction->attributes->backend_config, *unescaped;
    if (!spelled || *spelled != '"')
        return spelled ? spelled : "";
    const source_file file = {"backend_config", spelled, strlen(spelled)};
    diagnostic ignored = {0};
    scanner in = scan_start(&file, &ignored);
    return scan_string(&in, memory, &unescaped) ? unescaped : spelled;
}

const plan_call *describe_call(arena *memory, const hlo_instruction *instruction,
                               const pass_options *options)
{
    plan_call *call = NEW(memory, plan_call);
    call->function = application_function_of(options, instruction);
    call->instruction = instruction;
    const char *configuration = configuration_of(memory, instruction);
    if (*configuration && !read_dictionary(memory, configuration, call)) {
        call->attributes.count = 0;
        PUSH(memory, &call->attributes, "backend_config");
        PUSH(memory, &call->attributes, configuration);
    }
    return call;
}
