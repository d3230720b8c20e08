/* Reads nvdisasm's listing. An instruction takes two lines, each with half of its 128 bits in a
 * comment, and a comment above names its line of PTX. */
#include "sim/predict/sass.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The first row that has an opcode decides. Others go by their first letter, U for uniform. */
static const struct {
    sass_unit unit;
    const char *opcodes;
} units[] = {
    {UNIT_F32, "FADD FMUL FFMA FADD32I FMUL32I FFMA32I FSWZADD HADD2 HMUL2 HFMA2"},
    {UNIT_MULTIPLY, "IMAD IMUL IDP VIADD"},
    {UNIT_F64, "DADD DMUL DFMA DSETP"},
    {UNIT_SPECIAL, "MUFU F2F F2I I2F FRND POPC FLO BREV FCHK"},
    {UNIT_MMA, "HMMA IMMA QMMA OMMA BMMA"},
    {UNIT_F64_MMA, "DMMA"},
    {UNIT_WGMMA, "HGMMA IGMMA QGMMA BGMMA"},
    {UNIT_F32_PAIR, "FADD2 FMUL2 FFMA2"},
    {UNIT_TENSOR_CORE, "UTCHMMA UTCIMMA UTCQMMA UTCOMMA UTCCP"},
    {UNIT_TENSOR_COMMIT, "UTCBAR"},
    {UNIT_TENSOR_MEMORY, "LDTM STTM"},
    {UNIT_SHUFFLE, "SHFL MOVM MATCH REDUX"},
    {UNIT_LOCAL, "LDL STL"},
    {UNIT_ACCESS, "LD ST LDG STG LDS STS LDSM STSM ATOM ATOMG ATOMS RED REDG STAS REDAS"},
    {UNIT_COPY, "LDGSTS"},
    {UNIT_BULK_COPY, "UTMALDG UTMASTG UTMAREDG UBLKCP UBLKRED"},
    {UNIT_CONSTANT, "LDC LDCU S2R S2UR"},
    {UNIT_COMMIT, "LDGDEPBAR UTMACMDFLUSH"},
    {UNIT_WAIT, "DEPBAR WARPGROUP.DEPBAR"},
    {UNIT_BARRIER, "BAR"},
    {UNIT_MBARRIER, "SYNCS"},
    {UNIT_COPY_MBARRIER, "ARRIVES"},
    {UNIT_CLUSTER_BARRIER, "UCGABAR_ARV UCGABAR_WAIT"},
    {UNIT_BLOCK_FENCE, "MEMBAR.ALL.CTA MEMBAR.SC.CTA FENCE"},
    {UNIT_DEVICE_FENCE, "MEMBAR"},
    {UNIT_DEPENDENCY, "ACQBULK"},
    {UNIT_CONTROL, "BRA BRX JMP CALL RET EXIT BSSY BSYNC BREAK BPT WARPSYNC WARPGROUP YIELD NOP "
                   "ERRBAR CGAERRBAR CCTL NANOSLEEP PREEXIT ENDCOLLECTIVE"},
};

bool sass_is_one_of(const char *opcode, const char *names)
{
    for (size_t length; *names; names += length + (names[length] == ' ')) {
        length = strcspn(names, " ");
        if (*opcode == *names && !strncmp(opcode, names, length) &&
            (!opcode[length] || opcode[length] == '.'))
            return true;
    }
    return false;
}

sass_unit sass_unit_of(const char *opcode)
{
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (sass_is_one_of(opcode, units[i].opcodes))
            return units[i].unit;
    return *opcode == 'U' ? UNIT_UNIFORM : UNIT_INTEGER;
}

/* HMMA.16816.F32, IMMA.16832.S8.S8, DMMA.884, DMMA.16x8x16 or HGMMA.64x256x16.F32. */
static int matrix_size(const char *opcode, sass_unit unit)
{
    const char *shape = strpbrk(opcode, "123456789");
    int m = 16, n = 8, k = 16;
    if (shape && sscanf(shape, "%dx%dx%d", &m, &n, &k) != 3)
        sscanf(shape, *shape == '1' ? "%2d%1d%d" : "%1d%1d%d", &m, &n, &k);
    if (unit == UNIT_WGMMA)
        return MMA_UNIT * n / 8;
    const int bits = unit == UNIT_F64_MMA                               ? 64
                     : strstr(opcode, ".TF32")                          ? 32
                     : *opcode == 'H'                                   ? 16
                     : *opcode == 'O'                                   ? 4
                     : *opcode == 'B'                                   ? 1
                     : strstr(opcode, "4.S4") || strstr(opcode, "4.U4") ? 4
                                                                        : 8;
    return MMA_UNIT * m * n * k * bits / (16 * 8 * 256);
}

