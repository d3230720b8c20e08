/* Integer arithmetic that C lacks. Divisors must be positive. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

static inline int64_t minimum(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t maximum(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t clamp(int64_t value, int64_t low, int64_t high)
{
    return minimum(maximum(value, low), high);
}

static inline int64_t floor_divide(int64_t value, int64_t divisor)
{
    return value / divisor - (value % divisor < 0);
}

static inline int64_t floor_modulo(int64_t value, int64_t divisor)
{
    return value % divisor + (value % divisor < 0 ? divisor : 0);
}

static inline int64_t ceiling_divide(int64_t value, int64_t divisor)
{
    return value / divisor + (value % divisor > 0);
}

static inline int64_t round_up(int64_t value, int64_t multiple)
{
    return ceiling_divide(value, multiple) * multiple;
}

/* Never negative; that of 0 and x is the magnitude of x. */
static inline int64_t common_divisor(int64_t a, int64_t b)
{
    while (b) {
        const int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a < 0 ? -a : a;
}

/* Of a positive number, up to a limit; or 1 if the limit is less. */
static inline int64_t greatest_divisor(int64_t number, int64_t limit)
{
    int64_t divisor = clamp(limit, 1, number);
    while (number % divisor)
        divisor--;
    return divisor;
}

static inline bool is_power_of_two(int64_t value)
{
    return value > 0 && (value & (value - 1)) == 0;
}

/* The least power of two that is `value` or more. */
static inline int64_t next_power_of_two(int64_t value)
{
    return value <= 1 ? 1 : INT64_C(1) << (64 - __builtin_clzll((uint64_t)value - 1));
}
