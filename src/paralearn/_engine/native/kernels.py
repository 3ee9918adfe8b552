"""The kernels that move data, and those that act on each coordinate.

Each function here and in `affine` returns a kernel, given the constants of its variant. Where a
kernel takes `runs`, it covers that many stretches of `length` numbers, `stride` apart. Lengths
are whole vectors.
"""

from typing import Any

import numpy as np

from .jit import Doubles, Floats, Integers
from .simd import formula, lanes, largest, load, prefetch, splat, store, total, turn, zeros


def gather() -> Any:
    """Copy the rows of a batch, and ask for the next batch's. `order` runs one batch over."""

    def kernel(order: Integers, out: Floats, stride: int, data: Floats, n: int, rows: int) -> None:
        size = lanes(out)
        for row in range(rows):
            start, later = order[row] * n, order[rows + row] * n
            for i in range(0, n - size + 1, size):
                store(out, row * stride + i, load(data, start + i))
                prefetch(data, later + i)
            prefetch(data, later + n - 1)
            if n < size:
                for i in range(n):
                    out[row * stride + i] = data[start + i]
            elif n % size:
                store(out, row * stride + n - size, load(data, start + n - size))

    return kernel


def copy() -> Any:
    def kernel(out: Floats, source: Floats, length: int) -> None:
        for i in range(0, length, lanes(out)):
            store(out, i, load(source, i))

    return kernel


def narrow() -> Any:
    """Round to the working precision."""

    def kernel(out: Floats, source: Doubles, length: int) -> None:
        for i in range(length):
            out[i] = source[i]

    return kernel


def check() -> Any:
    """Raise the flag if any number is not finite."""

    def kernel(flag: Integers, values: Floats, length: int) -> None:
        flaws = zeros(values, 1)
        for i in range(0, length, lanes(values)):
            flaws += load(values, i) - load(values, i)
        if total(flaws) != 0:
            flag[0] = 1

    return kernel


def commit() -> Any:
    """Keep a step and count it, unless the flag is up or its loss is not finite."""

    def kernel(
        flag: Integers, loss: Doubles, taken: Integers, out: Floats, source: Floats, length: int
    ) -> None:
        if flag[0] or loss[0] - loss[0] != 0:
            flag[0] = 1
            return
        for i in range(0, length, lanes(out)):
            store(out, i, load(source, i))
        taken[0] += 1

    return kernel


def transpose() -> Any:
    """Turn `count` squares, each of whose vectors lie a stride apart, and each a step further."""

    def kernel(
        out: Floats,
        out_stride: int,
        out_step: int,
        source: Floats,
        stride: int,
        step: int,
        count: int,
    ) -> None:
        for i in range(count):
            turn(out, i * out_step, out_stride, source, i * step, stride)

    return kernel


def combine(name: str) -> Any:
    def kernel(out: Floats, other: Floats, runs: int, length: int, stride: int) -> None:
        for run in range(runs):
            for i in range(run * stride, run * stride + length, lanes(out)):
                store(out, i, formula(name, (load(out, i), load(other, i))))

    return kernel


def activate(name: str) -> Any:
    def kernel(y: Floats, slope: Floats, z: Floats, runs: int, length: int, stride: int) -> None:
        for run in range(runs):
            for i in range(run * stride, run * stride + length, lanes(z)):
                value, derivative = formula(name, (load(z, i),))
                store(y, i, value)
                store(slope, i, derivative)

    return kernel


def error(name: str) -> Any:
    """Each row's loss and slope. `alpha` is α on a wire's numbers, and 0 on its padding."""

    def kernel(
        losses: Doubles,
        slope: Floats,
        x: Floats,
        y: Floats,
        alpha: Floats,
        runs: int,
        length: int,
        stride: int,
    ) -> None:
        for run in range(runs):
            loss = zeros(x, 1)
            for i in range(0, length, lanes(x)):
                at, factor = run * stride + i, load(alpha, i)
                value, derivative = formula(name, (load(x, at), load(y, at)))
                store(slope, at, factor * derivative)
                loss += formula("choose", (factor, value, 0.0))
            losses[run] = alpha[0] * total(loss)

    return kernel


def softmax() -> Any:
    def kernel(
        losses: Doubles,
        slope: Floats,
        x: Floats,
        y: Floats,
        alpha: Floats,
        runs: int,
        length: int,
        stride: int,
    ) -> None:
        size = lanes(x)
        for run in range(runs):
            start, top = run * stride, splat(x, -np.inf)
            for i in range(0, length, size):
                logits = formula("choose", (load(alpha, i), load(x, start + i), top))
                top = formula("larger", (logits, top))
            top, mass, agreement = splat(x, largest(top)), zeros(x, 1), zeros(x, 1)
            for i in range(0, length, size):
                logits = load(x, start + i)
                weight = formula("choose", (load(alpha, i), formula("exp", (logits - top,)), 0.0))
                store(slope, start + i, weight)
                mass += weight
                agreement += logits * load(y, start + i)
            mass = splat(x, total(mass))
            for i in range(0, length, size):
                share = load(slope, start + i) / mass
                store(slope, start + i, load(alpha, i) * (share - load(y, start + i)))
            losses[run] = alpha[0] * (largest(top + formula("log", (mass,))) - total(agreement))

    return kernel


# An optimiser's moments follow the weights, `gap` apart. It clears the gradient for the next step.


def momentum() -> Any:
    def kernel(rates: Floats, fixed: Floats, w: Floats, g: Floats, length: int, gap: int) -> None:
        for i in range(0, length, lanes(w)):
            old = load(w, i), load(g, i), load(w, i + gap), rates[0], fixed[0]
            weights, velocity = formula("momentum", old)
            store(w, i, weights)
            store(w, i + gap, velocity)
            store(g, i, zeros(w, 1))

    return kernel


def adam() -> Any:
    def kernel(rates: Floats, fixed: Floats, w: Floats, g: Floats, length: int, gap: int) -> None:
        numbers = rates[0], rates[1], rates[2], fixed[0], fixed[1], fixed[2], fixed[3], fixed[4]
        for i in range(0, length, lanes(w)):
            old = load(w, i), load(g, i), load(w, i + gap), load(w, i + 2 * gap)
            weights, mean, square = formula("adam", old + numbers)
            store(w, i, weights)
            store(w, i + gap, mean)
            store(w, i + 2 * gap, square)
            store(g, i, zeros(w, 1))

    return kernel
