#include "hlo/domain_metadata.h"

#include "hlo/query.h"

#include <ctype.h>
#include <string.h>

static const char *skip_spaces(const char *at)
{
    while (isspace((unsigned char)*at))
        at++;
    return at;
}

/* What follows the string or the braces that open at `at`, or NULL if they do not close. */
static const char *skip_group(const char *at)
{
    int depth = 0;
    for (bool is_quoted = false; *at; at++) {
        if (is_quoted && *at == '\\' && at[1])
            at++;
        else if (*at == '"')
            is_quoted = !is_quoted;
        else if (!is_quoted)
            depth += (*at == '{') - (*at == '}');
        if (!is_quoted && depth == 0)
            return at + 1;
    }
    return NULL;
}

/* Moves past a word, and the white space on both sides of it. */
static bool accept(const char **at, const char *word)
{
    const char *start = skip_spaces(*at);
    REQUIRE(strncmp(start, word, strlen(word)) == 0);
    *at = skip_spaces(start + strlen(word));
    return true;
}

/* The value of `name=value`, with its quotes or braces; or NULL. */
static const char *accept_field(arena *memory, const char **at, const char *name)
{
    const char *start = *at;
    if (!accept(&start, name) || !accept(&start, "=") || !skip_group(start))
        return NULL;
    *at = skip_group(start);
    return arena_string(memory, start, (size_t)(*at - start));
}

/* Sharding */

typedef struct {
    hlo_metadata base;
    const char *spelling;
    const char *key; /* less white space and the source metadata, which place nothing */
} sharding;

static const sharding *as_sharding(const hlo_metadata *metadata)
{
    return (const sharding *)metadata;
}

static const hlo_metadata *parse_sharding(arena *memory, const char *spelling)
{
    if (*spelling != '{')
        return NULL;
    text key = {.memory = memory};
    for (const char *at = spelling; *at;)
        if (isspace((unsigned char)*at))
            at++;
        else if (!accept_field(memory, &at, "metadata"))
            text_append_bytes(&key, at++, 1);
    sharding *made = NEW(memory, sharding);
    *made = (sharding){{&hlo_sharding_kind}, arena_format(memory, "%s", spelling), key.characters};
    return &made->base;
}

static const char *sharding_to_string(const hlo_metadata *metadata)
{
    return as_sharding(metadata)->spelling;
}

static const hlo_metadata *clone_sharding(arena *memory, const hlo_metadata *metadata)
{
    return parse_sharding(memory, sharding_to_string(metadata));
}

static bool shardings_match(const hlo_metadata *a, const hlo_metadata *b)
{
    return strcmp(as_sharding(a)->key, as_sharding(b)->key) == 0;
}

static uint64_t hash_sharding(const hlo_metadata *metadata)
{
    return hash_bytes(0, as_sharding(metadata)->key, strlen(as_sharding(metadata)->key));
}

static const hlo_metadata *read_sharding(arena *memory, const hlo_instruction *instruction)
{
    const char *spelling = instruction->origin.sharding;
    const hlo_metadata *own = spelling ? parse_sharding(memory, spelling) : NULL;
    return own ? own : parse_sharding(memory, "{}");
}

/* A list of shardings, one for each array, can describe only a tuple. */
static void apply_sharding(const hlo_metadata *metadata, hlo_instruction *instruction)
{
    const char *key = as_sharding(metadata)->key;
    if (!instruction->origin.sharding && key[1] != '}' &&
        (key[1] != '{' || hlo_is_tuple(instruction->shape)))
        instruction->origin.sharding =
            arena_format(instruction->parent->module->memory, "%s", sharding_to_string(metadata));
}

const hlo_domain_kind hlo_sharding_kind = {
    .name = "sharding",
    .clone = clone_sharding,
    .matches = shardings_match,
    .hash = hash_sharding,
    .to_string = sharding_to_string,
    .parse = parse_sharding,
    .read = read_sharding,
    .apply = apply_sharding,
};

/* Precision. There are only two values, so each is one object. */

const hlo_metadata *hlo_precision_metadata(bool is_exact)
{
    static const hlo_metadata values[2] = {{&hlo_precision_kind}, {&hlo_precision_kind}};
    return &values[is_exact];
}

static bool says_exact(const hlo_metadata *metadata)
{
    return metadata == hlo_precision_metadata(true);
}

static const hlo_metadata *clone_precision(arena *memory, const hlo_metadata *metadata)
{
    (void)memory;
    return metadata;
}

static bool precisions_match(const hlo_metadata *a, const hlo_metadata *b)
{
    return a == b;
}

static uint64_t hash_precision(const hlo_metadata *metadata)
{
    return says_exact(metadata);
}

static const char *precision_to_string(const hlo_metadata *metadata)
{
    return says_exact(metadata) ? "{exact}" : "{default}";
}

