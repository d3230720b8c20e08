#include "sim/predict/probes.h"

#include "sim/forms.h"
#include "sim/predict/toolkit.h"
#include "sim/predict/trace.h"

#include <stdio.h>
#include <stdlib.h>

/* Blocks of fewer instructions get no witness, unless they end a trip of a loop. */
enum { LEAST_WITNESSED = 8 };

enum { LONGEST_SPIN = 32 }; /* instructions */

/* The first row that has a PTX opcode decides. The first of its machine opcodes is the stand-in. */
static const struct pairing {
    const char *ptx, *sass;
    probe_kind kind;
} pairings[] = {
    {"ld ldu", "LDG LDS LD", PROBE_ACCESS},
    {"st.async red.async", "STAS REDAS", PROBE_SIGNAL},
    {"st", "STG STS ST", PROBE_ACCESS},
    {"atom red", "ATOMG ATOMS ATOM RED REDG", PROBE_ACCESS},
    {"ldmatrix", "LDSM", PROBE_ACCESS},
    {"stmatrix", "STSM", PROBE_ACCESS},
    {"cp.async.ca cp.async.cg", "LDGSTS", PROBE_ACCESS},
    {"cp.async.mbarrier", "ARRIVES", PROBE_SIGNAL},
    {"bar.warp cp.async.bulk.commit_group cp.async.bulk.wait_group cp.async.bulk.prefetch"},
    {"cp.async.bulk cp.reduce", "UTMALDG UTMASTG UTMAREDG UBLKCP UBLKRED", PROBE_SIGNAL},
    {"barrier.cluster.arrive", "UCGABAR_ARV", PROBE_SIGNAL},
    {"barrier.cluster.wait", "UCGABAR_WAIT", PROBE_SIGNAL},
    {"bar barrier", "BAR", PROBE_SIGNAL},
    {"mbarrier.test_wait mbarrier.try_wait", "SYNCS.PHASECHK", PROBE_SIGNAL},
    {"mbarrier.arrive mbarrier.arrive_drop mbarrier.expect_tx mbarrier.complete_tx", "SYNCS.ARRIVE",
     PROBE_SIGNAL},
    {"wgmma.mma_async", "", PROBE_PRODUCT}, /* ptxas gives these the lines of their neighbours */
    {"wgmma.fence", "WARPGROUP.ARRIVE", PROBE_GROUP},
    {"wgmma.wait_group", "WARPGROUP.DEPBAR", PROBE_GROUP},
    {"tcgen05.mma tcgen05.cp", "UTCHMMA UTCIMMA UTCQMMA UTCOMMA UTCCP", PROBE_SIGNAL},
    {"tcgen05.commit", "UTCBAR", PROBE_SIGNAL},
    {"tcgen05.ld", "LDTM", PROBE_GROUP},
    {"tcgen05.st", "STTM", PROBE_GROUP},
    {"mma", "HMMA IMMA QMMA OMMA DMMA", PROBE_PRODUCT},
    {"shfl", "SHFL", PROBE_FLOAT},
    {"fma", "FFMA FFMA2 DFMA HFMA2", PROBE_FLOAT},
    {"ex2 lg2 sin cos tanh rsqrt", "MUFU", PROBE_FLOAT},
    {"add sub mul", "FADD FMUL FFMA FADD2 FMUL2 DADD DMUL DFMA HADD2 HMUL2", PROBE_FLOAT},
    {"min max", "FMNMX FMNMX3", PROBE_FLOAT},
    {"add sub", "IADD3 VIADD UIADD3", PROBE_INTEGER},
    {"mul mad", "IMAD", PROBE_INTEGER},
    {"and or xor lop3", "LOP3", PROBE_INTEGER},
    {"shf shr", "SHF", PROBE_INTEGER},
    {"selp", "SEL FSEL", PROBE_INTEGER},
    {"setp", "ISETP FSETP DSETP UISETP", PROBE_INTEGER},
};

typedef struct {
    module *module;
    const char *text;
    LIST(uint32_t) line_starts; /* in `text`, of each line that ptxas was given, from the first */
    disassembly tools;
    pool scratch;
} installer;

