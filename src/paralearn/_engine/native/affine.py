"""The kernels of dense and sparse layers, laid out as `storage` describes.

Those that learn add `rate` times the gradient to `out` and `bias`. For plain gradient descent
these are the weights themselves; for the other optimisers they collect the gradient. The
gradient is formed before it is scaled, so that it overflows on the same step as in the sweep.
"""

from typing import Any

from .jit import Floats, Indices, Integers
from .simd import (
    add_outer,
    dots,
    lanes,
    load,
    load_wide,
    pick,
    picked_dots,
    prefetch,
    prefetch_once,
    scatter,
    splat,
    store,
    zero_tile,
    zeros,
)
from .storage import AHEAD

# With `far`, a sparse kernel prefetches: `AHEAD` edges on, or this many where that is enough.
_SOON = 64

# One row. A dense kernel covers `length` columns, in strips of `width` vectors.


def dense_forward(width: int) -> Any:
    def kernel(
        z: Floats, x: Floats, w: Floats, bias: Floats, n: int, length: int, stride: int
    ) -> None:
        for j in range(0, length, width * lanes(w)):
            # Four sums, so that no addition waits for the one before.
            a = b = c = d = zeros(w, width)
            for i in range(0, n, 4):
                a += x[i] * load_wide(w, i * stride + j, width)
                b += x[i + 1] * load_wide(w, (i + 1) * stride + j, width)
                c += x[i + 2] * load_wide(w, (i + 2) * stride + j, width)
                d += x[i + 3] * load_wide(w, (i + 3) * stride + j, width)
            store(z, j, ((a + b) + (c + d)) + load_wide(bias, j, width))

    return kernel


def dense_request() -> Any:
    def kernel(back: Floats, slope: Floats, w: Floats, n: int, length: int, stride: int) -> None:
        for i in range(0, n, lanes(w)):
            sums = zeros(w, 1)
            for j in range(0, length, lanes(w)):
                sums += dots(w, i * stride + j, stride, load(slope, j))
            store(back, i, sums)

    return kernel


def dense_learn(width: int) -> Any:
    def kernel(
        rate: Floats,
        out: Floats,
        bias: Floats,
        x: Floats,
        slope: Floats,
        n: int,
        length: int,
        stride: int,
    ) -> None:
        scale = rate[0]
        for j in range(0, length, width * lanes(out)):
            slopes = load_wide(slope, j, width)
            store(bias, j, load_wide(bias, j, width) + scale * slopes)
            for i in range(n):
                at = i * stride + j
                store(out, at, load_wide(out, at, width) + scale * (x[i] * slopes))

    return kernel


def sparse_forward(far: bool, keeps: bool) -> Any:
    """With `keeps`, each edge's input goes into `seen`, and the way back need not pick it again."""

    def kernel(
        z: Floats,
        x: Floats,
        seen: Floats,
        w: Floats,
        bias: Floats,
        index: Indices,
        starts: Integers,
        count: int,
    ) -> None:
        size = lanes(w)
        for band in range(count):
            sums = load(bias, band * size)
            for k in range(starts[band], starts[band + 1], size):
                if far:
                    prefetch_once(w, k + AHEAD)
                    prefetch_once(index, k + AHEAD)
                inputs = pick(x, index, k)
                sums += load(w, k) * inputs
                if keeps:
                    store(seen, k, inputs)
            store(z, band * size, sums)

    return kernel


def sparse_backward(far: bool, keeps: bool, requests: bool, learns: bool) -> Any:
    """Both jobs in one pass, because reading the edges is most of either.

    With `keeps`, x is what the forward kernel saw on each edge.
    """

    def kernel(
        rate: Floats,
        out: Floats,
        bias: Floats,
        back: Floats,
        length: int,
        x: Floats,
        slope: Floats,
        w: Floats,
        index: Indices,
        starts: Integers,
        count: int,
    ) -> None:
        size, scale = lanes(w), rate[0]
        if requests:
            for i in range(0, length, size):
                store(back, i, zeros(w, 1))
        for band in range(count):
            slopes = load(slope, band * size)
            for k in range(starts[band], starts[band + 1], size):
                if far:
                    prefetch_once(w, k + AHEAD)
                    prefetch_once(index, k + AHEAD)
                terms = load(w, k) * slopes
                if learns:
                    inputs = load(x, k) if keeps else pick(x, index, k)
                    store(out, k, load(out, k) + scale * (inputs * slopes))
                if requests:
                    scatter(back, index, k, terms)
            if learns:
                store(bias, band * size, load(bias, band * size) + scale * slopes)

    return kernel


