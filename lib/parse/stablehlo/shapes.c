#include "parse/stablehlo/shapes.h"

#include "base/integer.h"
#include "parse/stablehlo/symbols.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

typedef const size_formula *formula;

/* What a symbol is given when it only has to be listed. */
static const int64_t any_size[] = {1, 4096};

/* One dimension of a parameter that its type leaves open. */
typedef struct {
    int parameter, axis;
    const char *formula; /* the export's, or NULL */
    hlo_list given;      /* one value; a range, with any stops between its ends; or nothing */
} open_size;

typedef struct {
    mlir_tree *tree;
    arena *memory;
    const mlir_operation *main;
    const parse_options *options;
    open_parameters parameters;
    size_table *table;
    export_symbols symbols;
    word_list *formulas; /* for each parameter */
    VECTOR(open_size) open;
    bool *is_used; /* for each option */
    int range_count;
} settler;

/* Options */

static bool is_in_word(char byte)
{
    return isalnum((unsigned char)byte) || (byte & 0x80);
}

/* Do two names have the same letters and digits in the same runs, as x['a'][0] and x_a_0 do? */
static bool same_words(const char *a, const char *a_end, const char *b)
{
    for (bool in_word = false;; a++, b++, in_word = true) {
        const char *const a_start = a, *const b_start = b;
        while (a < a_end && !is_in_word(*a))
            a++;
        while (*b && !is_in_word(*b))
            b++;
        if (a == a_end || !*b)
            return a == a_end && !*b && in_word;
        REQUIRE(*a == *b && (!in_word || (a == a_start) == (b == b_start)));
    }
}

static const char *name_of(const settler *self, int parameter)
{
    const char *path = self->parameters.items[parameter].path;
    return path ? path : arena_format(self->memory, "arg%d", parameter);
}

/* The sizes that --shape gives for a parameter, by its path or as argN; or NULL. */
static const char *find_option(settler *self, int parameter)
{
    const char *found = NULL;
    for (int i = 0; i < self->options->shapes.count; i++) {
        const char *option = self->options->shapes.items[i], *equals = strrchr(option, '=');
        if (equals && (same_words(option, equals, arena_format(self->memory, "arg%d", parameter)) ||
                       same_words(option, equals, name_of(self, parameter)))) {
            self->is_used[i] = true;
            found = equals + 1;
        }
    }
    return found;
}

/* Numbers with a separator between them, up to anything else. */
static bool read_numbers(arena *memory, const char **next, const char *separator, hlo_list *numbers)
{
    VECTOR(int64_t) items = {0};
    do {
        char *end;
        *next += items.count ? strlen(separator) : 0;
        REQUIRE(is_digit(**next));
        PUSH(memory, &items, strtoll(*next, &end, 10));
        *next = end;
    } while (!strncmp(*next, separator, strlen(separator)));
    *numbers = (hlo_list){items.items, items.count};
    return true;
}

bool read_sizes(arena *memory, const char *next, hlo_list *sizes)
{
    *sizes = HLO_NO_LIST;
    return !*next ||
           (read_numbers(memory, &next, ",", sizes) && !*next && hlo_sizes_are_valid(*sizes));
}

/* "8", "1..64" or "1..8..64". A range of one value is that value. */
static bool read_range(arena *memory, const char **next, hlo_list *range)
{
    REQUIRE(read_numbers(memory, next, "..", range) && LAST(range) <= HLO_MAX_ELEMENTS);
    for (int i = 1; i < range->count; i++)
        REQUIRE(range->items[i - 1] <= range->items[i]);
    range->count = range->items[0] == LAST(range) ? 1 : range->count;
    return true;
}

/* Adds a parameter's open sizes, with what an option says of them. */
static bool add_open_sizes(settler *self, int number, const char *option)
{
    const hlo_shape *type = self->parameters.items[number].type;
    const word_list formulas = self->formulas[number];
    REQUIRE(!option || hlo_is_array(type));
    for (int axis = 0; axis < type->sizes.count; axis++) {
        open_size size = {number, axis, axis < formulas.count ? formulas.items[axis] : NULL};
        REQUIRE(!option ||
                ((!axis || *option++ == ',') && read_range(self->memory, &option, &size.given)));
        if (type->sizes.items[axis] == MLIR_DYNAMIC)
            PUSH(self->memory, &self->open, size);
        else
            REQUIRE(!option || hlo_list_equal(size.given, HLO_LIST(type->sizes.items[axis])));
    }
    return !option || !*option;
}

