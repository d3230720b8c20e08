#include "tests/fusion/fused.h"

#include "compiler/pipeline.h"

const kernel_scope *test_scope(void)
{
    const kernel_scope scope = scope_of(target_find("sm_90a"), SCOPE_LAUNCH);
    return COPY_ARRAY(test_memory(), &scope, 1);
}

hlo_module *fused_by(const char *passes, fusion_order order, const char *source)
{
    hlo_module *module = test_parse(source);
    const pipeline_options options = {{.target = test_scope()->target, .fusion = order},
                                      .verify_each = true};
    diagnostic error = {0};
    ck_assert_msg(run_passes(module, passes, &options, &error), "%s", error.message);
    return module;
}

hlo_instruction *fusion_with(const hlo_module *module, hlo_opcode opcode)
{
    hlo_instruction *found = NULL;
    HLO_FOR_EACH_INSTRUCTION (fusion, module->entry) {
        if (fusion->opcode != HLO_FUSION)
            continue;
        HLO_FOR_EACH_INSTRUCTION (inner, fusion->called.items[0]) {
            ck_assert(inner->opcode != opcode || !found || found == fusion);
            found = inner->opcode == opcode ? fusion : found;
        }
    }
    ck_assert_ptr_nonnull(found);
    return found;
}
