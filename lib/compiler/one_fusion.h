/* One kernel of a program as a program of its own, so that it can be run and timed by itself. */
#pragma once

#include "compiler/compile.h"

/* Is that possible, with made-up operands? */
bool can_stand_alone(const plan_kernel *kernel);

/* The result takes the fusion's operands and gives its outputs, in place where the kernel does. Its
 * module lives as long as `memory`, and needs the kernel's. `options` gives the device and chooses
 * the configuration. The second function then makes the PTX. */
bool plan_alone(arena *memory, const plan_kernel *kernel, const pass_options *options,
                host_program *program, diagnostic *error);
bool emit_alone(host_program *program, const math_library *math, diagnostic *error);
