/* What the asynchronous copies move. Device memory starts as the words 1, 2, 3, ... */
#include "tests/sim/device.h"

#include <stdlib.h>

enum { WORDS = 1024, UINT32 = 2, FLOAT32 = 7 };

#define BARRIER ".shared .b64 done; @%first mbarrier.init.shared.b64 [done], 1;"
#define SYNC_CLUSTER "barrier.cluster.arrive; barrier.cluster.wait;"
#define EXPECT(bytes) "@%first mbarrier.arrive.expect_tx.shared.b64 _, [done], " #bytes ";"
#define AWAIT "{ AGAIN: mbarrier.try_wait.parity.shared.b64 %p0, [done], 0; @!%p0 bra AGAIN; }"
#define SIGNALLING ".mbarrier::complete_tx::bytes"
#define STORED "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
/* Each block writes its first 256 shared words to `out`, one after the other. */
#define SHOW \
    "ld.shared.u32 %r0, [%st]; mad.wide.u32 %d0, %b, 1024, %outt; st.global.u32 [%d0], %r0;"

static launch_options counted_words(void)
{
    uint32_t words[WORDS];
    for (int i = 0; i < WORDS; i++)
        words[i] = i + 1;
    return (launch_options){
        .threads = 256, .out = upload_zeros(sizeof words), .in = upload(words, sizeof words)};
}

/* Shows `in` as 20 rows of 38 words, 40 apart. */
static void map_rows(launch_options *options, int type, uint32_t width, uint32_t height,
                     uint32_t step, int swizzle, int fill)
{
    OK(cuTensorMapEncodeTiled(&options->map, type, 2, (void *)(uintptr_t)options->in,
                              (uint64_t[]){38, 20}, (uint64_t[]){160}, (uint32_t[]){width, height},
                              (uint32_t[]){1, step}, 0, swizzle, 0, fill));
}

static uint32_t word_at(int x, int y)
{
    return x >= 0 && x < 38 && y >= 0 && y < 20 ? 40 * y + x + 1 : 0;
}

TEST(a_short_source_is_padded_with_zeros)
{
    launch_options options = counted_words();
    OK(launch_with(load_kernel("@%first cp.async.cg.shared.global [%s], [%in + 16], 16, 5;"
                               "@%first cp.async.ca.shared.global [%s + 16], [%in], 8, %first;"
                               "@%first cp.async.ca.shared.global [%s + 24], [%in], 4;"
                               "cp.async.wait_all; bar.sync 0;" SHOW),
                   &options));
    const uint32_t wanted[] = {5, 6, 0, 0, 0, 0, 1, 0xffffffff};
    for (int i = 0; i < 8; i++)
        ck_assert_uint_eq(read_word(options.out, i), wanted[i]);
}

/* Three images of 4 rows of 5 pixels, each of 12 words. Base pixels are two apart along a row, from
 * one before it to one after, and are in the rows from the one before the first to the third. */
static CUresult map_images(launch_options *options, int lower_width)
{
    return cuTensorMapEncodeIm2col(&options->map, UINT32, 4, (void *)(uintptr_t)options->in,
                                   (uint64_t[]){12, 5, 4, 3}, (uint64_t[]){48, 240, 960},
                                   (int[]){lower_width, -1}, (int[]){1, -1}, 8, 32,
                                   (uint32_t[]){1, 2, 1, 1}, 0, 0, 0, 0);
}

static const struct {
    int channel, x, y, image, right, down;
} columns[] = {{0, -1, -1, 0, 0, 0}, {8, 3, 1, 0, 1, 2}, {4, 5, 2, 1, 0, 1}};

#define LOAD_COLUMN                                                                      \
    BARRIER "bar.sync 0;" EXPECT(1024) "@%first cp.async.bulk.tensor.4d.shared::cluster" \
                                       ".global.im2col" SIGNALLING " [%s], [%map, "

