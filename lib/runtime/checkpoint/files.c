#include "runtime/checkpoint/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct checkpoint_block {
    struct checkpoint_block *next;
    int64_t contents[];
} checkpoint_block;

void *hlo2ptx_checkpoint_allocate(checkpoint *self, size_t bytes)
{
    checkpoint_block *block = calloc(1, sizeof *block + bytes);
    if (!block) {
        hlo2ptx_fail_for_memory();
        return NULL;
    }
    block->next = self->memory;
    self->memory = block;
    return block->contents;
}

void hlo2ptx_checkpoint_close(checkpoint *self)
{
    for (const checkpoint_file *file = self->files; file; file = file->next)
        close(file->descriptor);
    while (self->memory) {
        checkpoint_block *block = self->memory;
        self->memory = block->next;
        free(block);
    }
    *self = (checkpoint){0};
}

static hlo2ptx_status cannot_read(const char *path)
{
    return BAD_WEIGHTS("cannot read %s: %s", path, strerror(errno));
}

/* Opening a pipe would wait for its writer, but for O_NONBLOCK. */
hlo2ptx_status hlo2ptx_file_open(checkpoint *self, const char *path, const checkpoint_file **opened)
{
    checkpoint_file *file = hlo2ptx_checkpoint_allocate(self, sizeof *file);
    if (!file)
        return HLO2PTX_OUT_OF_MEMORY;
    *file = (checkpoint_file){.path = path,
                              .descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK),
                              .next = self->files};
    if (file->descriptor < 0)
        return cannot_read(path);
    *opened = self->files = file;
    struct stat about;
    if (fstat(file->descriptor, &about) != 0)
        return cannot_read(path);
    if (!S_ISREG(about.st_mode))
        return BAD_WEIGHTS("cannot read %s: it is no regular file", path);
    file->size = about.st_size;
    file->modified = about.st_mtim;
    return HLO2PTX_OK;
}

static hlo2ptx_status has_changed(const checkpoint_file *file)
{
    return BAD_WEIGHTS("%s changed while it was being read", file->path);
}

/* The bytes were within the file when it was opened. */
hlo2ptx_status hlo2ptx_file_read(const checkpoint_file *file, int64_t offset, int64_t bytes,
                                 void *into)
{
    if (file->bytes) {
        memcpy(into, file->bytes + offset, (size_t)bytes);
        return HLO2PTX_OK;
    }
    for (int64_t done = 0; done < bytes;) {
        const ssize_t got =
            pread(file->descriptor, (char *)into + done, (size_t)(bytes - done), offset + done);
        if (got == 0)
            return has_changed(file);
        if (got > 0)
            done += got;
        else if (errno != EINTR)
            return cannot_read(file->path);
    }
    return HLO2PTX_OK;
}

hlo2ptx_status hlo2ptx_file_read_text(checkpoint *self, const checkpoint_file *file, int64_t offset,
                                      int64_t bytes, char **text)
{
    *text = hlo2ptx_checkpoint_allocate(self, (size_t)bytes + 1);
    return *text ? hlo2ptx_file_read(file, offset, bytes, *text) : HLO2PTX_OUT_OF_MEMORY;
}

/* A file that is replaced by renaming stays as it was for us, who have it open. */
hlo2ptx_status hlo2ptx_file_check_unchanged(const checkpoint_file *file)
{
    struct stat about;
    if (file->bytes)
        return HLO2PTX_OK;
    if (fstat(file->descriptor, &about) != 0)
        return cannot_read(file->path);
    const bool is_same = about.st_size == file->size &&
                         about.st_mtim.tv_sec == file->modified.tv_sec &&
                         about.st_mtim.tv_nsec == file->modified.tv_nsec;
    return is_same ? HLO2PTX_OK : has_changed(file);
}
