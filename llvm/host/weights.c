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

file_parts object_file_parts(arena *memory, const host_program *program, byte_span object)
{
    file_parts parts = {0};
    if (!embeds_weights(program)) {
        PUSH(memory, &parts, object);
        return parts;
    }
    const int64_t start = round_up((int64_t)object.size, WIDEST_ACCESS_BYTES);
    char *patched = memcpy(NEW_ARRAY(memory, char, start), object.bytes, object.size);
    const host_weight *last = LAST(&program->weights);
    move_section(patched, start, last->source + (int64_t)last->data.size);
    PUSH(memory, &parts, (byte_span){patched, (size_t)start});
    FOR_EACH (weight, &program->weights)
        PUSH(memory, &parts, (*weight)->data);
    return parts;
}