static const hlo_metadata *parse_precision(arena *memory, const char *spelling)
{
    (void)memory;
    if (!accept(&spelling, "{"))
        return NULL;
    const bool is_exact = accept(&spelling, "exact");
    if (!is_exact)
        accept(&spelling, "default");
    return accept(&spelling, "}") ? hlo_precision_metadata(is_exact) : NULL;
}

static const hlo_metadata *read_precision(arena *memory, const hlo_instruction *instruction)
{
    (void)memory;
    return hlo_precision_metadata(hlo_is_exact(instruction));
}

static void apply_precision(const hlo_metadata *metadata, hlo_instruction *instruction)
{
    if (!says_exact(metadata) || hlo_is_exact(instruction))
        return;
    const char *others = instruction->origin.frontend_attributes;
    instruction->origin.frontend_attributes =
        others && accept(&others, "{") && *others != '}'
            ? arena_format(instruction->parent->module->memory, "{" HLO_EXACT_MARK ",%s", others)
            : "{" HLO_EXACT_MARK "}";
}

const hlo_domain_kind hlo_precision_kind = {
    .name = "precision",
    .clone = clone_precision,
    .matches = precisions_match,
    .hash = hash_precision,
    .to_string = precision_to_string,
    .parse = parse_precision,
    .read = read_precision,
    .apply = apply_precision,
    .splits_tuples = true, /* loops and branches must see the `tuple` that they take */
};

/* Any kind */

const hlo_domain_kind *const hlo_domain_kinds[] = {&hlo_sharding_kind, &hlo_precision_kind};

bool hlo_metadata_matches(const hlo_metadata *a, const hlo_metadata *b)
{
    return a->kind == b->kind && a->kind->matches(a, b);
}

const hlo_metadata *hlo_metadata_intern(map *table, const hlo_metadata *metadata)
{
    for (uint64_t key[2] = {metadata->kind->hash(metadata), 0};; key[1]++) {
        void **slot = MAP_SLOT(table, key);
        if (!*slot)
            *slot = (void *)metadata->kind->clone(table->memory, metadata);
        if (hlo_metadata_matches(*slot, metadata))
            return *slot;
    }
}

enum { KIND_FIELD, ENTRY_FIELD, EXIT_FIELD, FIELD_COUNT };

/* The fields may come in any order. */
static bool read_fields(arena *memory, const char *at, const char *values[FIELD_COUNT])
{
    static const char *const names[FIELD_COUNT] = {"kind", "entry", "exit"};
    REQUIRE(at && accept(&at, ",") && accept(&at, "domain") && accept(&at, "=") &&
            accept(&at, "{"));
    for (int count = 0; count < FIELD_COUNT; count++) {
        int field = 0;
        while (field < FIELD_COUNT &&
               (values[field] || !(values[field] = accept_field(memory, &at, names[field]))))
            field++;
        REQUIRE(field < FIELD_COUNT && accept(&at, count + 1 < FIELD_COUNT ? "," : "}"));
    }
    return true;
}

bool hlo_read_border(arena *memory, const hlo_instruction *domain, hlo_border *border,
                     diagnostic *error)
{
    const location where = domain->origin.where;
    const char *fields[FIELD_COUNT] = {0};
    if (!read_fields(memory, domain->attributes->others, fields))
        return diagnose(error, where,
                        "a domain needs the attribute domain={kind=\"...\", entry={...}, "
                        "exit={...}}");
    for (int i = 0; i < HLO_DOMAIN_KIND_COUNT; i++) {
        const hlo_domain_kind *kind = hlo_domain_kinds[i];
        if (strcmp(fields[KIND_FIELD], arena_format(memory, "\"%s\"", kind->name)) != 0)
            continue;
        border->entry = kind->parse(memory, fields[ENTRY_FIELD]);
        border->exit = kind->parse(memory, fields[EXIT_FIELD]);
        return (border->entry && border->exit) ||
               diagnose(error, where, "%s is not a %s",
                        fields[border->entry ? EXIT_FIELD : ENTRY_FIELD], kind->name);
    }
    return diagnose(error, where,
                    "unknown kind of domain %s; the kinds are \"sharding\" and \"precision\"",
                    fields[KIND_FIELD]);
}

hlo_instruction *hlo_build_border(hlo_builder *builder, hlo_instruction *value, hlo_border border)
{
    const hlo_domain_kind *kind = border.entry->kind;
    const char *attribute =
        arena_format(hlo_builder_memory(builder), ", domain={kind=\"%s\", entry=%s, exit=%s}",
                     kind->name, kind->to_string(border.entry), kind->to_string(border.exit));
    return hlo_build(builder, &(hlo_request){.opcode = HLO_DOMAIN,
                                             .operands = HLO_OPERANDS(value),
                                             .attributes.others = attribute});
}