/* The text with a new line after each statement, so that a line of PTX means one instruction. */
static const char *split_statements(installer *self)
{
    char *split = pool_allocate(&self->scratch, 2 * strlen(self->text) + 1, 1), *to = split;
    bool in_comment = false, in_string = false;
    APPEND(&self->scratch, &self->line_starts, 0);
    for (const char *at = self->text; *at; at++) {
        in_comment = *at != '\n' && (in_comment || (!in_string && !strncmp(at, "//", 2)));
        in_string = *at != '\n' && in_string != (*at == '"' && !in_comment);
        *to++ = *at;
        if (*at == ';' && !in_comment && !in_string && at[1] != '\n')
            *to++ = '\n';
        if (to[-1] == '\n')
            APPEND(&self->scratch, &self->line_starts, at + 1 - self->text);
    }
    return split;
}

static uint32_t line_at(const installer *self, uint32_t position)
{
    int low = 0, high = self->line_starts.count;
    while (high - low > 1) {
        const int middle = (low + high) / 2;
        *(self->line_starts.items[middle] <= position ? &low : &high) = middle;
    }
    return low + 1;
}

static const struct pairing *pairing_of(const installer *self, const instruction *at)
{
    char opcode[64] = "";
    const char *text = self->text + at->position;
    memcpy(opcode, text, MIN(strcspn(text, " \t\r\n;"), sizeof opcode - 1));
    const bool is_float = ptx_types[at->types[0]].kind == KIND_FLOAT;
    for (const struct pairing *row = pairings; row < pairings + COUNT_OF(pairings); row++) {
        if (!sass_is_one_of(opcode, row->ptx) ||
            (row->kind == PROBE_FLOAT && at->compute && !is_float))
            continue;
        const bool is_private =
            at->space == SPACE_LOCAL || at->space == SPACE_PARAM || at->space == SPACE_CONST;
        return row->sass && !is_private ? row : NULL;
    }
    return NULL;
}

typedef LIST(int) number_list;
typedef LIST(probe) probe_list;

/* A function of a kernel, while its probes are chosen. */
typedef struct {
    installer *installer;
    machine_code *code;
    const number_list *by_line; /* the machine instructions of each line */
} prober;

/* A statement may go on over several lines. Moves often keep the line of their neighbours. */
static void find_anchors(const prober *p, probe *candidate)
{
    const installer *self = p->installer;
    const uint32_t position = candidate->at->position;
    const uint32_t last = line_at(self, position + strcspn(self->text + position, ";"));
    for (uint32_t line = line_at(self, position); line <= last; line++) {
        for (int i = 0; i < p->by_line[line].count; i++) {
            const int index = p->by_line[line].items[i];
            const char *opcode = p->code->sass.instructions.items[index].opcode;
            if (sass_is_one_of(opcode, candidate->opcodes) &&
                !sass_is_one_of(opcode, "IMAD.MOV IADD3.X UIADD3.X"))
                APPEND(&self->module->memory, &candidate->anchors, index);
        }
    }
}

static void install(const prober *p, probe chosen)
{
    pool *memory = &p->installer->module->memory;
    sass_code *sass = &p->code->sass;
    instruction *at = (instruction *)chosen.at;
    at->probe = p->code->probes.count;
    for (int i = 0; i < chosen.anchors.count; i++) {
        sass_instruction *anchor = &sass->instructions.items[chosen.anchors.items[i]];
        anchor->probe = at->probe;
        chosen.bypasses_l1 = strstr(anchor->opcode, ".BYPASS");
        chosen.counts_lanes = strstr(anchor->opcode, ".POPC");
        chosen.wraps = strstr(anchor->opcode, ".INC") || strstr(anchor->opcode, ".DEC");
        chosen.returns = !strncmp(anchor->opcode, "ATOM", 4);
    }
    if (chosen.kind == PROBE_SIGNAL) {
        const char *opcode = pool_string(memory, chosen.opcodes, strcspn(chosen.opcodes, " "));
        chosen.stand_in = sass->instructions.count;
        APPEND(memory, &sass->instructions,
               (sass_instruction){opcode, .probe = at->probe, .unit = sass_unit_of(opcode),
                                  .stall = 1, .writes = NO_SCOREBOARD, .reads = NO_SCOREBOARD});
    }
    chosen.compute = at->compute;
    chosen.execute = at->execute;
    at->compute = NULL;
    at->execute = execute_traced;
    APPEND(memory, &p->code->probes, chosen);
}

