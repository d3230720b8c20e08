/* Random numbers. The two generators are from Salmon and others, "Parallel random numbers: as easy
 * as 1, 2, 3" (2011); how their words are dealt to the elements of an array follows XLA. */
#include "base/integer.h"
#include "eval/operation.h"

#include <math.h>
#include <string.h>

/* Threefry-2x32 with 20 rounds. The first word of each pair is the low half. */
static uint64_t threefry(uint64_t key, uint64_t counter)
{
    static const int rotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};
    const uint32_t keys[3] = {(uint32_t)key, (uint32_t)(key >> 32),
                              (uint32_t)(key ^ key >> 32 ^ 0x1BD11BDA)};
    uint32_t low = (uint32_t)counter + keys[0], high = (uint32_t)(counter >> 32) + keys[1];
    for (uint32_t round = 1; round <= 20; round++) {
        const int rotation = rotations[(round - 1) % 8];
        low += high;
        high = (high << rotation | high >> (32 - rotation)) ^ low;
        if (round % 4 == 0) {
            low += keys[round / 4 % 3];
            high += keys[(round / 4 + 1) % 3] + round / 4;
        }
    }
    return (uint64_t)high << 32 | low;
}

/* Philox-4x32 with 10 rounds, the first word lowest. */
static unsigned __int128 philox(uint64_t key, unsigned __int128 counter)
{
    uint32_t keys[2] = {(uint32_t)key, (uint32_t)(key >> 32)}, words[4];
    for (int i = 0; i < 4; i++)
        words[i] = (uint32_t)(counter >> 32 * i);
    for (int round = 0; round < 10; round++, keys[0] += 0x9E3779B9, keys[1] += 0xBB67AE85) {
        const uint64_t first = words[0] * UINT64_C(0xD2511F53);
        const uint64_t second = words[2] * UINT64_C(0xCD9E8D57);
        words[0] = (uint32_t)(second >> 32) ^ words[1] ^ keys[0];
        words[1] = (uint32_t)second;
        words[2] = (uint32_t)(first >> 32) ^ words[3] ^ keys[1];
        words[3] = (uint32_t)first;
    }
    unsigned __int128 block = 0;
    for (int i = 3; i >= 0; i--)
        block = block << 32 | words[i];
    return block;
}

/* Neighbours along this dimension share a block: the first of even size, or else the longest. */
static int paired_dimension(hlo_list sizes)
{
    int longest = 0;
    for (int i = 0; i < sizes.count; i++) {
        if (sizes.items[i] % 2 == 0)
            return i;
        longest = sizes.items[i] > sizes.items[longest] ? i : longest;
    }
    return longest;
}

/* Both of these return how many blocks they used. An element of under 32 bits takes a whole word.
 */

static int64_t fill_by_threefry(hlo_literal *output, uint64_t key, uint64_t counter)
{
    const int64_t count = eval_count(output);
    if (hlo_type_bits(output->shape->type) == 64 || count <= 1) {
        for (int64_t i = 0; i < count; i++)
            hlo_literal_set_bits(output, i, threefry(key, counter + (uint64_t)i));
        return count;
    }
    const int dimension = paired_dimension(eval_sizes(output));
    const int64_t size = eval_sizes(output).items[dimension], pairs = ceiling_divide(size, 2);
    const int64_t stride = eval_view(output).strides[dimension];
    for (int64_t i = 0; i < count; i++) {
        const int64_t index = i / stride % size;
        const int64_t block = (i / stride / size * pairs + index / 2) * stride + i % stride;
        hlo_literal_set_bits(output, i, threefry(key, counter + (uint64_t)block) >> index % 2 * 32);
    }
    return count / size * pairs;
}

static int64_t fill_by_philox(hlo_literal *output, uint64_t key, unsigned __int128 counter)
{
    const int width = hlo_type_bits(output->shape->type) == 64 ? 64 : 32, share = 128 / width;
    const int64_t count = eval_count(output);
    for (int64_t i = 0; i < count; i++)
        hlo_literal_set_bits(output, i,
                             (uint64_t)(philox(key, counter + i / share) >> i % share * width));
    return ceiling_divide(count, share);
}

/* The state is a key and a counter. If Philox's has no high word, the key stands in for it. */
bool eval_rng_bit_generator(const operation *step)
{
    const hlo_literal *given = step->operands[0];
    hlo_literal *output = step->result->elements[1];
    const char *algorithm = step->attributes->algorithm;
    const size_t state_bytes = (size_t)hlo_shape_bytes(given->shape);
    uint64_t state[3];
    if ((state_bytes != 16 && state_bytes != 24) || !hlo_is_array(output->shape) ||
        hlo_is_complex(output->shape->type))
        return diagnose(step->error, step->instruction->origin.where,
                        "rng-bit-generator needs a state of u64[2] or u64[3], and one real output");
    memcpy(state, given->data, state_bytes);
    if (algorithm && !strcmp(algorithm, "rng_three_fry")) {
        state[1] += (uint64_t)fill_by_threefry(output, state[0], state[1]);
    } else {
        unsigned __int128 counter =
            (unsigned __int128)state[state_bytes == 24 ? 2 : 0] << 64 | state[1];
        counter += fill_by_philox(output, state[0], counter);
        state[1] = (uint64_t)counter;
        state[2] = (uint64_t)(counter >> 64);
    }
    memcpy(step->result->elements[0]->data, state, state_bytes);
    return true;
}

static uint64_t draw_bits(const operation *step)
{
    return threefry(0, step->own->draws++);
}

/* Strictly between 0 and 1. */
static long double draw_fraction(const operation *step)
{
    return ((draw_bits(step) >> 12) + 0.5L) * 0x1p-52L;
}

/* Box and Muller's method. */
static long double draw_normal(const operation *step)
{
    const long double radius = sqrtl(-2 * logl(draw_fraction(step)));
    return radius * cosl(2 * M_PIl * draw_fraction(step));
}

/* A draw that rounds up to the limit wraps round to the start. */
static element draw_uniform(const operation *step, hlo_type type, long double low, long double high)
{
    if (!(low < high))
        return eval_narrow(type, low);
    if (!hlo_is_float(type)) {
        const unsigned __int128 scaled =
            (unsigned __int128)draw_bits(step) * (uint64_t)(high - low);
        return eval_narrow(type, low + (uint64_t)(scaled >> 64));
    }
    const element drawn = eval_narrow(type, low + draw_fraction(step) * (high - low));
    return creall(eval_widen(type, drawn)) < high ? drawn : eval_narrow(type, low);
}

/* The values differ from one instruction and trip to the next, but not from run to run. */
bool eval_rng(const operation *step)
{
    const hlo_type type = step->result->shape->type;
    const long double first = creall(eval_get_wide(step->operands[0], 0));
    const long double second = creall(eval_get_wide(step->operands[1], 0));
    for (int64_t i = 0, count = eval_count(step->result); i < count; i++) {
        if (step->attributes->distribution == HLO_NORMAL)
            eval_put_wide(step->result, i, first + second * draw_normal(step));
        else /* the limit of a pred is included */
            eval_put(step->result, i, draw_uniform(step, type, first, second + (type == HLO_PRED)));
    }
    return true;
}
