/* What the readers of a checkpoint's files share. All that they make lasts until it is closed. */
#pragma once

#include "runtime/checkpoint/checkpoint.h"

#define BAD_WEIGHTS(...) hlo2ptx_fail(HLO2PTX_BAD_WEIGHTS, __VA_ARGS__)

/* The limit that safetensors sets to a header, and that we set to an index too. */
enum { MOST_TABLE_BYTES = 100000000 };

/* Zeroed memory, or NULL after `hlo2ptx_fail_for_memory`. */
INTERNAL void *hlo2ptx_checkpoint_allocate(checkpoint *self, size_t bytes);

/* The path must last as long as the checkpoint. */
INTERNAL hlo2ptx_status hlo2ptx_file_open(checkpoint *self, const char *path,
                                          const checkpoint_file **opened);
INTERNAL hlo2ptx_status hlo2ptx_file_read(const checkpoint_file *file, int64_t offset,
                                          int64_t bytes, void *into);

/* The same into new memory, with a NUL after. */
INTERNAL hlo2ptx_status hlo2ptx_file_read_text(checkpoint *self, const checkpoint_file *file,
                                               int64_t offset, int64_t bytes, char **text);

/* These put tensors at the front of a list: a .safetensors file's, or all that a path leads to. */
INTERNAL hlo2ptx_status hlo2ptx_list_file(checkpoint *self, const checkpoint_file *file,
                                          checkpoint_tensor **list);
INTERNAL hlo2ptx_status hlo2ptx_list_path(checkpoint *self, const char *path,
                                          checkpoint_tensor **list);
