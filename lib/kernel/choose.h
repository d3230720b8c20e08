/* Choosing a kernel's configuration: list them, price each, and keep the best. */
#pragma once

#include "kernel/problem.h"

config_list list_configs(arena *memory, const kernel_problem *problem, bool wants_all);

/* Each of these sets the problem's `config`, `work` and `seconds`. */
void configure(kernel_problem *problem, const kernel_config *config);
void guess_config(kernel_problem *problem);
void choose_config(kernel_problem *problem, const config_preference *preference /* or NULL */);

/* The position of the cheapest of some configurations, and its cost. */
int cheapest_config(const kernel_problem *problem, const config_list *list, double *seconds);
