#include "program/sizing.h"

static int64_t add_row(formula_program *self, hlo2ptx_formula row)
{
    int64_t **number = (int64_t **)MAP_SLOT(&self->numbers, row);
    if (!*number) {
        *number = COPY_ARRAY(self->memory, &(int64_t){self->rows.count}, 1);
        PUSH(self->memory, &self->rows, row);
    }
    return **number;
}

static int64_t add_constant(formula_program *self, int64_t value)
{
    return add_row(self, (hlo2ptx_formula){HLO2PTX_CONSTANT, value});
}

static int64_t row_of(const formula_program *self, const size_formula *x)
{
    return *(const int64_t *)MAP_GET(&self->numbers, x);
}

/* Its parts have their rows already. */
static int64_t add_formula(formula_program *self, const size_formula *x)
{
    static const int64_t operations[] = {[SIZE_PRODUCT] = HLO2PTX_MULTIPLY,
                                         [SIZE_QUOTIENT] = HLO2PTX_QUOTIENT,
                                         [SIZE_REMAINDER] = HLO2PTX_REMAINDER,
                                         [SIZE_MINIMUM] = HLO2PTX_MINIMUM,
                                         [SIZE_IS_NEGATIVE] = HLO2PTX_LESS};
    if (x->kind == SIZE_SYMBOL)
        return add_row(self, (hlo2ptx_formula){HLO2PTX_FREE_SIZE, x->constant});
    if (x->kind != SIZE_SUM)
        return add_row(
            self, (hlo2ptx_formula){operations[x->kind], row_of(self, x->left),
                                    x->right ? row_of(self, x->right) : add_constant(self, 0)});
    int64_t total = add_constant(self, x->constant);
    FOR_EACH (term, &x->terms) {
        const int64_t product =
            add_row(self, (hlo2ptx_formula){HLO2PTX_MULTIPLY, row_of(self, term->atom),
                                            add_constant(self, term->coefficient)});
        total = add_row(self, (hlo2ptx_formula){HLO2PTX_ADD, total, product});
    }
    return total;
}

static int64_t number_of(formula_program *self, const size_formula *x)
{
    const size_list parts = size_parts(self->memory, (size_list){&x, 1});
    FOR_EACH (part, &parts) {
        const int64_t row = add_formula(self, *part);
        *MAP_SLOT(&self->numbers, *part) = COPY_ARRAY(self->memory, &row, 1);
    }
    return row_of(self, x);
}

const int64_t *describe_formulas(image *out, formula_program *program, size_list formulas)
{
    int64_t *numbers = NEW_ARRAY(out->memory, int64_t, formulas.count);
    for (int i = 0; i < formulas.count; i++)
        numbers[i] = number_of(program, formulas.items[i]);
    return formulas.count ? image_bytes(out, numbers, (size_t)formulas.count * sizeof *numbers)
                          : NULL;
}

static const void *describe_requirements(image *out, formula_program *program,
                                         const size_table *table)
{
    hlo2ptx_requirement *rows =
        NEW_ARRAY(out->memory, hlo2ptx_requirement, table->requirements.count);
    for (int i = 0; i < table->requirements.count; i++) {
        const size_requirement *each = &table->requirements.items[i];
        rows[i].condition = number_of(program, each->condition);
        rows[i].message = image_string(out, each->message);
        rows[i].value_count = each->values.count;
        rows[i].values = describe_formulas(out, program, each->values);
    }
    return image_words(out, rows, (size_t)table->requirements.count * sizeof *rows);
}

static const void *describe_free_sizes(image *out, const signature *interface)
{
    const int count = interface->sizes->free.count;
    hlo2ptx_size *rows = NEW_ARRAY(out->memory, hlo2ptx_size, count);
    for (int i = 0; i < count; i++) {
        const free_size *size = &interface->sizes->free.items[i];
        rows[i] = (hlo2ptx_size){image_string(out, interface->size_fields[i]),
                                 signature_array_of(interface, size), size->axis, size->given.low,
                                 size->given.high};
    }
    return image_words(out, rows, (size_t)count * sizeof *rows);
}

void describe_sizing(image *out, formula_program *program, const signature *interface,
                     const hlo2ptx_entry *narrower, hlo2ptx_entry *row)
{
    const size_table *table = interface->sizes;
    if (!table)
        return;
    const int64_t **arrays = NEW_ARRAY(out->memory, const int64_t *, interface->arrays.count);
    for (int i = 0; i < interface->arrays.count; i++)
        arrays[i] = describe_formulas(out, program, interface->arrays.items[i].sizes);
    int64_t *ceilings = NEW_ARRAY(out->memory, int64_t, table->free.count);
    for (int i = 0; i < table->free.count; i++)
        ceilings[i] = table->formulas.symbols.items[i].high;

    hlo2ptx_sizing sizing = {.requirement_count = table->requirements.count, .narrower = narrower};
    sizing.requirements = describe_requirements(out, program, table);
    sizing.array_sizes =
        image_words(out, (const void *)arrays, (size_t)interface->arrays.count * sizeof *arrays);
    sizing.ceilings = image_bytes(out, ceilings, (size_t)table->free.count * sizeof *ceilings);
    sizing.formula_count = program->rows.count;
    sizing.formulas = image_bytes(out, program->rows.items,
                                  (size_t)program->rows.count * sizeof(hlo2ptx_formula));
    row->size_count = table->free.count;
    row->sizes = describe_free_sizes(out, interface);
    row->sizing = image_words(out, &sizing, sizeof sizing);
}
