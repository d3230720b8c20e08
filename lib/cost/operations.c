#include "cost/cost.h"

int estimate_operations(const hlo_instruction *instruction)
{
    switch (instruction->opcode) {
    case HLO_CONSTANT:
    case HLO_PARAMETER:
    case HLO_TUPLE:
    case HLO_GET_TUPLE_ELEMENT: return 0;
    case HLO_PAD:
    case HLO_CONCATENATE:
    case HLO_DYNAMIC_UPDATE_SLICE: return 3;
    default: break;
    }
    if (hlo_opcode_is(instruction->opcode, HLO_MOVES))
        return 0;
    if (instruction->called.count) {
        int operations = 0;
        HLO_FOR_EACH_INSTRUCTION (each, instruction->called.items[0])
            operations += estimate_operations(each);
        return operations;
    }
    if (instruction->opcode == HLO_TANH && hlo_type_of(instruction) == HLO_BF16)
        return 4; /* one instruction, of a slow pipe */
    const int operations = hlo_opcode_is(instruction->opcode, HLO_COSTLY) ? 12 : 1;
    return hlo_type_bits(hlo_type_of(instruction)) == 64 ? 3 * operations : operations;
}
