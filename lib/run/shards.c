#include "run/shards.h"

#include "eval/view.h"

static hlo_list start_of(hlo_boxes boxes, int64_t rank)
{
    const int width = boxes.starts.count ? boxes.whole_sizes.count : 0;
    return (hlo_list){width ? boxes.starts.items + rank * width : NULL, width};
}

/* A view with the dimensions of the part, so without any that stacks. */
static view view_of_shard(const hlo_literal *whole, const hlo_shape *part, hlo_boxes boxes,
                          int64_t rank)
{
    const view all = eval_view(whole);
    const hlo_list start = start_of(boxes, rank);
    const int stacks = start.count - part->sizes.count;
    view shard = {0};
    for (int i = 0; i < start.count; i++)
        shard.start += start.items[i] * all.strides[i];
    for (int i = stacks; i < start.count; i++)
        shard.strides[i - stacks] = all.strides[i];
    return shard;
}

const hlo_literal *shard_of(arena *memory, const hlo_literal *whole, const hlo_shape *part,
                            hlo_boxes boxes, int64_t rank)
{
    hlo_literal *made = boxes.starts.count ? hlo_literal_create(memory, part) : NULL;
    if (!made)
        return boxes.starts.count ? NULL : whole;
    const view to = eval_view(made), from = view_of_shard(whole, part, boxes, rank);
    eval_copy_box(made, &to, whole, &from, part->sizes);
    return made;
}

void put_shard(hlo_literal *whole, const hlo_literal *part, hlo_boxes boxes, int64_t rank)
{
    const view to = view_of_shard(whole, part->shape, boxes, rank), from = eval_view(part);
    eval_copy_box(whole, &to, part, &from, part->shape->sizes);
}

bool is_first_holder(hlo_boxes boxes, int64_t rank)
{
    for (int64_t earlier = 0; earlier < rank; earlier++)
        REQUIRE(!hlo_list_equal(start_of(boxes, earlier), start_of(boxes, rank)));
    return true;
}
