/* The calls of jax.nn.dot_product_attention(implementation='cudnn'), as the dots and the softmax
 * that they stand for:
 *
 *     forward   Q, K, V, [bias], [lengths]                 -> O, [logsumexp], workspace
 *     backward  Q, K, V, logsumexp, dO, [bias], O, [lengths] -> dQ, dK, dV, [dbias], workspace
 *
 * Operands are [batch, time, head, feature] or have the head first; results always have it first.
 * Here a group of query heads shares a key head, so that scores are [batch, key head, group, query
 * time, key time]. */
#include "parse/shorthands/shorthands.h"

#include "base/json.h"
#include "hlo/query.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

#define CUDNN_ATTENTION "__cudnn$fmha" /* how each of its targets starts */

enum { BATCH, HEAD, GROUP, QUERY, KEY };

typedef struct {
    hlo_builder *builder;
    const hlo_instruction *call;
    bool is_backward, is_causal, has_heads_first;
    double scale;
    int64_t window;
    hlo_type type;
    int64_t sizes[5];                                    /* of the scores */
    hlo_instruction *queries, *keys, *values;            /* [b, h, g, t, f], and [b, h, s, f] */
    hlo_instruction *bias, *query_lengths, *key_lengths; /* each may be NULL */
} attention;

static bool refuse(const attention *self, const char *reason)
{
    return diagnose(self->builder->error, self->call->origin.where,
                    "%s: %s; export with implementation='xla' instead",
                    self->call->attributes->custom_call_target, reason);
}

/* The JSON may itself be quoted. NULL if there is none, which Jansson takes for an empty value. */
static const json_t *settings_in(arena *memory, const char *config)
{
    json_t *root = config ? json_loads(config, JSON_DECODE_ANY, NULL) : NULL;
    if (!root || json_is_string(owned_json(memory, root)))
        return root ? settings_in(memory, json_string_value(root)) : NULL;
    const json_t *own = json_object_get(root, "cudnn_fmha_backend_config");
    return own ? own : root;
}

/* Protocol buffers write their 64-bit integers as strings. */
static int64_t integer_of(const json_t *value)
{
    return json_is_string(value) ? strtoll(json_string_value(value), NULL, 10)
                                 : json_integer_value(value);
}

static bool starts_with(const char *string, const char *prefix)
{
    return !strncmp(string, prefix, strlen(prefix));
}

static bool read_settings(attention *self)
{
    const char *target = self->call->attributes->custom_call_target;
    const json_t *settings = settings_in(self->builder->computation->module->memory,
                                         self->call->attributes->backend_config);
    const char *mask = json_string_value(json_object_get(settings, "mask_type"));
    self->is_backward = strstr(target, "Backward");
    if (strstr(target, "Dropout") || strstr(target, "F8") || (mask && starts_with(mask, "ALIBI")))
        return refuse(self, "cuDNN's dropout, ALiBi and 8-bit attention are not supported");
    if (json_is_true(json_object_get(settings, "is_paged_attention")) ||
        integer_of(json_object_get(settings, "max_seg_per_batch")) > 1)
        return refuse(self, "paged and packed attention are not supported");

    /* The batch dimensions of a dot of two operands are ["0", "1"] or ["0", "2"]. */
    const json_t *dot =
        json_object_get(settings, self->is_backward ? "bmm2_grad_gemm2_dot_dimension_numbers"
                                                    : "bmm1_dot_dimension_numbers");
    const json_t *head = json_array_get(json_object_get(dot, "lhs_batch_dimensions"), 1);
    const json_t *scale = json_object_get(settings, "fmha_scale");
    if (!head || !mask || !json_is_number(scale))
        return refuse(self, "its backend_config is not one that JAX writes");
    self->has_heads_first = integer_of(head) == 1;
    self->is_causal = starts_with(mask, "CAUSAL") || starts_with(mask, "PADDING_CAUSAL");
    self->scale = json_number_value(scale);
    self->window = integer_of(json_object_get(settings, "sliding_window_length"));

    const bool has_bias = strstr(target, "Bias"), has_lengths = starts_with(mask, "PADDING");
    const hlo_instructions operands = self->call->operands;
    if (operands.count != (self->is_backward ? 6 : 3) + has_bias + 2 * has_lengths)
        return refuse(self, "it has the wrong number of operands");
    self->bias = has_bias ? operands.items[self->is_backward ? 5 : 3] : NULL;
    self->query_lengths = has_lengths ? operands.items[operands.count - 2] : NULL;
    self->key_lengths = has_lengths ? LAST(&operands) : NULL;
    return true;
}

