/* StableHLO text, pretty or generic, to HLO. */
#pragma once

#include "hlo/module.h"
#include "parse/options.h"
#include "parse/stored/stored.h"

/* Fills an empty module, whose shapes are all static. */
bool parse_stablehlo(hlo_module *module, const source_file *file, const stored_facts *stored,
                     const parse_options *options, diagnostic *error);
