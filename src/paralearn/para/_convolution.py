"""Convolution and pooling: one neuron, tied across the windows of a signal (Example 5.4).

Spaces are channels-last: R(length, channels) or R(height, width, channels).
"""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from ..protocol import (
    Array,
    Batch,
    Batches,
    Function,
    Para,
    R,
    Tree,
    Whole,
    check_scheme,
    draw_weights,
    join_flat,
    saveable,
    shapes,
    whole_number,
)

#: One number for every axis, or one for each.
Sizes: TypeAlias = int | Sequence[int]

# Windows of up to this many numbers are quicker to copy out and multiply than to convolve.
_MOST_COPIED = 32


class Windows(NamedTuple):
    """Where the windows lie, with one entry per axis."""

    #: How far a window reaches, with the gaps of its dilation.
    size: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[tuple[int, int], ...]
    grid: tuple[int, ...]
    dilation: tuple[int, ...]

    @property
    def kernel(self) -> tuple[int, ...]:
        """How many entries a window reads."""
        return tuple((n - 1) // gap + 1 for n, gap in zip(self.size, self.dilation, strict=True))


def _per_axis(value: Any, axes: int, what: str, least: int = 1) -> tuple[int, ...]:
    items = value if isinstance(value, tuple | list) else (value,) * axes
    if len(items) != axes:
        raise ValueError(f"{what} must be one number, or one for each of {axes} axes; got {value}")
    return tuple(whole_number(item, what, least) for item in items)


def _windows(
    space: Any, size: Any, stride: Any, padding: Any, what: str, dilation: Any = 1
) -> Windows:
    if not isinstance(space, R) or len(space.shape) not in (2, 3):
        raise TypeError(
            f"{what} needs R(length, channels) or R(height, width, channels), such as "
            f"R(28, 28, 1); got {space!r}"
        )
    extent = space.shape[:-1]
    kernel = _per_axis(size, len(extent), f"{what}'s window")
    dilation = _per_axis(dilation, len(extent), f"{what}'s dilation")
    size = tuple((k - 1) * gap + 1 for k, gap in zip(kernel, dilation, strict=True))
    stride = _per_axis(stride, len(extent), f"{what}'s stride")
    if not isinstance(padding, str):
        pads = [(p, p) for p in _per_axis(padding, len(extent), f"{what}'s padding", 0)]
    elif padding in ("same", "valid"):
        pads = list(jax.lax.padtype_to_pads(extent, size, stride, padding.upper()))
    elif padding == "causal":
        pads = [(k - 1, 0) for k in size]
    else:
        raise ValueError(f"unknown padding {padding!r}; use 'same', 'valid', 'causal' or a number")
    room = [n + low + high - k for n, (low, high), k in zip(extent, pads, size, strict=True)]
    if min(room) < 0:
        raise ValueError(f"{what}'s window {size} does not fit in {space} with padding {padding!r}")
    count = tuple(int(spare) // step + 1 for spare, step in zip(room, stride, strict=True))
    return Windows(
        size, stride, tuple((int(low), int(high)) for low, high in pads), count, dilation
    )


def _copy_windows(windows: Windows, x: Array) -> Array:
    """A matrix with one window in each row."""
    size, stride, padding, grid, dilation = windows
    x = jnp.pad(x, [(0, 0), *padding, (0, 0)])
    entries = []
    for offset in itertools.product(
        *(range(0, n, gap) for n, gap in zip(size, dilation, strict=True))
    ):
        axes = zip(offset, stride, grid, strict=True)
        entries.append(x[:, *(slice(i, i + (n - 1) * step + 1, step) for i, step, n in axes)])
    return jnp.concatenate(entries, axis=-1).reshape(len(x) * math.prod(grid), -1)


def _slide(x: Array, kernel: Array, stride: Any, padding: Any, **dilation: Any) -> Array:
    axes = "HW"[: x.ndim - 2]
    layout = f"N{axes}C", f"{axes}IO", f"N{axes}C"
    return jax.lax.conv_general_dilated(
        jnp.asarray(x), jnp.asarray(kernel), stride, padding, dimension_numbers=layout, **dilation
    )


# JAX's own derivative uses other axis orders. Inside a loop, such as the one over batches, XLA
# leaves those to a naive CPU kernel, which is ten times slower.
@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _correlate(windows: Windows, x: Array, kernel: Array) -> Array:
    return _slide(x, kernel, windows.stride, windows.padding, rhs_dilation=windows.dilation)


def _correlate_forward(windows: Windows, x: Array, kernel: Array) -> tuple[Array, Tree]:
    return _correlate(windows, x, kernel), (x, kernel)


def _correlate_backward(windows: Windows, kept: Tree, slope: Array) -> tuple[Array, Array]:
    x, kernel = kept
    size, stride, padding, grid, dilation = windows
    around_slope, around_x = [], []
    for n, k, step, (low, _), m in zip(x.shape[1:-1], size, stride, padding, grid, strict=True):
        beyond = n + low - (m - 1) * step  # The entries from the last window's start on.
        around_slope.append((k - 1 - low, beyond - 1))
        around_x.append((low, k - beyond))
    ones = (1,) * len(size)
    flipped = jnp.flip(kernel, range(len(size))).swapaxes(-1, -2)
    on_x = _slide(slope, flipped, ones, around_slope, lhs_dilation=stride, rhs_dilation=dilation)
    # Rows and channels change places, so that the sum runs over rows.
    by_channel = _slide(
        jnp.swapaxes(x, 0, -1), jnp.moveaxis(slope, 0, -2), dilation, around_x, rhs_dilation=stride
    )
    return on_x, jnp.moveaxis(by_channel, 0, -2)


_correlate.defvjp(_correlate_forward, _correlate_backward)


@saveable("para.conv")
@dataclass(frozen=True)
class Conv(Function):
    dom: R
    channels: Annotated[int, Whole(1, what="a convolution's channels")]
    kernel: Sizes
    stride: Sizes = 1
    padding: str | Sizes = "same"
    scheme: str = "glorot"
    name: str = "conv"
    dilation: Sizes = 1

    def derive(self) -> dict[str, Any]:
        check_scheme(self.scheme)
        windows, named = self.windows, isinstance(self.padding, str)
        return {
            "padding": self.padding if named else tuple(low for low, _ in windows.padding),
            "kernel": windows.kernel,
            "stride": windows.stride,
            "dilation": windows.dilation,
            "cod": R(*windows.grid, self.channels),
        }

    @property
    def windows(self) -> Windows:
        return _windows(
            self.dom, self.kernel, self.stride, self.padding, "a convolution", self.dilation
        )

    @property
    def _shape(self) -> tuple[int, ...]:
        return (*self.windows.kernel, self.dom.shape[-1], self.channels)

    def init(self, seed: int) -> Tree:
        *window, inputs, outputs = self._shape
        fans = (math.prod(window) * n for n in (inputs, outputs))
        weights = draw_weights(seed, self._shape, self.scheme, *fans)
        return {"W": weights, "b": np.zeros(outputs, np.float32)}

    def template(self) -> Tree:
        return shapes(W=self._shape, b=(self.channels,))

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        if math.prod(self._shape[:-1]) > _MOST_COPIED:
            return (_correlate(self.windows, inputs[0], state["W"]) + state["b"],)
        sums = _copy_windows(self.windows, inputs[0]) @ state["W"].reshape(-1, self.channels)
        return (sums.reshape(batch.rows, *self.windows.grid, -1) + state["b"],)

    # The flat order is that of the dense layer that is applied to each window.

    def to_vector(self, state: Tree) -> Array:
        return join_flat([state["W"].reshape(-1, self.channels).T, state["b"]])

    def from_vector(self, state: Tree, vector: Array) -> Tree:
        m = self.channels
        return {"W": vector[:-m].reshape(m, -1).T.copy().reshape(self._shape), "b": vector[-m:]}


def conv(
    space: R,
    channels: int,
    kernel: Sizes,
    stride: Sizes = 1,
    padding: str | Sizes = "same",
    *,
    dilation: Sizes = 1,
    init: str = "glorot",
    name: str = "conv",
) -> Para:
    """A convolution: one dense layer, applied to each window of a signal or an image.

    JAX's forward mode (`jvp`) works on it only if a window holds at most 32 numbers.

    Args:
        space: `R(length, c)` or `R(height, width, c)`, with the c channels last.
        channels: The channels of the output.
        kernel: The entries in a window: one number, or one for each axis.
        stride: The distance between windows, likewise.
        padding: Zeros around the input. "same" keeps ⌈length / stride⌉ windows, "valid" adds none,
            "causal" adds them all in front, and a number adds that many on each side.
        dilation: The distance between the entries of a window, which then reaches further.
        init: As for `dense`.

    Returns:
        A Para with the parameter `{"W": (*kernel, c, channels), "b": (channels,)}`.

    Raises:
        ValueError: The window does not fit.

    Examples:
        >>> from paralearn import R, para
        >>> para.conv(R(28, 28, 1), 16, 3, stride=2).cod
        R(14, 14, 16)
        >>> para.conv(R(10, 1), 4, 3, padding="valid", dilation=2).cod
        R(6, 4)
    """
    return Para.of(Conv(space, channels, kernel, stride, padding, init, name, dilation))


@saveable("para.pool")
@dataclass(frozen=True)
class Pool(Function):
    dom: R
    kind: str
    size: Sizes
    stride: Sizes
    padding: str = "valid"
    stateless = True

    def derive(self) -> dict[str, Any]:
        if self.kind not in ("max", "mean"):
            raise ValueError(f"pooling is by 'max' or 'mean'; got {self.kind!r}")
        if self.padding not in ("valid", "same"):
            raise ValueError(f"a pool's padding is 'valid' or 'same'; got {self.padding!r}")
        windows = self.windows
        return {
            "size": windows.size,
            "stride": windows.stride,
            "cod": R(*windows.grid, self.dom.shape[-1]),
            "name": f"{self.kind}_pool",
        }

    @property
    def windows(self) -> Windows:
        return _windows(self.dom, self.size, self.stride, self.padding, "a pool")

    def implement(self, state: None, inputs: Batches, batch: Batch) -> Batches:
        (x,) = inputs
        size, stride, padding, count, _ = self.windows
        if size == stride and not np.any(padding):
            # Windows that tile are a reshape, whose derivative XLA runs far quicker.
            x = x[(slice(None), *(slice(n * k) for n, k in zip(count, size, strict=True)))]
            tiles = [n for pair in zip(count, size, strict=True) for n in pair]
            reduce = jnp.max if self.kind == "max" else jnp.mean
            return (reduce(x.reshape(len(x), *tiles, -1), tuple(range(2, len(tiles) + 1, 2))),)
        where = (1, *size, 1), (1, *stride, 1), ((0, 0), *padding, (0, 0))
        if self.kind == "max":
            return (jax.lax.reduce_window(x, -np.inf, jax.lax.max, *where),)
        ones = jnp.ones((1, *x.shape[1:-1], 1), x.dtype)
        total, entries = (jax.lax.reduce_window(a, 0.0, jax.lax.add, *where) for a in (x, ones))
        return (total / entries,)


def max_pool(space: R, size: Sizes, stride: Sizes | None = None, padding: str = "valid") -> Para:
    """The largest entry of each window, for each channel.

    Where a window's largest entries are equal, they share the slope if the windows tile the input.
    Otherwise one of them gets it.

    Args:
        space: `R(length, c)` or `R(height, width, c)`.
        size: The entries in a window: one number, or one for each axis.
        stride: The distance between windows. By default it is `size`.
        padding: "valid" takes only whole windows; "same" also takes those that overhang the edge.

    Returns:
        A Para with no parameter.

    Raises:
        ValueError: The window does not fit.

    Examples:
        >>> from paralearn import R, para
        >>> para.max_pool(R(4, 1), 2).implement({}, [[1], [3], [4], [2]]).tolist()
        [[3.0], [4.0]]
    """
    return Para.of(Pool(space, "max", size, size if stride is None else stride, padding))


def mean_pool(space: R, size: Sizes, stride: Sizes | None = None, padding: str = "valid") -> Para:
    """The mean of each window's entries, for each channel. The arguments are those of `max_pool`.

    Returns:
        A Para with no parameter. It does not count padding.

    Examples:
        >>> from paralearn import R, para
        >>> para.mean_pool(R(4, 1), 2).implement({}, [[1], [3], [4], [2]]).tolist()
        [[2.0], [3.0]]
    """
    return Para.of(Pool(space, "mean", size, size if stride is None else stride, padding))
