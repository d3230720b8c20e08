#include "tests/random/accuracy/data.h"

#include "base/diagnostic.h"
#include "base/vector.h"
#include "hlo/number.h"
#include "tests/random/trial.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static const char *const names[DATA_ODDITY_COUNT] = {"normal", "tied",    "repeated", "biased",
                                                     "rows",   "columns", "channels", "token"};

void print_distribution(distribution data, text *out)
{
    text_format(out, "// data %s centre=%g spread=%g strength=%g seed=%d\n", names[data.oddity],
                data.centre, data.spread, data.strength, data.seed);
}

bool read_distribution(const char *line, distribution *data)
{
    char name[16];
    REQUIRE(sscanf(line, "// data %15s centre=%lg spread=%lg strength=%lg seed=%d", name,
                   &data->centre, &data->spread, &data->strength, &data->seed) == 5);
    for (data->oddity = 0; data->oddity < DATA_ODDITY_COUNT; data->oddity++)
        if (strcmp(name, names[data->oddity]) == 0)
            return true;
    return false;
}

double hashed_fraction(uint64_t stream, uint64_t number)
{
    uint64_t state = next_random(&stream) ^ number;
    return (double)(next_random(&state) >> 11) * 0x1p-52 - 1;
}

/* By Box and Muller's method. */
static double hashed_normal(uint64_t stream, uint64_t number)
{
    return sqrt(-2 * log((1 - hashed_fraction(stream, 2 * number)) / 2)) *
           cos(M_PI * hashed_fraction(stream, 2 * number + 1));
}

static double draw_element(distribution data, int64_t row, int64_t column, int64_t rows,
                           int64_t columns)
{
    const uint64_t own = 2 * (uint64_t)data.seed, shared = own + 1;
    if (data.oddity == DATA_REPEATED)
        row %= (int64_t)data.strength;
    double deviation = hashed_normal(own, row * columns + column), scale = 1;
    switch (data.oddity) {
    case DATA_TIED: deviation = data.strength * round(deviation / data.strength); break;
    case DATA_BIASED: deviation += data.strength * hashed_normal(shared, column); break;
    case DATA_ROWS: scale = pow(data.strength, hashed_fraction(shared, row)); break;
    case DATA_COLUMNS: scale = pow(data.strength, hashed_fraction(shared, column)); break;
    case DATA_CHANNELS: scale = column % 16 == data.seed % columns % 16 ? data.strength : 1; break;
    case DATA_TOKEN: scale = row == data.seed % rows ? data.strength : 1; break;
    default: break;
    }
    return (data.centre + data.spread * deviation) * scale;
}

hlo_literal *draw_data(arena *memory, const hlo_shape *shape, distribution data)
{
    hlo_literal *array = hlo_literal_create(memory, shape);
    const hlo_type type = hlo_real_type(shape->type);
    const int64_t parts = hlo_is_complex(shape->type) ? 2 : 1;
    const int64_t count = parts * hlo_element_count(shape);
    if (!hlo_is_float(type)) {
        for (int64_t i = 0; i < count; i++)
            hlo_literal_set_real(array, i, fabs(hashed_fraction(data.seed, i)) * data.strength);
        return array;
    }
    const int64_t columns = shape->sizes.count ? parts * LAST(&shape->sizes) : parts;
    const double largest = hlo_float_decode(type, hlo_highest_bits(type) - 1);
    for (int64_t i = 0; i < count; i++) {
        const double x = draw_element(data, i / columns, i % columns, count / columns, columns);
        hlo_literal_set_real(array, i, fmax(-largest, fmin(x, largest)));
    }
    return array;
}
