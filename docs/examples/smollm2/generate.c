/* generate CHECKPOINT COUNT TOKEN...: continues a prompt with SmolLM2, taking the likeliest token
 * each time, and prints the numbers of up to COUNT new ones. */
#include "smollm2.h"

#include <stdio.h>
#include <stdlib.h>

enum { LONGEST_PROMPT = SMOLLM2_PREFILL_TOKENS_BYTES / sizeof(int32_t), CONTEXT = 128 };
enum { END_OF_TURN = 2 };

static hlo2ptx_instance *model;

static void require(hlo2ptx_status status)
{
    if (status != HLO2PTX_OK) {
        fprintf(stderr, "generate: %s\n", hlo2ptx_last_error());
        exit(1);
    }
}

static void show_progress(void *user, hlo2ptx_log_level level, const char *message)
{
    if (level != HLO2PTX_LOG_ERROR)
        fprintf(user, "%s\n", message);
}

static void *allocate(size_t bytes)
{
    void *device;
    require(hlo2ptx_allocate(model, &device, bytes));
    return device;
}

static void generate(const int32_t *prompt, int32_t length, long count)
{
    int32_t *tokens = allocate(SMOLLM2_PREFILL_TOKENS_BYTES);
    int32_t *position = allocate(sizeof *position), *chosen = allocate(sizeof *chosen);
    void *cache = allocate(SMOLLM2_DECODE_CACHE_BYTES);
    const smollm2_prefill_args first = {
        .tokens = tokens, .length = position, .out_cache = cache, .out_token = chosen};
    const smollm2_decode_args next = {.token = tokens,
                                      .position = position,
                                      .cache = cache,
                                      .out_cache = cache,
                                      .out_token = chosen};

    require(hlo2ptx_copy_to_device(model, tokens, prompt, SMOLLM2_PREFILL_TOKENS_BYTES));
    require(hlo2ptx_copy_to_device(model, position, &length, sizeof length));
    require(smollm2_prefill_run(model, &first, NULL));
    for (int32_t token;; length++) {
        require(hlo2ptx_copy_to_host(model, &token, chosen, sizeof token));
        printf("%d\n", (int)token);
        if (token == END_OF_TURN || --count == 0 || length == CONTEXT)
            break;
        require(hlo2ptx_copy_to_device(model, tokens, &token, sizeof token));
        require(hlo2ptx_copy_to_device(model, position, &length, sizeof length));
        require(smollm2_decode_run(model, &next, NULL));
    }
    hlo2ptx_free(model, tokens);
    hlo2ptx_free(model, position);
    hlo2ptx_free(model, chosen);
    hlo2ptx_free(model, cache);
}

int main(int argument_count, char **arguments)
{
    const int length = argument_count - 3;
    const long count = length > 0 ? strtol(arguments[2], NULL, 10) : 0;
    if (length > LONGEST_PROMPT || count < 1) {
        fprintf(stderr, "Usage: generate CHECKPOINT COUNT TOKEN..., with 1 to %d tokens\n",
                LONGEST_PROMPT);
        return 2;
    }
    int32_t prompt[LONGEST_PROMPT] = {0};
    for (int i = 0; i < length; i++)
        prompt[i] = (int32_t)strtol(arguments[3 + i], NULL, 10);

    hlo2ptx_options options = HLO2PTX_DEFAULT_OPTIONS;
    options.weights_file = arguments[1];
    options.log = show_progress;
    options.user = stderr;
    require(smollm2_load(&model, &options));
    generate(prompt, length, count);
    hlo2ptx_unload(model);
    return 0;
}