TEST_EACH(im2col_steps_through_the_bounding_box_of_each_image, columns)
{
    launch_options options = counted_words();
    OK(map_images(&options, -1));
    char *body = NULL;
    append(&body, "%s {%d, %d, %d, %d}], [done], {%d, %d}; %s", LOAD_COLUMN, columns[_i].channel,
           columns[_i].x, columns[_i].y, columns[_i].image, columns[_i].right, columns[_i].down,
           AWAIT SHOW);
    OK(launch_with(load_kernel(body), &options));
    free(body);
    const int first = columns[_i].image * 16 + (columns[_i].y + 1) * 4 + (columns[_i].x + 1) / 2;
    for (int i = 0; i < 256; i++) {
        const int pixel = first + i / 8, channel = columns[_i].channel + i % 8, image = pixel / 16;
        const int x = pixel % 4 * 2 - 1 + columns[_i].right,
                  y = pixel / 4 % 4 - 1 + columns[_i].down;
        const bool is_inside = channel < 12 && x >= 0 && x < 5 && y >= 0 && y < 4 && image < 3;
        ck_assert_int_eq(read_word(options.out, i),
                         is_inside ? ((image * 4 + y) * 5 + x) * 12 + channel + 1 : 0);
    }
}

static const char *const bad_columns[] = {
    LOAD_COLUMN "{0, -2, 0, 0}], [done], {0, 0};" AWAIT,
    LOAD_COLUMN "{0, 1, 3, 0}], [done], {0, 0};" AWAIT,
    LOAD_COLUMN "{0, 1, 0, 0}], [done], {256, 0};" AWAIT,
};

TEST_EACH(im2col_is_held_to_its_ranges, bad_columns)
{
    launch_options options = counted_words();
    ck_assert_int_eq(map_images(&options, -129), CUDA_ERROR_INVALID_VALUE);
    OK(map_images(&options, -1));
    ck_assert_int_eq(launch_with(load_kernel(bad_columns[_i]), &options),
                     CUDA_ERROR_ILLEGAL_INSTRUCTION);
}

static const struct {
    int x, y, width, step, swizzle;
} boxes[] = {
    {0, 0, 32, 1, 0}, {-8, -2, 32, 1, 3}, {28, 15, 16, 1, 2}, {32, 1, 8, 1, 1}, {4, 3, 32, 3, 0}};

TEST_EACH(a_box_is_swizzled_and_is_zero_outside_the_tensor, boxes)
{
    const int width = boxes[_i].width, rows = 256 / width, chunks = 1 << boxes[_i].swizzle;
    launch_options options = counted_words();
    map_rows(&options, UINT32, width, rows * boxes[_i].step, boxes[_i].step, boxes[_i].swizzle, 0);
    char *body = NULL;
    append(&body, "%s [%%s], [%%map, {%d, %d}], [done]; %s",
           BARRIER "bar.sync 0;" EXPECT(
               1024) "@%first cp.async.bulk.tensor.2d.shared::cluster.global" SIGNALLING,
           boxes[_i].x, boxes[_i].y, AWAIT SHOW);
    OK(launch_with(load_kernel(body), &options));
    free(body);
    for (int i = 0; i < 256; i++)
        ck_assert_uint_eq(
            read_word(options.out, i ^ i / 32 % chunks * 4),
            word_at(boxes[_i].x + i % width, boxes[_i].y + i / width * boxes[_i].step));
}

TEST(floats_outside_the_tensor_may_be_nan)
{
    launch_options options = counted_words();
    map_rows(&options, FLOAT32, 32, 8, 1, 0, 1);
    OK(launch_with(load_kernel(BARRIER "bar.sync 0;" EXPECT(
                       1024) "@%first cp.async.bulk.tensor.2d.shared::cluster.global" SIGNALLING
                             "[%s], [%map, {36, 0}], [done];" AWAIT SHOW),
                   &options));
    ck_assert_uint_eq(read_word(options.out, 1), 38);
    ck_assert_uint_gt(read_word(options.out, 2) & 0x7fffffff, 0x7f800000);
}

TEST_LOOP(a_stored_or_reduced_box_stops_at_the_edges, 2)
{
    launch_options options = counted_words();
    map_rows(&options, UINT32, 32, 8, 1, 0, 0);
    char *body = NULL;
    append(&body, "%s%s [%%map, {8, 16}], [%%s];" STORED,
           "st.shared.u32 [%st], 5000; fence.proxy.async; bar.sync 0; @%first ",
           _i ? "cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.bulk_group"
              : "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group");
    OK(launch_with(load_kernel(body), &options));
    free(body);
    for (uint32_t i = 0; i < WORDS; i++) {
        const bool inside = i % 40 >= 8 && i / 40 >= 16 && word_at(i % 40, i / 40);
        ck_assert_uint_eq(read_word(options.in, i), inside ? 5000 + _i * (i + 1) : i + 1);
    }
}

