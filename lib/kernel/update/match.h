/* What the layers of the update kind ask of a scatter. */
#pragma once

#include "index/map.h"

/* Could two updates land on one element? */
bool scatter_may_collide(const hlo_instruction *scatter);