/* LDTM.x32 or STTM.16dp256bit.x4. */
static int tensor_memory_words(const char *opcode)
{
    const char *repeats = strstr(opcode, ".x");
    const int each = strstr(opcode, "256bit") ? 4 : strstr(opcode, "128bit") ? 2 : 1;
    return each * (repeats ? (int)strtol(repeats + 2, NULL, 10) : 1);
}

static void read_operands(sass_instruction *self, const char *operands)
{
    const char *second = strchr(operands, ','), *board = strstr(operands, "SB");
    switch (self->unit) {
    case UNIT_WGMMA:
        self->has_shared_left = second && !strncmp(second, ", gdesc", 7);
        self->writes = strstr(operands, "gsb") ? WGMMA_SCOREBOARD : NO_SCOREBOARD;
        /* fall through */
    case UNIT_MMA:
    case UNIT_F64_MMA: self->size = matrix_size(self->opcode, self->unit); break;
    case UNIT_LOCAL:
        self->size = strstr(self->opcode, ".128") ? 4 : strstr(self->opcode, ".64") ? 2 : 1;
        break;
    case UNIT_TENSOR_MEMORY: self->size = tensor_memory_words(self->opcode); break;
    case UNIT_WAIT:
        self->counted = board ? (board[2] - '0') % SCOREBOARDS : WGMMA_SCOREBOARD;
        self->size = second ? strtol(second + 1, NULL, 16) : 0;
        break;
    default: break;
    }
}

/* The schedule lies in bits 105 to 121. */
static void read_schedule(sass_instruction *self, uint64_t upper_half)
{
    const uint32_t bits = upper_half >> (105 - 64);
    const int writes = bits >> 5 & 7, reads = bits >> 8 & 7;
    self->stall = MAX(bits & 15, 1);
    self->writes = writes < WGMMA_SCOREBOARD ? writes : NO_SCOREBOARD;
    self->reads = reads < WGMMA_SCOREBOARD ? reads : NO_SCOREBOARD;
    self->waits = bits >> 11 & 63;
}

typedef struct {
    int from;
    const char *label;
    bool is_helper;
} jump;

typedef struct {
    sass_code *code;
    pool *memory;
    name_table labels; /* to one more than a block */
    LIST(jump) jumps;
    uint32_t line;
    bool is_in_block, falls_through;
} listing_reader;

static sass_block *begin_block(listing_reader *r)
{
    sass_code *code = r->code;
    if (!r->is_in_block) {
        if (r->falls_through)
            APPEND(r->memory, &code->blocks.items[code->blocks.count - 1].edges,
                   (sass_edge){code->blocks.count});
        APPEND(r->memory, &code->blocks,
               (sass_block){code->instructions.count, code->instructions.count});
    }
    r->is_in_block = r->falls_through = true;
    return &code->blocks.items[code->blocks.count - 1];
}

/* Targets are written `(.L_x_3), or for an indexed branch listed in an annotation. */
static void read_jumps(listing_reader *r, const char *opcode, const char *operands)
{
    const bool is_call = sass_is_one_of(opcode, "CALL");
    const char *start = is_call ? "`(" : ".L_";
    for (const char *at = operands; (at = strstr(at, start));) {
        at += is_call ? strlen(start) : 0;
        const size_t length = strcspn(at, "),\" ");
        APPEND(r->memory, &r->jumps,
               (jump){r->code->blocks.count - 1, pool_string(r->memory, at, length),
                      is_call && !strncmp(at, "$__internal", 11)});
        at += length;
    }
}

