#include "hlo/domain.h"

#include "hlo/tuple.h"
#include "hlo/visitor.h"

bool hlo_has_borders(const hlo_computation *computation)
{
    REQUIRE(hlo_may_hold(computation, HLO_DOMAIN));
    HLO_FOR_EACH_INSTRUCTION (instruction, computation)
        if (instruction->opcode == HLO_DOMAIN)
            return true;
    return false;
}

/* The map */

/* By instruction id, with their metadata in `interned`. NULL on error. */
static hlo_border *read_borders(map *interned, const hlo_computation *computation,
                                const hlo_domain_kind *kind, diagnostic *error)
{
    hlo_border *borders = NEW_ARRAY(interned->memory, hlo_border, computation->id_limit);
    HLO_FOR_EACH_INSTRUCTION (instruction, computation) {
        hlo_border border;
        if (instruction->opcode != HLO_DOMAIN)
            continue;
        if (!hlo_read_border(interned->memory, instruction, &border, error))
            return NULL;
        if (border.entry->kind != kind)
            continue;
        borders[instruction->id].entry = hlo_metadata_intern(interned, border.entry);
        borders[instruction->id].exit = hlo_metadata_intern(interned, border.exit);
    }
    return borders;
}

static bool is_border(const hlo_domain_map *division, const hlo_instruction *instruction)
{
    return division->border_of[instruction->id].entry != NULL;
}

static hlo_domain *add_domain(arena *memory, hlo_domain_map *division)
{
    PUSH(memory, &division->domains, NEW(memory, hlo_domain));
    return LAST(&division->domains);
}

static void flood(arena *memory, hlo_domain_map *division, hlo_instruction *start)
{
    hlo_domain *domain = add_domain(memory, division);
    hlo_instructions pending = {0};
    PUSH(memory, &pending, start);
    while (pending.count) {
        const hlo_instruction *instruction = POP(&pending);
        if (division->domain_of[instruction->id] || is_border(division, instruction))
            continue;
        division->domain_of[instruction->id] = domain;
        FOR_EACH (operand, &instruction->operands)
            PUSH(memory, &pending, *operand);
        FOR_EACH (user, &instruction->users)
            PUSH(memory, &pending, *user);
    }
}

static void add_entry(arena *memory, const hlo_domain_map *division, hlo_domain *domain,
                      hlo_instruction *border)
{
    if (!domain->metadata)
        domain->metadata = division->border_of[border->id].entry;
    if (!domain->entries.count || LAST(&domain->entries) != border)
        PUSH(memory, &domain->entries, border);
}

static void add_exit(arena *memory, const hlo_domain_map *division, hlo_domain *domain,
                     hlo_instruction *border)
{
    if (!domain->metadata)
        domain->metadata = division->border_of[border->id].exit;
    PUSH(memory, &domain->exits, border);
}

/* A border that feeds another, or is the root, leads into a domain with nothing in it. */
static void join_sides(arena *memory, hlo_domain_map *division, hlo_instruction *border)
{
    hlo_domain *before = division->domain_of[hlo_operand(border, 0)->id];
    if (before)
        add_exit(memory, division, before, border);
    FOR_EACH (user, &border->users) {
        hlo_domain *after = division->domain_of[(*user)->id];
        if (!after)
            add_exit(memory, division, after = add_domain(memory, division), *user);
        add_entry(memory, division, after, border);
    }
    if (hlo_is_root(border))
        add_entry(memory, division, add_domain(memory, division), border);
}

bool hlo_map_domains(arena *memory, const hlo_computation *computation, const hlo_domain_kind *kind,
                     hlo_domain_map *out, diagnostic *error)
{
    map interned = {.memory = memory};
    *out = (hlo_domain_map){.domain_of = NEW_ARRAY(memory, hlo_domain *, computation->id_limit),
                            .border_of = read_borders(&interned, computation, kind, error)};
    TRY(out->border_of);
    const hlo_instructions order = hlo_post_order(memory, computation);
    FOR_EACH (each, &order) {
        if (is_border(out, *each))
            continue;
        if (!out->domain_of[(*each)->id])
            flood(memory, out, *each);
        hlo_domain *domain = out->domain_of[(*each)->id];
        PUSH(memory, &domain->reach, *each);
        if ((*each)->opcode != HLO_DOMAIN)
            PUSH(memory, &domain->instructions, *each);
    }
    FOR_EACH (each, &order)
        if (is_border(out, *each))
            join_sides(memory, out, *each);
    return true;
}

/* Isolating */

typedef struct {
    arena *memory;
    hlo_builder builder;
    const hlo_metadata **sides; /* by id: the domain that an instruction's result is in */
    map crossings;              /* by value and destination */
} isolation;