/* ptxas peels the first try of a wait, so a signal may have more anchors than its block copies. */
static bool can_witness(const probe *candidate, probe_kind poorest)
{
    return candidate->anchors.count && candidate->kind <= poorest &&
           candidate->kind != PROBE_SIGNAL && !candidate->at->guard.planes;
}

/* How many copies ptxas made of a block: the commonest number of anchors. If there is only integer
 * work, the greatest, since the copies share one step of the loop's counter. */
static int count_copies(const probe_list *candidates, probe_kind poorest)
{
    int copies = 0, most_votes = 0;
    const probe *first = candidates->items, *end = first + candidates->count;
    for (const probe *one = first; one < end; one++) {
        if (!can_witness(one, poorest) || one->anchors.count == copies)
            continue;
        int votes = 0;
        for (const probe *other = first; other < end && poorest != PROBE_INTEGER; other++)
            votes += can_witness(other, poorest) && other->anchors.count == one->anchors.count;
        if (votes > most_votes || (votes == most_votes && one->anchors.count > copies)) {
            most_votes = votes;
            copies = one->anchors.count;
        }
    }
    return copies;
}

/* The witness is taken from the middle, where ptxas is least likely to have moved it out. */
static void probe_block(const prober *p, const probe_list *candidates, bool needs_witness)
{
    const probe_kind poorest = count_copies(candidates, PROBE_FLOAT) ? PROBE_FLOAT : PROBE_INTEGER;
    const int copies = count_copies(candidates, poorest);
    probe_list witnesses = {0};
    for (probe *each = candidates->items; each < candidates->items + candidates->count; each++) {
        const bool is_typical = can_witness(each, poorest) && each->anchors.count == copies;
        each->leads = each->kind == PROBE_SIGNAL ||
                      (each->at->flags & FLAG_STRONG && each->anchors.count) ||
                      (each->kind == PROBE_ACCESS
                           ? each->anchors.count >= (poorest == PROBE_FLOAT ? copies : 1)
                           : is_typical);
        if (each->kind <= PROBE_GROUP) {
            install(p, *each);
            needs_witness &= !is_typical && (each->kind != PROBE_SIGNAL || each->at->guard.planes);
        } else if (is_typical) {
            APPEND(&p->installer->scratch, &witnesses, *each);
        }
    }
    if (needs_witness && witnesses.count)
        install(p, witnesses.items[witnesses.count / 2]);
}

static const operand *address_of(const instruction *at)
{
    return at->operands + (at->operands[0].written ? at->vector : 0);
}

static bool is_updated(const installer *self, const function *f, const operand *address)
{
    for (const instruction *at = f->code; at < f->code + f->length; at++)
        if ((!strncmp(self->text + at->position, "atom.", 5) ||
             !strncmp(self->text + at->position, "red.", 4)) &&
            address_of(at)->offset == address->offset &&
            address_of(at)->displacement == address->displacement)
            return true;
    return false;
}

/* A grid barrier polls the address that it has updated, and this is any other short loop that
 * polls.
 */
static bool polls_others(const installer *self, const function *f, const instruction *branch)
{
    if (!(branch->flags & FLAG_LOOPS) || !branch->target_count ||
        branch - branch->targets[0] > LONGEST_SPIN)
        return false;
    for (const instruction *at = branch->targets[0]; at < branch; at++)
        if (at->flags & FLAG_STRONG && at->space != SPACE_SHARED &&
            !strncmp(self->text + at->position, "ld.", 3) && !is_updated(self, f, address_of(at)))
            return true;
    return false;
}

