#include "schedule/signature.h"

#include "base/map.h"
#include "hlo/shape_tree.h"

#include <fnmatch.h>
#include <string.h>

/* The keywords of C23 and C++20, and macros that an application's headers are likely to define. */
static const char reserved_words[] =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t"
    " char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr"
    " constinit continue decltype default delete do double dynamic_cast else enum explicit export"
    " extern false float for friend goto if inline int long mutable namespace new noexcept not"
    " not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires"
    " restrict return short signed sizeof static static_assert static_cast struct switch template"
    " this thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned"
    " using virtual void volatile wchar_t while xor xor_eq"
    " BUFSIZ EOF I INFINITY NAN NDEBUG NULL complex errno i386 imaginary linux noreturn stderr"
    " stdin stdout unix ";

/* The types and macros of <stdint.h>, of the runtime's header and of a generated one. */
static const char *const reserved_patterns[] = {
    "int[0-9]*_t",  "uint[0-9]*_t", "[A-Z]*_MAX", "[A-Z]*_MIN",
    "[A-Z]*_WIDTH", "[A-Z]*_BYTES", "HLO2PTX_*",
};

typedef struct {
    arena *memory;
    signature result;
    map clashes; /* for each name in use, how many arrays have asked for it */
} collector;

static bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

static bool is_letter(char character)
{
    return (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z');
}

char *identifier_from(arena *memory, const char *words)
{
    char *identifier = NEW_ARRAY(memory, char, strlen(words) + 1), *end = identifier;
    bool after_gap = false;
    for (; *words; words++) {
        const bool is_kept = is_letter(*words) || is_digit(*words);
        if (is_kept && after_gap && end > identifier)
            *end++ = '_';
        if (is_kept)
            *end++ = *words;
        after_gap = !is_kept;
    }
    return identifier;
}

static bool is_reserved(arena *memory, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(reserved_patterns); i++)
        if (fnmatch(reserved_patterns[i], name, 0) == 0)
            return true;
    return strstr(reserved_words, arena_format(memory, " %s ", name));
}

/* A reserved word gets an underscore, which no other name ends in; a clash gets a number. */
static const char *claim_field(collector *self, const char *wish)
{
    const char *field =
        is_reserved(self->memory, wish) ? arena_format(self->memory, "%s_", wish) : wish;
    int *clashes = map_get(&self->clashes, field, strlen(field));
    while (map_get(&self->clashes, field, strlen(field)))
        field = arena_format(self->memory, "%s_%d", wish, ++*clashes);
    *map_slot(&self->clashes, field, strlen(field)) = NEW(self->memory, int);
    return field;
}

static void add_array(collector *self, const hlo_shape_node *leaf, const char *path,
                      const char *wish)
{
    arena *memory = self->memory;
    const hlo_shape *shape = leaf->shape;
    signature_array array = {.is_token = !hlo_is_array(shape), .alias = -1, .index = leaf->index};
    array.path = path ? arena_string(memory, path, strlen(path)) : NULL;
    array.field = claim_field(self, wish);
    array.shape = array.is_token ? hlo_array_shape(memory, HLO_PRED, HLO_LIST(0))
                                 : hlo_shape_with_layout(memory, shape, shape->layout);
    array.bytes = hlo_shape_packed_bytes(array.shape);
    PUSH(memory, &self->result.arrays, array);
}

/* An op_name is a path, such as params['a'][0], unless it names an operation: jit(f)/add. */
static const char *parameter_path(const hlo_instruction *parameter)
{
    const char *name = parameter->origin.op_name;
    return name && *name && strcspn(name, "(/") >= strcspn(name, "[") ? name : NULL;
}

/* From its path, or else from its name, where "x.12" gives x; or else from its position. */
static const char *parameter_field(arena *memory, const hlo_instruction *parameter)
{
    const char *words = parameter_path(parameter);
    if (!words && parameter->name) {
        const char *dot = strrchr(parameter->name, '.');
        const bool has_suffix = dot && strspn(dot + 1, "0123456789") == strlen(dot + 1);
        words = has_suffix ? arena_string(memory, parameter->name, (size_t)(dot - parameter->name))
                           : parameter->name;
    }
    const char *field = identifier_from(memory, words ? words : "");
    return is_letter(*field)
               ? field
               : arena_format(memory, "arg%lld", (long long)parameter->attributes->number);
}

static void add_parameter(collector *self, const hlo_instruction *parameter,
                          const hlo_shape_tree *tree)
{
    arena *memory = self->memory;
    const char *path = parameter_path(parameter), *field = parameter_field(memory, parameter);
    FOR_EACH (leaf, &tree->leaves) {
        text index = {.memory = memory};
        FOR_EACH (position, &(*leaf)->index)
            text_format(&index, "[%lld]", (long long)*position);
        const char *suffix = text_string(&index);
        add_array(self, *leaf, path ? arena_format(memory, "%s%s", path, suffix) : NULL,
                  identifier_from(memory, arena_format(memory, "%s%s", field, suffix)));
        LAST(&self->result.arrays).parameter = parameter->attributes->number;
    }
}

