/* The header that goes with a host object: plain C99 that is also C++. */
#pragma once

#include "program/program.h"

void print_header(const host_program *program, text *out);