/* Each of two blocks fetches half of the words, for both. */
TEST(a_multicast_reaches_each_block)
{
    launch_options options = counted_words();
    options.blocks = options.cluster = 2;
    OK(launch_with(
        load_kernel(BARRIER
                    "fence.mbarrier_init.release.cluster;"
                    "barrier.cluster.arrive.relaxed; barrier.cluster.wait;" EXPECT(
                        1024) "mad.lo.u32 %r1, %b, 512, %s; mad.wide.u32 %d1, %b, 512, %in;"
                              "@%first cp.async.bulk.shared::cluster.global" SIGNALLING
                              ".multicast::cluster [%r1], [%d1], 512, [done], 3;" AWAIT SHOW),
        &options));
    for (uint32_t i = 0; i < 512; i++)
        ck_assert_uint_eq(read_word(options.out, i), i % 256 + 1);
}

TEST(blocks_of_a_cluster_send_each_other_ranges_and_words)
{
    launch_options options = counted_words();
    options.blocks = options.cluster = 2;
    OK(launch_with(
        load_kernel(BARRIER "mad.lo.u32 %r0, %b, 1000, %t; st.shared.u32 [%st + 1024], %r0;"
                            "fence.proxy.async;" SYNC_CLUSTER EXPECT(
                                1012) "xor.b32 %r1, %b, 1;"
                                      "mov.u32 %r2, done; mapa.shared::cluster.u32 %r2, %r2, %r1;"
                                      "mapa.shared::cluster.u32 %r3, %s, %r1;"
                                      "@%first cp.async.bulk.shared::cluster.shared::cta" SIGNALLING
                                      "[%r3], [%s + 1024], 1008, [%r2];"
                                      "@%first st.async.shared::cluster" SIGNALLING
                                      ".u32 [%r3 + 1008], %b, [%r2];" AWAIT SHOW SYNC_CLUSTER),
        &options));
    ck_assert_uint_eq(read_word(options.out, 251), 1251);
    ck_assert_uint_eq(read_word(options.out, 252), 1);
    ck_assert_uint_eq(read_word(options.out, 256 + 251), 251);
}

#define REPLACE(field, type, operands) \
    "@%first tensormap.replace.tile." field ".shared::cta.b1024." type " [%s + 2048], " operands ";"

TEST(a_kernel_can_build_a_tensor_map)
{
    launch_options options = counted_words();
    OK(launch_with(
        load_kernel(
            BARRIER "st.shared.u32 [%st + 2048], 0; bar.sync 0;" REPLACE(
                "global_address", "b64",
                "%in") REPLACE("rank", "b32", "0") REPLACE("box_dim", "b32",
                                                           "0, 256") REPLACE("global_dim", "b32",
                                                                             "0, 100")
                REPLACE("element_stride", "b32", "0, 1") REPLACE(
                    "elemtype", "b32",
                    "2") "add.u64 %d1, %out, 2048; setp.lt.u32 %p1, %t, 32;"
                         "@%p1 "
                         "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu"
                         ".sync.aligned [%d1], [%s + 2048], 128;"
                         "@%p1 fence.proxy.tensormap::generic.acquire.gpu [%d1], 128;" EXPECT(
                             1024) "@%first "
                                   "cp.async.bulk.tensor.1d.shared::cluster.global" SIGNALLING
                                   "[%s], [%d1, {4}], [done];" AWAIT SHOW),
        &options));
    for (uint32_t i = 0; i < 256; i++)
        ck_assert_uint_eq(read_word(options.out, i), i < 96 ? i + 5 : 0);
}

/* The first try is only a look: the arrival that it misses comes after it. */
TEST(a_try_wait_gives_up_and_a_token_names_its_phase)
{
    const CUdeviceptr out = upload(NULL, 12);
    OK(LAUNCH(
        load_kernel(BARRIER
                    "mbarrier.try_wait.parity.shared.b64 %p0, [done], 0;"
                    "mbarrier.arrive.shared.b64 %d0, [done];"
                    "mbarrier.test_wait.shared.b64 %p1, [done], %d0;"
                    "mbarrier.test_wait.parity.shared.b64 %p2, [done], 1;"
                    "selp.u32 %r0, 1, 0, %p0; selp.u32 %r1, 1, 0, %p1; selp.u32 %r2, 1, 0, %p2;"
                    "st.global.v2.u32 [%out], {%r0, %r1}; st.global.u32 [%out + 8], %r2;"),
        .threads = 1, .out = out));
    for (uint32_t i = 0; i < 3; i++)
        ck_assert_uint_eq(read_word(out, i), i == 1);
}
