/* Choosing a kernel's configuration: list them, price each, and keep the best. */
#pragma once

#include "kernel/analysis.h"

/* Each of these sets the problem's `config`, `work` and `seconds`. */
void configure(fusion_analysis *problem, const kernel_config *config);
void guess_config(fusion_analysis *problem);
void choose_config(fusion_analysis *problem, const config_preference *preference /* or NULL */);

/* The position of the cheapest of some configurations, and its cost. */
int cheapest_config(const fusion_analysis *problem, const config_list *list, double *seconds);
