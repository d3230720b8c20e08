"""Small products for Triton to compile. It chooses every layout and descriptor."""

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell, hopper


@triton.jit
def product(
    a,
    b,
    c,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    STEP: tl.constexpr,
    TURN_A: tl.constexpr,
    TURN_B: tl.constexpr,
):
    m, n, k = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :], tl.arange(0, STEP)
    sums = tl.zeros((M, N), c.dtype.element_ty)
    for start in range(0, K, STEP):
        across, down = start + k[None, :], start + k[:, None]
        x = tl.load(a + (m + across * M if TURN_A else m * K + across))
        y = tl.load(b + (down + n * K if TURN_B else down * N + n))
        sums = tl.dot(x, y, sums, out_dtype=c.dtype.element_ty)
    tl.store(c + m * N + n, sums)


@triton.jit
def chain(q, k, v, c, M: tl.constexpr):
    """As in attention, the second product takes its A from tensor memory."""
    m, d, n = tl.arange(0, M)[:, None], tl.arange(0, 32), tl.arange(0, 64)
    x = tl.load(q + m * 32 + d[None, :])
    sums = tl.zeros((M, 32), tl.float32)
    for start in range(0, 128, 64):
        scores = tl.dot(x, tl.load(k + (start + n[None, :]) * 32 + d[:, None]))
        values = tl.load(v + (start + n[:, None]) * 32 + d[None, :])
        sums = tl.dot(tl.maximum(scores, 0).to(tl.float16), values, sums * 0.5)
    tl.store(c + m * 32 + d[None, :], sums)


@triton.jit
def scaled(
    a,
    b,
    a_scales,
    b_scales,
    c,
    N: tl.constexpr,
    FORMAT: tl.constexpr,
    BYTES: tl.constexpr,
    BLOCKS: tl.constexpr,
):
    m, n = tl.arange(0, 128), tl.arange(0, N)
    k, s = tl.arange(0, BYTES), tl.arange(0, BLOCKS)
    x = tl.load(a + m[:, None] * BYTES + k[None, :])
    y = tl.load(b + n[None, :] * BYTES + k[:, None])
    x_scales = tl.load(a_scales + m[:, None] * BLOCKS + s[None, :])
    y_scales = tl.load(b_scales + n[:, None] * BLOCKS + s[None, :])
    sums = tl.dot_scaled(x, x_scales, FORMAT, y, y_scales, FORMAT)
    tl.store(c + m[:, None] * N + n[None, :], sums)


@gluon.jit
def offsets(ROWS: gl.constexpr, COLUMNS: gl.constexpr, layout: gl.constexpr):
    rows = gl.arange(0, ROWS, gl.SliceLayout(1, layout))
    columns = gl.arange(0, COLUMNS, gl.SliceLayout(0, layout))
    return rows[:, None] * COLUMNS + columns[None, :]


@gluon.jit
def to_shared(a, ROWS: gl.constexpr, COLUMNS: gl.constexpr, split: gl.constexpr):
    spread: gl.constexpr = gl.BlockedLayout([1, 8], [8, 4], [4, 1], [1, 0], split)
    swizzled: gl.constexpr = gl.NVMMASharedLayout.get_default_for(
        [ROWS, COLUMNS], a.dtype.element_ty, cga_layout=split
    )
    values = gl.load(a + offsets(ROWS, COLUMNS, spread))
    return gl.allocate_shared_memory(a.dtype.element_ty, [ROWS, COLUMNS], swizzled, values)


@gluon.jit
def pair(a, b, c):
    """Two blocks make one product. Each has half of the rows of A and of the columns of B."""
    x, y = to_shared(a, 256, 32, [[1, 0]]), to_shared(b, 32, 64, [[0, 1]])
    held: gl.constexpr = blackwell.TensorMemoryLayout([128, 64], 1, [[1, 0]], two_ctas=True)
    sums = blackwell.allocate_tensor_memory(gl.float32, [256, 64], held)
    done = hopper.mbarrier.allocate_mbarrier()
    hopper.mbarrier.init(done, 1)
    hopper.fence_async_shared()
    hopper.cluster.barrier()
    blackwell.tcgen05_mma(x, y, sums, use_acc=False, mbarriers=[done])
    hopper.mbarrier.wait(done, 0)
    gl.store(c + offsets(256, 64, sums.get_reg_layout()), sums.load())


@gluon.jit
def move(a, c, STORE: gl.constexpr, LOAD: gl.constexpr):
    """Into tensor memory in one shape, or by tcgen05.cp, and out of it in another."""
    held = blackwell.allocate_tensor_memory(
        gl.float32, [128, 32], blackwell.TensorMemoryLayout([128, 32], 1)
    )
    if STORE == "cp":
        shared = to_shared(a, 128, 32, [])
        done = hopper.mbarrier.allocate_mbarrier()
        hopper.mbarrier.init(done, 1)
        hopper.fence_async_shared()
        blackwell.tcgen05_copy(shared, held)
        blackwell.tcgen05_commit(done)
        hopper.mbarrier.wait(done, 0)
    else:
        held.store(gl.load(a + offsets(128, 32, held.get_reg_layout(instr_variant=STORE))))
    layout: gl.constexpr = held.get_reg_layout(instr_variant=LOAD)
    gl.store(c + offsets(128, 32, layout), held.load(layout))