static bool refuse_option(settler *self, int number)
{
    const open_parameter *parameter = &self->parameters.items[number];
    return diagnose(self->tree->error, parameter->where,
                    "the parameter %s is %s, so --shape cannot give it the sizes '%s'",
                    name_of(self, number), mlir_type_string(self->memory, parameter->type),
                    find_option(self, number));
}

/* The export's formulas */

/* Text has them in the message of each assertion, for the parameters that have any. */
static shape_formulas formulas_in_text(const settler *self)
{
    FOR_EACH (each, &self->main->regions.items[0]->operations) {
        const span message = mlir_find((*each)->attributes, "error_message");
        if (mlir_has(message))
            return formulas_in_message(self->memory, mlir_string(self->tree, message));
    }
    return (shape_formulas){0};
}

static void find_formulas(settler *self)
{
    const stored_facts *stored = self->tree->stored;
    const int count = self->parameters.count, hidden = count - stored->argument_sizes.count;
    for (int i = (int)maximum(hidden, 0); i < count; i++)
        self->formulas[i] = stored->argument_sizes.items[i - hidden];
    if (stored->argument_sizes.count)
        return;
    shape_formulas listed = formulas_in_text(self);
    word_list *found = NEW_ARRAY(self->memory, word_list, count);
    for (int i = count - 1; i >= 0; i--) {
        const hlo_shape *type = self->parameters.items[i].type;
        if (mlir_is_static(type))
            continue;
        if (!listed.count || LAST(&listed).count != type->sizes.count)
            return;
        found[i] = POP(&listed);
    }
    self->formulas = listed.count ? self->formulas : found;
}

/* Solving */

static formula *value_of(const settler *self, const open_size *size)
{
    return &self->parameters.items[size->parameter].sizes.items[size->axis];
}

static formula add_free_size(settler *self, const open_size *size)
{
    size_table *table = self->table;
    arena *memory = table->formulas.memory;
    const hlo_list given = size->given, ceilings = self->options->size_ceilings;
    const int number = self->range_count++;
    if (number < self->options->fixed_sizes.count)
        return size_constant(&table->formulas, self->options->fixed_sizes.items[number]);
    if (given.items[0] == 0 || number >= MAX_SIZE_SYMBOLS) {
        diagnose(self->tree->error, self->parameters.items[size->parameter].where,
                 given.items[0]
                     ? "too many sizes vary apart from one another, with those of %s"
                     : "a range of sizes must start from 1 or more, and one of %s does not",
                 name_of(self, size->parameter));
        return size_constant(&table->formulas, 1);
    }
    const free_size added = {size->parameter,
                             size->axis,
                             size->formula ? arena_format(memory, "%s", size->formula) : NULL,
                             {given.items[0], LAST(&given)},
                             hlo_list_copy(memory, (hlo_list){given.items + 1, given.count - 2}),
                             given.items == any_size};
    PUSH(memory, &table->free, added);
    PUSH(memory, &table->formulas.symbols,
         (size_range){added.given.low,
                      number < ceilings.count ? ceilings.items[number] : added.given.high});
    return size_symbol(&table->formulas, number);
}

/* A range for a size that is tied to others only limits them. */
static void limit_tied_size(settler *self, const open_size *size, formula value)
{
    size_context *formulas = &self->table->formulas;
    const int64_t low = size->given.count ? size->given.items[0] : 1;
    const int64_t high = size->given.count ? LAST(&size->given) : HLO_MAX_ELEMENTS;
    formula is_below = size_less(formulas, value, size_constant(formulas, low));
    formula is_above = size_less(formulas, size_constant(formulas, high), value);
    size_requirement requirement = {
        size_not(formulas, size_add(formulas, is_below, is_above)),
        arena_format(formulas->memory,
                     "size %d of %s would be {0}, and must be from %" PRId64 " to %" PRId64,
                     size->axis, name_of(self, size->parameter), low, high)};
    PUSH(formulas->memory, &requirement.values, value);
    if (size_varies(value) || size->given.count)
        require_of_sizes(self->table, requirement);
    if (size_is(requirement.condition, 0) && size->given.count)
        refuse_option(self, size->parameter);
}

