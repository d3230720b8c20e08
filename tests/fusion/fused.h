/* Modules part of the way through fusion. */
#pragma once

#include "fusion/fusion.h"
#include "tests/support/hlo.h"

#define SUM "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT s = f32[] add(a, b) }\n"

const kernel_scope *test_scope(void);

/* A module of core HLO after some passes, with the verifier after each. */
hlo_module *fused_by(const char *passes, fusion_order order, const char *source);

/* The one fusion that has an instruction of an opcode. */
hlo_instruction *fusion_with(const hlo_module *module, hlo_opcode opcode);