static void read_instruction(listing_reader *r, char *text, uint64_t upper_half)
{
    sass_block *home = begin_block(r);
    sass_instruction self = {.line = r->line, .block = r->code->blocks.count - 1};
    text += strspn(text, " \t");
    if ((self.is_guarded = *text == '@'))
        text += strcspn(text, " ") + 1;
    const size_t length = strcspn(text, " ;");
    const char *operands = text + length;
    self.opcode = pool_string(r->memory, text, length);
    self.unit = sass_unit_of(self.opcode);
    read_schedule(&self, upper_half);
    read_operands(&self, operands);
    APPEND(r->memory, &r->code->instructions, self);
    home->end++;
    if (self.unit != UNIT_CONTROL || !sass_is_one_of(self.opcode, "BRA BRX CALL RET EXIT"))
        return;
    home->exits = sass_is_one_of(self.opcode, "EXIT");
    home->returns = sass_is_one_of(self.opcode, "RET");
    r->is_in_block = false;
    /* A branch may also have a condition among its operands. */
    r->falls_through = self.is_guarded || sass_is_one_of(self.opcode, "CALL") ||
                       (sass_is_one_of(self.opcode, "BRA") && strchr(operands, ','));
    if (!home->returns)
        read_jumps(r, self.opcode, operands);
}

static void read_label(listing_reader *r, const char *name, size_t length)
{
    const sass_code *code = r->code;
    if (r->is_in_block &&
        code->blocks.items[code->blocks.count - 1].first < code->instructions.count)
        r->is_in_block = false;
    begin_block(r);
    names_bind(&r->labels, r->memory, name, length, (void *)(intptr_t)code->blocks.count);
}

static void read_lines(listing_reader *r, const char *at)
{
    for (const char *end; (end = strchr(at, '\n')) && strncmp(at, "//--", 4); at = end + 1) {
        char text[1024] = "", *found;
        memcpy(text, at, MIN((size_t)(end - at), sizeof text - 1));
        if (end > at && end[-1] == ':' && !isspace((unsigned char)*at)) {
            read_label(r, at, end - 1 - at);
        } else if (strstr(text, "//##") && (found = strstr(text, "line "))) {
            r->line = strtoul(found + 5, NULL, 10);
        } else if (strstr(text, "/* 0x") && strchr(text, ';')) {
            const char *upper_half = strstr(end, "/* 0x");
            *strchr(text, ';') = 0;
            if (upper_half && (found = strstr(text, "*/")))
                read_instruction(r, found + 2, strtoull(upper_half + 3, NULL, 16));
        }
    }
}

/* A search in depth, in which an edge to an open block closes a loop. */
static void find_loops(sass_code *code, pool *memory)
{
    struct visit {
        int next_edge;
        enum { UNSEEN, OPEN, CLOSED } state;
    } *visits = pool_allocate(memory, code->blocks.count, sizeof *visits);
    int *stack = pool_allocate(memory, code->blocks.count, sizeof *stack), height = 1;
    visits->state = OPEN;
    while (height) {
        sass_block *from = &code->blocks.items[stack[height - 1]];
        struct visit *top = &visits[stack[height - 1]];
        if (top->next_edge == from->edges.count) {
            top->state = CLOSED;
            height--;
            continue;
        }
        sass_edge *edge = &from->edges.items[top->next_edge++];
        edge->goes_back = visits[edge->to].state == OPEN;
        if (visits[edge->to].state == UNSEEN) {
            visits[edge->to].state = OPEN;
            stack[height++] = edge->to;
        }
    }
}

bool sass_read(sass_code *code, pool *memory, const char *listing, const char *kernel)
{
    char *heading = pool_allocate(memory, strlen(kernel) + sizeof "\n.text.:\n", 1);
    sprintf(heading, "\n.text.%s:\n", kernel);
    const char *section = strstr(listing, heading);
    listing_reader r = {code, memory};
    if (section)
        read_lines(&r, section + 1);
    for (const jump *j = r.jumps.items; j < r.jumps.items + r.jumps.count; j++) {
        const int to = (intptr_t)names_find(&r.labels, j->label, strlen(j->label)) - 1;
        sass_block *from = &code->blocks.items[j->from];
        if (to >= 0 && j->is_helper)
            from->helper = to;
        else if (to >= 0)
            APPEND(memory, &from->edges, (sass_edge){to});
    }
    if (code->instructions.count)
        find_loops(code, memory);
    return code->instructions.count;
}