/* Settles a size that has an option, and with it the one symbol of its formula that is open. With
 * several of those it waits for the others, unless it is `forced`. */
static bool settle_given(settler *self, const open_size *size, bool is_forced)
{
    size_context *formulas = &self->table->formulas;
    formula tied = size->formula ? evaluate_formula(&self->symbols, size->formula) : NULL;
    linear_formula linear;
    const bool solves = size->formula && read_as_linear(&self->symbols, size->formula, &linear);
    REQUIRE(tied || solves || is_forced);
    const bool is_fixed = size->given.count == 1;
    formula value = *value_of(self, size) = is_fixed ? size_constant(formulas, size->given.items[0])
                                            : tied   ? tied
                                                     : add_free_size(self, size);
    if (tied && !is_fixed)
        limit_tied_size(self, size, tied);
    if (solves)
        bind_symbol(&self->symbols, linear.name,
                    size_divide(formulas, size_subtract(formulas, value, linear.rest),
                                size_constant(formulas, linear.factor)));
    return true;
}

static void settle_all_given(settler *self, bool takes_ranges, bool is_forced)
{
    for (bool has_progress = true; has_progress;) {
        has_progress = false;
        FOR_EACH (size, &self->open)
            if (!*value_of(self, size) && size->given.count &&
                (takes_ranges || size->given.count == 1))
                has_progress |= settle_given(self, size, is_forced);
    }
}

/* A symbol's range is given to the first size that follows from it alone, by preference to one that
 * is the symbol itself. */
static bool give_symbol_range(settler *self, span name, hlo_list range)
{
    for (int is_any = 0; is_any < 2; is_any++)
        FOR_EACH (size, &self->open) {
            linear_formula linear;
            if (size->given.count || !size->formula || !formula_mentions(size->formula, name) ||
                !read_as_linear(&self->symbols, size->formula, &linear) ||
                size_varies(linear.rest) || !(is_any || span_is(name, size->formula)))
                continue;
            int64_t *items = NEW_ARRAY(self->memory, int64_t, range.count);
            for (int i = 0; i < range.count; i++)
                REQUIRE(!__builtin_mul_overflow(linear.factor, range.items[i], &items[i]) &&
                        !__builtin_add_overflow(linear.rest->constant, items[i], &items[i]) &&
                        items[i] >= 0 && items[i] <= HLO_MAX_ELEMENTS);
            size->given = (hlo_list){items, range.count};
            return true;
        }
    return false;
}

static bool is_symbol(const settler *self, span name)
{
    FOR_EACH (size, &self->open)
        if (size->formula && formula_mentions(size->formula, name))
            return true;
    return false;
}

/* --shape SYMBOL=SIZE. If a parameter and a symbol share a name, it is for the parameter. */
static bool apply_symbol_option(settler *self, const char *option, bool takes_ranges, bool *is_used)
{
    const span name = {option, strcspn(option, "=")};
    const char *next = option + name.length + 1;
    hlo_list range;
    if (*is_used || !option[name.length] || !is_symbol(self, name) ||
        !read_range(self->memory, &next, &range) || *next || (range.count > 1) != takes_ranges)
        return true;
    *is_used = true;
    formula bound = map_get(&self->symbols.values, name.characters, name.length);
    if (bound && !(range.count == 1 && size_is(bound, range.items[0])))
        return mlir_fails(self->tree, self->main->name,
                          "--shape %.200s disagrees with another, by which %.*s is %" PRId64,
                          option, SPAN_TEXT(name), bound->constant);
    if (range.count == 1)
        bind_symbol(&self->symbols, name, size_constant(&self->table->formulas, range.items[0]));
    return range.count == 1 || give_symbol_range(self, name, range) ||
           mlir_fails(
               self->tree, self->main->name,
               "--shape %.200s: no size follows from that symbol alone; give the range for a "
               "parameter that has it",
               option);
}

