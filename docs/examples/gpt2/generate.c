/* generate PROMPT [TOKENS]: continues a text with distilgpt2, taking the likeliest token each time.
 * It reads model.safetensors and vocabulary.bin from the current folder. */
#include "gpt2.h"
#include "tokens.h"

#include <stdio.h>
#include <stdlib.h>

enum { CONTEXT = GPT2_PREFILL_TOKENS_BYTES / sizeof(int32_t) };

static hlo2ptx_instance *model;

static void require(hlo2ptx_status status)
{
    if (status != HLO2PTX_OK) {
        fprintf(stderr, "generate: %s\n", hlo2ptx_last_error());
        exit(1);
    }
}

static void *allocate(size_t bytes)
{
    void *device;
    require(hlo2ptx_allocate(model, &device, bytes));
    return device;
}

/* The cache stays on the device, and each step updates it in place. */
static void generate(const int32_t *prompt, int32_t length, long count)
{
    const size_t prompt_bytes = (size_t)length * sizeof *prompt;
    int32_t *tokens = allocate(prompt_bytes), *position = allocate(sizeof *position);
    int32_t *chosen = allocate(sizeof *chosen);
    float *cache = allocate(GPT2_DECODE_CACHE_BYTES);
    const gpt2_prefill_args first = {
        .tokens = tokens, .tokens_size0 = length, .out_cache = cache, .out_token = chosen};
    const gpt2_decode_args next = {.token = tokens,
                                   .position = position,
                                   .cache = cache,
                                   .out_cache = cache,
                                   .out_token = chosen};

    require(hlo2ptx_copy_to_device(model, tokens, prompt, prompt_bytes));
    require(gpt2_prefill_run(model, &first, NULL));
    for (int32_t token;; length++) {
        require(hlo2ptx_copy_to_host(model, &token, chosen, sizeof token));
        if (token == END_OF_TEXT)
            break;
        print_token(token);
        if (--count == 0 || length == CONTEXT)
            break;
        require(hlo2ptx_copy_to_device(model, tokens, &token, sizeof token));
        require(hlo2ptx_copy_to_device(model, position, &length, sizeof length));
        require(gpt2_decode_run(model, &next, NULL));
    }
    hlo2ptx_free(model, tokens);
    hlo2ptx_free(model, position);
    hlo2ptx_free(model, chosen);
    hlo2ptx_free(model, cache);
}

int main(int argument_count, char **arguments)
{
    if (!read_vocabulary("vocabulary.bin")) {
        fputs("generate: cannot read vocabulary.bin: run export.py in this folder\n", stderr);
        return 1;
    }
    int32_t prompt[CONTEXT];
    const int length = argument_count > 1 ? encode(arguments[1], prompt, CONTEXT) : 0;
    const long count = argument_count > 2 ? strtol(arguments[2], NULL, 10) : 20;
    if (length < 1 || count < 1) {
        fprintf(stderr, "Usage: generate PROMPT [TOKENS], with a prompt of 1 to %d tokens\n",
                CONTEXT);
        return 2;
    }

    hlo2ptx_options options = HLO2PTX_DEFAULT_OPTIONS;
    options.weights_file = "model.safetensors";
    require(gpt2_load(&model, &options));
    for (int i = 0; i < length; i++)
        print_token(prompt[i]);
    generate(prompt, length, count);
    putchar('\n');
    hlo2ptx_unload(model);
    return 0;
}