# Batches.


def product(height: int, width: int) -> Any:
    """c = base + rate × ab, by tiles of `height` rows and `width` vectors.

    Each matrix has a stride down and one across: by numbers in a, and by vectors in b and c.
    """

    def kernel(
        rate: Floats,
        c: Floats,
        c_down: int,
        c_across: int,
        base: Floats,
        base_down: int,
        a: Floats,
        a_down: int,
        a_across: int,
        b: Floats,
        b_down: int,
        b_across: int,
        rows: int,
        depth: int,
        vectors: int,
    ) -> None:
        size, scale = lanes(c), rate[0]
        for j in range(0, vectors, width):
            for i in range(0, rows, height):
                for h in range(height):
                    for v in range(width):
                        prefetch(c, (i + h) * c_down + (j + v) * c_across)
                tile = zero_tile(c, height, width)
                for k in range(depth):
                    at, to = i * a_down + k * a_across, k * b_down + j * b_across
                    tile = add_outer(tile, width, a, at, a_down, b, to, b_across)
                for h in range(height):
                    if i + h < rows:
                        for v in range(width):
                            old = load(base, (i + h) * base_down + (j + v) * size)
                            new = old + scale * tile[h * width + v]
                            store(c, (i + h) * c_down + (j + v) * c_across, new)

    return kernel


# A sparse kernel sees a batch as `blocks` of rows, in each of which a neuron is one vector.


def block_forward(far: bool) -> Any:
    def kernel(
        z: Floats,
        z_stride: int,
        x: Floats,
        x_stride: int,
        blocks: int,
        w: Floats,
        bias: Floats,
        index: Indices,
        starts: Integers,
        count: int,
    ) -> None:
        size = lanes(w)
        for block in range(blocks):
            for band in range(count):
                for lane in range(size):
                    sums = splat(w, bias[band * size + lane])
                    for k in range(starts[band] + lane, starts[band + 1], size):
                        if far:
                            prefetch(x, block * x_stride + index[k + AHEAD] * size)
                        sums += w[k] * load(x, block * x_stride + index[k] * size)
                    store(z, block * z_stride + (band * size + lane) * size, sums)

    return kernel


def block_request(far: bool) -> Any:
    def kernel(
        back: Floats,
        back_stride: int,
        slope: Floats,
        stride: int,
        blocks: int,
        w: Floats,
        index: Indices,
        starts: Integers,
        count: int,
    ) -> None:
        size = lanes(w)
        for block in range(blocks):
            for i in range(block * back_stride, (block + 1) * back_stride, size):
                store(back, i, zeros(w, 1))
            for band in range(count):
                first = block * stride + band * size * size
                for k in range(starts[band], starts[band + 1], size):
                    for lane in range(size):
                        if far:
                            prefetch(back, block * back_stride + index[k + lane + _SOON] * size)
                        at = block * back_stride + index[k + lane] * size
                        term = w[k + lane] * load(slope, first + lane * size)
                        store(back, at, load(back, at) + term)

    return kernel


def block_learn(far: bool) -> Any:
    def kernel(
        rate: Floats,
        out: Floats,
        bias: Floats,
        x: Floats,
        x_stride: int,
        slope: Floats,
        stride: int,
        blocks: int,
        index: Indices,
        starts: Integers,
        count: int,
    ) -> None:
        size, scale = lanes(out), rate[0]
        for band in range(count):
            first = band * size * size
            for k in range(starts[band], starts[band + 1], size):
                sums = zeros(out, 1)
                for block in range(blocks):
                    for lane in range(size if far else 0):
                        prefetch(x, block * x_stride + index[k + lane + _SOON] * size)
                    sums += picked_dots(
                        x, block * x_stride, index, k, slope, block * stride + first
                    )
                store(out, k, load(out, k) + scale * sums)
            sums = zeros(out, 1)
            for block in range(blocks):
                sums += dots(slope, block * stride + first, size, splat(out, 1.0))
            store(bias, band * size, load(bias, band * size) + scale * sums)

    return kernel