/* The path of the result at a shape index, if the instruction that makes it is named after one. */
static const char *result_path(const hlo_instruction *maker, hlo_list index)
{
    FOR_EACH (position, &index) {
        if (maker->opcode != HLO_TUPLE)
            return NULL;
        maker = hlo_operand(maker, (int)*position);
    }
    const char *name = maker->opcode == HLO_PARAMETER ? NULL : maker->origin.op_name;
    return name && fnmatch("result[.[]*", name, 0) == 0 ? name : NULL;
}

/* result['logits'] gives out_logits, and result[1]['k'] gives out1_k. */
static void add_result(collector *self, const hlo_instruction *root, const hlo_shape_node *leaf)
{
    arena *memory = self->memory;
    const char *path = result_path(root, leaf->index);
    const char *keys = path ? identifier_from(memory, path + strlen("result")) : "";
    add_array(self, leaf, path,
              *keys ? arena_format(memory, "out%s%s", is_digit(*keys) ? "" : "_", keys)
                    : arena_format(memory, "out%d", leaf->first_leaf));
}

static void add_sizes(collector *self, size_table *table)
{
    signature *interface = &self->result;
    interface->sizes = table;
    interface->size_fields = NEW_ARRAY(self->memory, const char *, table->free.count);
    for (int i = 0; i < interface->arrays.count; i++)
        interface->arrays.items[i].sizes = table->arrays.items[i];
    for (int i = 0; i < table->free.count; i++) {
        const free_size *size = &table->free.items[i];
        const char *owner = interface->arrays.items[signature_array_of(interface, size)].field;
        interface->size_fields[i] =
            claim_field(self, identifier_from(self->memory, arena_format(self->memory, "%s_size%d",
                                                                         owner, size->axis)));
    }
}

signature signature_of(arena *memory, const hlo_module *module)
{
    collector self = {.memory = memory, .clashes = {.memory = memory}};
    const hlo_computation *entry = module->entry;
    hlo_shape_tree *trees = NEW_ARRAY(memory, hlo_shape_tree, entry->parameters.count);
    int *firsts = NEW_ARRAY(memory, int, entry->parameters.count);
    for (int i = 0; i < entry->parameters.count; i++) {
        trees[i] = hlo_shape_tree_create(memory, entry->parameters.items[i]->shape);
        firsts[i] = self.result.arrays.count;
        add_parameter(&self, entry->parameters.items[i], &trees[i]);
    }
    self.result.parameter_count = self.result.arrays.count;
    const hlo_shape_tree results = hlo_shape_tree_create(memory, entry->root->shape);
    FOR_EACH (leaf, &results.leaves)
        add_result(&self, entry->root, *leaf);
    if (module->sizes)
        add_sizes(&self, module->sizes);
    self.result.rank_count = module->replica_count;
    for (int i = 0; i < module->boxes.count; i++)
        if (module->boxes.items[i].starts.count)
            self.result.arrays.items[i].boxes =
                (hlo_boxes){hlo_list_copy(memory, module->boxes.items[i].whole_sizes),
                            hlo_list_copy(memory, module->boxes.items[i].starts)};

    FOR_EACH (alias, &module->aliases) {
        const int parameter =
            firsts[alias->parameter] +
            hlo_shape_tree_find(&trees[alias->parameter], alias->parameter_index)->first_leaf;
        const hlo_shape_node *node = hlo_shape_tree_find(&results, alias->result_index);
        const int result = self.result.parameter_count + node->first_leaf;
        for (int i = hlo_leaf_count(node->shape) - 1; i >= 0; i--) {
            self.result.arrays.items[parameter + i].alias = result + i;
            self.result.arrays.items[result + i].alias = parameter + i;
        }
    }
    return self.result;
}

int signature_array_of(const signature *interface, const free_size *size)
{
    for (int i = 0; i < interface->parameter_count; i++)
        if (interface->arrays.items[i].parameter == size->parameter)
            return i;
    return -1;
}

const char *signature_shape_string(arena *memory, const signature *interface,
                                   const signature_array *array)
{
    if (array->sizes.count == 0)
        return hlo_shape_string(memory, array->shape);
    text out = {.memory = memory};
    text_append(&out, hlo_type_name(array->shape->type));
    FOR_EACH (size, &array->sizes) {
        text_append(&out, size == array->sizes.items ? "[" : ",");
        size_print(*size, interface->size_fields, &out);
    }
    text_append(&out, "]");
    return text_string(&out);
}

const hlo_shape *signature_whole_shape(arena *memory, const signature_array *array)
{
    return array->boxes.starts.count
               ? hlo_array_shape(memory, array->shape->type, array->boxes.whole_sizes)
               : array->shape;
}

void signature_unpair(signature *interface, int position)
{
    signature_array *array = &interface->arrays.items[position];
    if (array->alias >= 0)
        interface->arrays.items[array->alias].alias = -1;
    array->alias = -1;
}

void signature_write_aliases(const signature *interface, hlo_module *module)
{
    module->aliases.count = 0;
    for (int i = 0; i < interface->parameter_count; i++) {
        const signature_array *array = &interface->arrays.items[i];
        if (array->alias >= 0)
            PUSH(module->memory, &module->aliases,
                 (hlo_alias){.result_index = interface->arrays.items[array->alias].index,
                             .parameter = array->parameter,
                             .parameter_index = array->index});
    }
}
