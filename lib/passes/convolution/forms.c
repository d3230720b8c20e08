#include "passes/convolution/parts.h"

hlo_instruction *recast_convolution(hlo_builder *builder, const hlo_instruction *convolution,
                                    int form)
{
    static convolution_form *const forms[] = {
#define X(id, function) [FORM_##id] = (function),
        CONVOLUTION_FORMS(X)
#undef X
    };
    if (hlo_rank(convolution) - 2 > MOST_SPATIAL_DIMENSIONS)
        return NULL;
    return forms[form](builder, convolution);
}