static void probe_function(const prober *p, const function *f)
{
    installer *self = p->installer;
    bool *starts_block = pool_allocate(&self->scratch, f->length + 1, sizeof *starts_block);
    for (const instruction *at = f->code; at < f->code + f->length; at++) {
        starts_block[at + 1 - f->code] |= at->target_count || at->execute == execute_return;
        for (int i = 0; i < at->target_count; i++)
            starts_block[at->targets[i] - f->code] = true;
    }
    probe_list candidates = {0};
    for (const instruction *at = f->code, *first = at; at < f->code + f->length; at++) {
        const struct pairing *row = pairing_of(self, at);
        p->code->polls_others |= polls_others(self, f, at);
        if (row) {
            APPEND(&self->scratch, &candidates,
                   (probe){at, .opcodes = row->sass, .kind = row->kind});
            find_anchors(p, &candidates.items[candidates.count - 1]);
            p->code->counts_blocks |= !strncmp(self->text + at->position, "atom", 4) &&
                                      at->space != SPACE_SHARED &&
                                      ptx_types[at->types[0]].kind != KIND_FLOAT;
        }
        if (starts_block[at + 1 - f->code]) {
            probe_block(p, &candidates,
                        at + 1 - first >= LEAST_WITNESSED || at->flags & FLAG_LOOPS);
            candidates.count = 0;
            first = at + 1;
        }
    }
}

/* The number that comes after some words, in what ptxas reports of a kernel. */
static uint32_t reported(installer *self, const kernel *k, const char *words)
{
    char *heading = pool_allocate(&self->scratch, strlen(k->name) + sizeof "entry function ''", 1);
    sprintf(heading, "entry function '%s'", k->name);
    const char *section = strstr(self->tools.report, heading);
    const char *found = section ? strstr(section, words) : NULL;
    return found ? strtoul(found + strlen(words), NULL, 10) : 0;
}

static CUresult probe_kernel(installer *self, kernel *k, number_list *by_line)
{
    pool *memory = &self->module->memory;
    machine_code *code = k->machine_code = pool_allocate(memory, 1, sizeof *code);
    k->registers = reported(self, k, "Used ");
    code->spilled_bytes = reported(self, k, "bytes stack frame, ");
    if (!k->registers || !sass_read(&code->sass, memory, self->tools.listing, k->name))
        return refuse(CUDA_ERROR_INVALID_PTX,
                      "ptxas and nvdisasm describe kernel %s in a form that is not known", k->name);
    for (int line = 0; line <= self->line_starts.count; line++)
        by_line[line].count = 0;
    for (int i = 0; i < code->sass.instructions.count; i++) {
        const uint32_t line = code->sass.instructions.items[i].line;
        if (line <= (uint32_t)self->line_starts.count)
            APPEND(&self->scratch, &by_line[line], i);
    }
    APPEND(memory, &code->probes, (probe){0});
    for (int i = 0; i < self->module->function_count; i++)
        if (k->functions[i])
            probe_function(&(prober){self, code, by_line}, k->functions[i]);
    return CUDA_SUCCESS;
}

static CUresult probe_module(installer *self)
{
    jmp_buf escape;
    module *m = self->module;
    self->scratch.escape = m->memory.escape = &escape;
    if (setjmp(escape))
        return out_of_host_memory();
    char architecture[16];
    snprintf(architecture, sizeof architecture, "sm_%d%s", settings.device->architecture,
             m->is_target_specific ? "a" : "");
    TRY(disassemble(&self->tools, split_statements(self), architecture));
    number_list *by_line =
        pool_allocate(&self->scratch, self->line_starts.count + 1, sizeof *by_line);
    for (int i = 0; i < m->kernels.count; i++)
        TRY(probe_kernel(self, m->kernels.items[i], by_line));
    return CUDA_SUCCESS;
}

CUresult probes_install(module *m, const char *text)
{
    installer self = {m, text};
    const CUresult result = m->kernels.count ? probe_module(&self) : CUDA_SUCCESS;
    m->memory.escape = NULL;
    pool_release(&self.scratch);
    free(self.tools.report);
    free(self.tools.listing);
    return result;
}
