/* Rows whose results are mixed in pairs, as a rotary embedding mixes those of a product:
 *
 *     out[i] = y[i] * cos - y[i + d] * sin        out[i + d] = y[i + d] * cos + y[i] * sin
 *
 * A thread that has both rows of each pair needs nothing from any other. */
#pragma once

#include "kernel/trace.h"

/* The distance d, if each of the outputs has one element for each of the reduce's, and reads the
 * reduce only there and at that element's partner. Otherwise 0. */
int64_t find_partner_distance(const trace *tracing, const hlo_instruction *reduce);