static hlo_instruction *build_crossing(isolation *state, hlo_instruction *value, hlo_border border)
{
    const hlo_domain_kind *kind = border.entry->kind;
    hlo_builder *builder = &state->builder;
    builder->origin = value->origin;
    const hlo_shape_tree tree = kind->splits_tuples
                                    ? hlo_tuple_disassemble(state->memory, builder, value)
                                    : (hlo_shape_tree){0};
    builder->origin = (hlo_origin){.where = value->origin.where};
    if (!kind->splits_tuples)
        return hlo_build_border(builder, value, border);
    FOR_EACH (leaf, &tree.leaves)
        (*leaf)->value = hlo_build_border(builder, (*leaf)->value, border);
    hlo_instruction *whole = hlo_tuple_assemble(builder, &tree);
    FOR_EACH (node, &tree.nodes)
        kind->apply(border.entry, (*node)->value);
    return whole;
}

/* A value as it is seen from a domain. */
static hlo_instruction *seen_from(isolation *state, hlo_instruction *value,
                                  const hlo_metadata *side)
{
    if (state->sides[value->id] == side)
        return value;
    const void *key[] = {value, side};
    void **slot = MAP_SLOT(&state->crossings, key);
    if (!*slot)
        *slot = build_crossing(state, value, (hlo_border){side, state->sides[value->id]});
    return *slot;
}

static bool isolate(arena *memory, hlo_computation *computation, const hlo_domain_kind *kind,
                    const hlo_metadata *outside, diagnostic *error)
{
    map interned = {.memory = memory};
    const hlo_border *borders = read_borders(&interned, computation, kind, error);
    TRY(borders);
    outside = outside ? hlo_metadata_intern(&interned, outside) : NULL;
    isolation state = {memory,
                       {computation, error},
                       NEW_ARRAY(memory, const hlo_metadata *, computation->id_limit),
                       {.memory = memory}};
    const hlo_instructions order = hlo_post_order(memory, computation);
    FOR_EACH (each, &order) {
        hlo_instruction *user = *each;
        const hlo_metadata **side = &state.sides[user->id];
        if (user->opcode == HLO_DOMAIN) { /* one of another kind stays with its operand */
            *side = borders[user->id].entry ? borders[user->id].entry
                                            : state.sides[hlo_operand(user, 0)->id];
            continue;
        }
        *side = user->opcode == HLO_PARAMETER && outside
                    ? outside
                    : hlo_metadata_intern(&interned, kind->read(memory, user));
        for (int i = 0; i < user->operands.count; i++)
            if (state.sides[hlo_operand(user, i)->id] != *side)
                hlo_set_operand(user, i, seen_from(&state, hlo_operand(user, i), *side));
    }
    if (outside)
        computation->root = seen_from(&state, computation->root, outside);
    return !error->failed;
}

bool hlo_isolate_domains(hlo_computation *computation, const hlo_domain_kind *kind,
                         const hlo_metadata *outside, diagnostic *error)
{
    arena *scratch = arena_create();
    const bool succeeded = isolate(scratch, computation, kind, outside, error);
    arena_destroy(scratch);
    return succeeded;
}

/* Verifying and removing */

static bool check_side(const hlo_domain *domain, const hlo_instruction *border,
                       const hlo_metadata *side, diagnostic *error)
{
    const hlo_domain_kind *kind = side->kind;
    return side == domain->metadata ||
           diagnose(error, border->origin.where,
                    "this border gives a domain the %s %s, but another gives it %s", kind->name,
                    kind->to_string(side), kind->to_string(domain->metadata));
}

static bool check_domains(const hlo_domain_map *division, diagnostic *error)
{
    FOR_EACH (domain, &division->domains) {
        FOR_EACH (border, &(*domain)->entries)
            TRY(check_side(*domain, *border, division->border_of[(*border)->id].entry, error));
        FOR_EACH (border, &(*domain)->exits)
            TRY(check_side(*domain, *border, division->border_of[(*border)->id].exit, error));
    }
    return true;
}

bool hlo_verify_domains(const hlo_computation *computation, const hlo_domain_kind *kind,
                        diagnostic *error)
{
    arena *scratch = arena_create();
    hlo_domain_map division;
    const bool succeeded = hlo_map_domains(scratch, computation, kind, &division, error) &&
                           check_domains(&division, error);
    arena_destroy(scratch);
    return succeeded;
}

static void dissolve(hlo_computation *computation, const hlo_domain_map *division)
{
    FOR_EACH (domain, &division->domains) {
        const hlo_metadata *metadata = (*domain)->metadata;
        if (metadata)
            FOR_EACH (instruction, &(*domain)->instructions)
                metadata->kind->apply(metadata, *instruction);
    }
    HLO_FOR_EACH_INSTRUCTION (instruction, computation)
        if (is_border(division, instruction)) {
            hlo_replace_uses(instruction, hlo_operand(instruction, 0));
            hlo_remove_instruction(instruction);
        }
}

bool hlo_remove_domains(hlo_computation *computation, const hlo_domain_kind *kind,
                        diagnostic *error)
{
    arena *scratch = arena_create();
    hlo_domain_map division;
    const bool succeeded = hlo_map_domains(scratch, computation, kind, &division, error);
    if (succeeded)
        dissolve(computation, &division);
    arena_destroy(scratch);
    return succeeded;
}
