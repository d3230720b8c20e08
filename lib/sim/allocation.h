/* Device memory. Each allocation has a window of addresses to itself, and a shadow. */
#pragma once

#include "sim/program.h"
#include "sim/traffic.h"

/* A shadow plane has a word for each line of 64 bytes, and mostly a bit of it for each byte. A
 * plane costs memory only in the pages where it is used, so a streaming kernel adds an eighth. */
enum { LINE_BYTES = 64, PAGE_LINES = 64 };

typedef enum {
    /* These describe the launch in progress. */
    SHADOW_WRITTEN,
    SHADOW_WRITTEN_STRONGLY, /* last by an atomic or a volatile store */
    SHADOW_READ,             /* by a plain load */
    SHADOW_READ_BY_SEVERAL,  /* clusters */
    SHADOW_READ_STRONGLY,
    SHADOW_READ_ONLY, /* by ld.global.nc */
    SHADOW_WRITE_RELEASED,
    SHADOW_READ_RELEASED,
    SHADOW_WRITE_SEQUENCE, /* a number: the earliest release that covers writes to the line */
    SHADOW_READ_SEQUENCE,  /* the same for reads */
    SHADOW_SIGNAL,         /* a number: the latest release that a strong write here passes on */
    /* This one lasts. */
    SHADOW_DEFINED,
    SHADOW_PLANES,
} shadow_plane;

typedef enum { OWNER_APPLICATION, OWNER_MODULE } allocation_owner;

typedef struct allocation {
    uint64_t base, size;
    char *bytes;
    allocation_owner owner;
    int device;
    uint64_t undefined_bytes;
    uint64_t lines; /* in each plane */
    uint64_t *shadow;
    uint16_t *planes_used; /* in each page, by the launch in progress */
} allocation;

static inline uint64_t *shadow_word(const allocation *a, shadow_plane plane, uint64_t line)
{
    return &a->shadow[plane * a->lines + line];
}

/* On the current device. NULL when that or the host is out of memory. */
allocation *allocation_create(uint64_t size, allocation_owner owner);
allocation *allocation_create_zeroed(uint64_t size); /* which the application cannot free */
void allocation_destroy(allocation *a);              /* NULL is allowed */
void allocations_destroy_all(int device);
uint64_t allocated_bytes(int device);

/* The allocation in whose window an address lies, though perhaps out of its bounds; or NULL. */
allocation *allocation_at(uint64_t address);

typedef struct {
    allocation *home;
    uint64_t offset;
} device_place;

/* Refuses bytes that are not all in one allocation of the current device. */
CUresult locate(device_place *found, CUdeviceptr address, size_t size);

void allocation_define(allocation *a, uint64_t offset, uint64_t size);
/* Makes some bytes as they were when new. */
void allocation_poison(allocation *a, uint64_t offset, uint64_t size);
/* The first undefined byte from `offset` on, or `end`. */
uint64_t next_undefined(const allocation *a, uint64_t offset, uint64_t end);
/* Copies to the host, with poison for the bytes that were never written. */
void allocation_read(const allocation *a, uint64_t offset, uint64_t size, void *to);
/* Copies between ranges that do not overlap. What was undefined stays so. */
void allocation_copy(allocation *to, uint64_t to_offset, const allocation *from,
                     uint64_t from_offset, uint64_t size);
/* Clears what a launch left in a page's shadow, and returns the bytes that it moved there. They
 * are added to `used`, if that is not NULL. */
uint64_t allocation_settle_page(allocation *a, uint64_t page, traffic *used);

/* The bits of a line that a range of bytes covers. The two must meet. */
static inline uint64_t line_mask(uint64_t line, uint64_t offset, uint64_t size)
{
    const uint64_t start = line * LINE_BYTES, end = offset + size;
    const uint64_t from = offset > start ? ~0ull << (offset - start) : ~0ull;
    return end < start + LINE_BYTES ? from & ~(~0ull << (end - start)) : from;
}