static hlo_instruction *heads_first(const attention *self, int position)
{
    hlo_instruction *x = hlo_operand(self->call, position);
    if (hlo_rank(x) != 4)
        refuse(self, "an operand does not have four dimensions");
    const hlo_list order = self->has_heads_first ? HLO_LIST(0, 1, 2, 3) : HLO_LIST(0, 2, 1, 3);
    return hlo_transpose(self->builder, x, order);
}

/* [b, h * g, t, f] to [b, h, g, t, f]. */
static hlo_instruction *grouped(const attention *self, hlo_instruction *x)
{
    const int64_t *sizes = self->sizes;
    return hlo_reshape(
        self->builder, x,
        HLO_LIST(sizes[BATCH], sizes[HEAD], sizes[GROUP], sizes[QUERY], hlo_size(x, 3)));
}

static bool read_arrays(attention *self)
{
    hlo_instruction *queries = heads_first(self, 0);
    self->keys = heads_first(self, 1);
    self->values = heads_first(self, 2);
    TRY(!self->builder->error->failed);
    const int64_t heads = hlo_size(self->keys, 1);
    if (!heads || (self->bias && hlo_rank(self->bias) != 4))
        return refuse(self, "its keys or its bias have the wrong shape");
    const int64_t sizes[] = {hlo_size(queries, 0), heads, hlo_size(queries, 1) / heads,
                             hlo_size(queries, 2), hlo_size(self->keys, 2)};
    memcpy(self->sizes, sizes, sizeof sizes);
    self->type = hlo_type_of(queries);
    self->queries = grouped(self, queries);
    return (hlo_sizes_are_valid((hlo_list){sizes, 5}) || refuse(self, "it is too large")) &&
           !self->builder->error->failed;
}

/* In f32, for each batch and key head. */
static hlo_instruction *dot(const attention *self, hlo_instruction *x, hlo_list x_contracting,
                            hlo_instruction *y, hlo_list y_contracting)
{
    const hlo_list batch = HLO_LIST(BATCH, HEAD);
    return hlo_build(self->builder,
                     &(hlo_request){HLO_DOT,
                                    HLO_OPERANDS(hlo_convert(self->builder, x, self->type), y),
                                    .shape = &(hlo_shape){HLO_F32},
                                    .attributes = {.batch = {batch, batch},
                                                   .contracting = {x_contracting, y_contracting}}});
}

static hlo_instruction *spread(const attention *self, hlo_instruction *x, hlo_list dimensions)
{
    return hlo_broadcast(self->builder, x, (hlo_list){self->sizes, 5}, dimensions);
}

static hlo_instruction *over_keys(const attention *self, hlo_instruction *x)
{
    return spread(self, x, HLO_LIST(BATCH, HEAD, GROUP, QUERY));
}

static hlo_instruction *scaled(const attention *self, hlo_instruction *x)
{
    return hlo_multiply(self->builder, x, hlo_scalar(self->builder, HLO_F32, self->scale));
}

/* The bias may have one batch or one head for all. These are the dimensions that it has in full. */
static hlo_list bias_dimensions(const attention *self)
{
    VECTOR(int64_t) kept = {0};
    for (int each = BATCH; each <= KEY; each++)
        if (each >= QUERY || hlo_size(self->bias, each != BATCH) != 1)
            PUSH(hlo_builder_memory(self->builder), &kept, each);
    return (hlo_list){kept.items, kept.count};
}