static bool ask_for_sizes(const settler *self, int number)
{
    const open_parameter *parameter = &self->parameters.items[number];
    const word_list formulas = self->formulas[number];
    const char *name = name_of(self, number);
    text shape = {.memory = self->memory};
    FOR_EACH (each, &formulas)
        text_format(&shape, "%s%.100s", each == formulas.items ? "" : ",", *each);
    return diagnose(self->tree->error, parameter->where,
                    "the parameter %s has the symbolic shape %s; give its sizes with "
                    "--shape \"%s=SIZE,SIZE,...\"%s, where a size may be a range such as 1..64",
                    name,
                    formulas.count
                        ? arena_format(self->memory, "%s[%s]", hlo_type_name(parameter->type->type),
                                       shape.characters)
                        : mlir_type_string(self->memory, parameter->type),
                    name, formulas.count ? ", or each symbol's with --shape SYMBOL=SIZE" : "");
}

static bool settle_the_rest(settler *self)
{
    FOR_EACH (size, &self->open) {
        formula *value = value_of(self, size);
        if (*value)
            continue;
        *value = size->formula ? evaluate_formula(&self->symbols, size->formula) : NULL;
        if (*value) {
            limit_tied_size(self, size, *value);
            continue;
        }
        if (!self->options->leaves_sizes_open)
            return ask_for_sizes(self, size->parameter);
        size->given = (hlo_list){any_size, COUNT_OF(any_size)};
        settle_given(self, size, true);
    }
    return true;
}

static bool check_parameter(settler *self, int number)
{
    const open_parameter *parameter = &self->parameters.items[number];
    if (mlir_is_static(parameter->type))
        return true;
    FOR_EACH (size, &parameter->sizes)
        if ((*size)->range.high < 0)
            return ask_for_sizes(self, number);
    if (!hlo_is_array(parameter->type))
        return ask_for_sizes(self, number);
    return hlo_sizes_are_valid(size_bounds(&self->table->formulas, parameter->sizes)) ||
           (find_option(self, number) ? refuse_option(self, number) : ask_for_sizes(self, number));
}

static void list_open_sizes(settler *self)
{
    for (int i = 0; i < self->parameters.count; i++) {
        open_parameter *parameter = &self->parameters.items[i];
        if (!add_open_sizes(self, i, find_option(self, i)))
            refuse_option(self, i);
        if (!mlir_is_static(parameter->type))
            parameter->sizes = size_list_of(&self->table->formulas, parameter->type->sizes);
    }
    FOR_EACH (size, &self->open)
        *value_of(self, size) = NULL;
}

/* Fixed values come before ranges, which they may tie down. */
bool settle_shapes(mlir_tree *tree, const mlir_operation *main, const parse_options *options,
                   open_parameters parameters, size_table *table)
{
    arena *memory = tree->memory;
    settler self = {tree,
                    memory,
                    main,
                    options,
                    parameters,
                    table,
                    {&table->formulas, {.memory = memory}},
                    NEW_ARRAY(memory, word_list, parameters.count),
                    .is_used = NEW_ARRAY(memory, bool, options->shapes.count)};
    find_formulas(&self);
    list_open_sizes(&self);
    TRY(!tree->error->failed);
    settle_all_given(&self, false, false);
    for (int takes_ranges = 0; takes_ranges < 2; takes_ranges++)
        for (int i = 0; i < options->shapes.count; i++)
            TRY(apply_symbol_option(&self, options->shapes.items[i], takes_ranges,
                                    &self.is_used[i]));
    settle_all_given(&self, true, false);
    settle_all_given(&self, true, true);
    TRY(!tree->error->failed && settle_the_rest(&self));
    for (int i = 0; i < parameters.count; i++)
        TRY(check_parameter(&self, i));
    for (int i = 0; i < options->shapes.count; i++)
        if (!self.is_used[i])
            return mlir_fails(tree, main->name,
                              "--shape %.200s names no parameter; it takes PARAMETER=SIZE,SIZE,...",
                              options->shapes.items[i]);
    return !tree->error->failed;
}
