#include "llvm/host/weights.h"

#include "base/integer.h"

#include <elf.h>
#include <string.h>

/* Both hosts have 64-bit, little-endian ELF. */
static void move_section(char *object, int64_t offset, int64_t size)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)object;
    Elf64_Shdr *sections = (Elf64_Shdr *)(object + header->e_shoff);
    const char *names = object + sections[header->e_shstrndx].sh_offset;
    for (Elf64_Shdr *section = sections; section < sections + header->e_shnum; section++)
        if (strcmp(names + section->sh_name, WEIGHTS_SECTION) == 0) {
            section->sh_offset = (Elf64_Off)offset;
            section->sh_size = (Elf64_Xword)size;
        }
}

static byte_span zeros(arena *memory, int64_t count)
{
    return (byte_span){NEW_ARRAY(memory, char, count), (size_t)count};
}

file_parts object_file_parts(arena *memory, const host_program *program, byte_span object)
{
    file_parts parts = {0};
    if (!embeds_weights(program) || program->weight_bytes == 0) {
        PUSH(memory, &parts, object);
        return parts;
    }
    char *patched = arena_copy(memory, object.bytes, object.size, 1);
    const int64_t start = round_up((int64_t)object.size, WIDEST_ACCESS_BYTES);
    const host_weight *last = LAST(&program->weights);
    move_section(patched, start, last->source + (int64_t)last->data.size);
    PUSH(memory, &parts, (byte_span){patched, object.size});
    int64_t end = (int64_t)object.size;
    FOR_EACH (weight, &program->weights) {
        PUSH(memory, &parts, zeros(memory, start + (*weight)->source - end));
        PUSH(memory, &parts, (*weight)->data);
        end = start + (*weight)->source + (int64_t)(*weight)->data.size;
    }
    return parts;
}