static hlo_instruction *scores_of(const attention *self)
{
    hlo_builder *builder = self->builder;
    hlo_instruction *scores =
        scaled(self, dot(self, self->queries, HLO_LIST(4), self->keys, HLO_LIST(3)));
    if (!self->bias)
        return scores;
    const hlo_list kept = bias_dimensions(self);
    hlo_instruction *bias =
        hlo_reshape(builder, self->bias,
                    hlo_list_pick(hlo_builder_memory(builder), (hlo_list){self->sizes, 5}, kept));
    return hlo_add(builder, scores, spread(self, hlo_convert(builder, bias, HLO_F32), kept));
}

/* `x`, but for `filler` at each position along `dimension` that is past its batch's length. */
static hlo_instruction *cut_off(const attention *self, hlo_instruction *x, int dimension,
                                hlo_instruction *lengths, double filler)
{
    hlo_builder *builder = self->builder;
    if (!lengths)
        return x;
    hlo_instruction *position = hlo_iota(builder, HLO_S32, hlo_sizes(x), dimension);
    lengths = hlo_broadcast(builder, lengths, hlo_sizes(x), HLO_LIST(BATCH));
    hlo_instruction *is_inside = hlo_compare(builder, HLO_LT, position, lengths);
    return hlo_select(builder, is_inside, x, hlo_scalar(builder, HLO_F32, filler));
}

/* Query t sees the keys up to t if it is causal, and those after t - window if there is one. */
static hlo_instruction *masked(const attention *self, hlo_instruction *x, double filler)
{
    hlo_builder *builder = self->builder;
    x = cut_off(self, x, KEY, self->key_lengths, filler);
    if (!self->is_causal && self->window <= 0)
        return x;
    hlo_instruction *query = hlo_iota(builder, HLO_S32, hlo_sizes(x), QUERY);
    hlo_instruction *key = hlo_iota(builder, HLO_S32, hlo_sizes(x), KEY);
    hlo_instruction *is_seen = self->is_causal ? hlo_compare(builder, HLO_GE, query, key) : NULL;
    if (self->window > 0 && self->window < self->sizes[QUERY]) {
        hlo_instruction *reach =
            hlo_add(builder, key, hlo_scalar(builder, HLO_S32, (double)self->window));
        hlo_instruction *is_near = hlo_compare(builder, HLO_LT, query, reach);
        is_seen = is_seen ? hlo_binary(builder, HLO_AND, is_seen, is_near) : is_near;
    }
    return is_seen ? hlo_select(builder, is_seen, x, hlo_scalar(builder, HLO_F32, filler)) : x;
}

static void add_result(const attention *self, hlo_instructions *results, hlo_instruction *value)
{
    const hlo_shape *shape = hlo_subshape(self->call->shape, HLO_LIST(results->count));
    if (shape && hlo_is_array(shape))
        value = hlo_reshape(self->builder, hlo_convert(self->builder, value, shape->type),
                            shape->sizes);
    PUSH(hlo_builder_memory(self->builder), results, value);
}

/* Before its division. */
typedef struct {
    hlo_instruction *peak, *weights, *total;
} softmax;

static softmax softmax_of(const attention *self)
{
    hlo_builder *builder = self->builder;
    hlo_instruction *scores = masked(self, scores_of(self), -FLT_MAX / 2);
    hlo_instruction *peak = hlo_reduce(builder, HLO_MAXIMUM, scores, HLO_LIST(KEY));
    hlo_instruction *weights =
        hlo_unary(builder, HLO_EXPONENTIAL, hlo_subtract(builder, scores, over_keys(self, peak)));
    return (softmax){peak, weights, hlo_reduce(builder, HLO_ADD, weights, HLO_LIST(KEY))};
}

static void forward(const attention *self, hlo_instructions *results)
{
    hlo_builder *builder = self->builder;
    const softmax own = softmax_of(self);
    hlo_instruction *weights = hlo_divide(builder, own.weights, over_keys(self, own.total));
    hlo_instruction *output = dot(self, weights, HLO_LIST(KEY), self->values, HLO_LIST(2));
    add_result(self, results, cut_off(self, output, QUERY, self->query_lengths, 0));
    if (hlo_result_count(self->call) == 3)
        add_result(self, results,
                   hlo_add(builder, own.peak, hlo_unary(builder, HLO_LOG, own.total)));
}

