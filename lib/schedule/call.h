/* A call of one of the application's functions, as the runtime describes it to that function. */
#pragma once

#include "hlo/pass.h"

typedef struct {
    const application_function *function;
    const hlo_instruction *instruction; /* whose result is a flat tuple */
    VECTOR(const char *) attributes;    /* a name, its value, the next name, ... */
} plan_call;

/* A backend_config of the form {name = value, ...} gives those attributes, with strings unescaped
 * and numbers as strtod reads them. Any other is the one attribute "backend_config". */
const plan_call *describe_call(arena *memory, const hlo_instruction *instruction,
                               const pass_options *options);