/* The mean of dP under the weights. cuDNN takes it as sum(dO O), but the rounding of O then fails
 * to cancel, and is multiplied by the mean of the keys. So that serves only where the call lacks
 * some of the keys, as in ring attention, and its weights times `scale` do not sum to 1. */
static hlo_instruction *weighted_mean(const attention *self, softmax own, hlo_instruction *scale,
                                      hlo_instruction *weight_gradient,
                                      hlo_instruction *from_output)
{
    hlo_builder *builder = self->builder;
    hlo_instruction *terms = hlo_multiply(builder, own.weights, weight_gradient);
    hlo_instruction *mean =
        hlo_divide(builder, hlo_reduce(builder, HLO_ADD, terms, HLO_LIST(KEY)), own.total);
    hlo_instruction *share = hlo_multiply(builder, own.total, scale);
    hlo_instruction *has_all_keys =
        hlo_compare(builder, HLO_GT, share, hlo_splat_like(builder, share, 1 - 0x1p-12));
    return hlo_select(builder, has_all_keys, mean, from_output);
}

/* With weights P, and dP = dO V', the gradient of the scores is P (dP - sum(P dP)). */
static void backward(const attention *self, hlo_instructions *results)
{
    hlo_builder *builder = self->builder;
    hlo_instruction *output_gradient = heads_first(self, 4);
    hlo_instruction *output = heads_first(self, self->bias ? 6 : 5);
    if (builder->error->failed)
        return;
    output_gradient = grouped(self, output_gradient);
    output = hlo_convert(builder, grouped(self, output), HLO_F32);
    hlo_instruction *logsumexp =
        hlo_reshape(builder, hlo_operand(self->call, 3), (hlo_list){self->sizes, 4});

    const softmax own = softmax_of(self);
    hlo_instruction *scale =
        hlo_unary(builder, HLO_EXPONENTIAL, hlo_subtract(builder, own.peak, logsumexp));
    hlo_instruction *weights = hlo_multiply(builder, own.weights, over_keys(self, scale));
    weights = cut_off(self, masked(self, weights, 0), QUERY, self->query_lengths, 0);
    hlo_instruction *products =
        hlo_multiply(builder, output, hlo_convert(builder, output_gradient, HLO_F32));
    hlo_instruction *from_output = hlo_reduce(builder, HLO_ADD, products, HLO_LIST(4));
    hlo_instruction *gradient = dot(self, output_gradient, HLO_LIST(4), self->values, HLO_LIST(3));
    hlo_instruction *mean = over_keys(self, weighted_mean(self, own, scale, gradient, from_output));
    gradient = hlo_multiply(builder, weights, hlo_subtract(builder, gradient, mean));

    const hlo_list rows = HLO_LIST(GROUP, QUERY);
    add_result(self, results,
               scaled(self, dot(self, gradient, HLO_LIST(KEY), self->keys, HLO_LIST(2))));
    add_result(self, results, scaled(self, dot(self, gradient, rows, self->queries, rows)));
    add_result(self, results, dot(self, weights, rows, output_gradient, rows));
    if (self->bias && hlo_result_count(self->call) == 5)
        add_result(
            self, results,
            hlo_reduce(builder, HLO_ADD, gradient,
                       hlo_list_others(hlo_builder_memory(builder), 5, bias_dimensions(self))));
}

hlo_instruction *expand_cudnn_attention(hlo_builder *builder, const hlo_instruction *call)
{
    attention self = {builder, call};
    if (!starts_with(call->attributes->custom_call_target, CUDNN_ATTENTION) ||
        !read_settings(&self) || !read_arrays(&self))
        return NULL;
    hlo_instructions results = {0};
    (self.is_backward ? backward : forward)(&self, &results);

    const hlo_shape *workspace = hlo_subshape(call->shape, HLO_LIST(results.count));
    if (workspace && hlo_is_array(workspace))
        add_result(&self, &results, hlo_splat(builder, workspace->type, workspace->sizes, 0));
    return hlo_tuple(builder, results);
}
