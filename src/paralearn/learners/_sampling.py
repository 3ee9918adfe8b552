"""Slopes without derivatives, from antithetic pairs of Gaussian samples.

With the slope d on a function's output, the error of a nearby output y is ⟨d, y⟩ to first order.
Blurred by a Gaussian, it has the slope E[ε ⟨d, f(a + σε) - f(a - σε)⟩] / 2σ (Nesterov and
Spokoiny, 2017). So a part that is asked for no change asks for none.
"""

import itertools
from collections.abc import Callable

import numpy as np

from ..protocol import (
    Batches,
    Feedback,
    Message,
    R,
    Slope,
    Space,
    as_request,
    as_slope,
    floats,
    no_change,
)
from ._support import flat

# The most input numbers in one call.
_MOST_ENTRIES = 2**24


def directions(rng: np.random.Generator, count: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """`count` standard Gaussian vectors, and the matrix that turns rises along them into a slope.

    They are orthogonal as far as `size` allows, which lowers the variance. Once they span the
    space, least squares makes the slope of a linear function exact.
    """
    blocks = []
    for start in range(0, count, size):
        noise = rng.standard_normal((size, min(size, count - start)))
        basis, triangle = np.linalg.qr(noise)
        blocks.append((basis * np.sign(np.diag(triangle)) * np.linalg.norm(noise, axis=0)).T)
    vectors = np.concatenate(blocks)
    return vectors, np.linalg.pinv(vectors).T if count >= size else vectors / count


def scores(outputs: Batches, feedback: Feedback) -> np.ndarray:
    """The first-order error of several versions of the batch, laid end to end: (versions, rows)."""
    total = np.zeros(())
    ends = feedback.messages, feedback.outputs, feedback.wires, feedback.errors
    for output, message, produced, wire, error in zip(outputs, *ends, strict=True):
        if wire.numeric and floats(produced):
            slope = flat(np.asarray(as_slope(message, produced, wire, error), np.float64))
            total = total + (output.reshape(-1, *slope.shape) * slope).sum(-1)
        else:
            request = as_request(message, produced, wire, error)
            wanted = np.concatenate([request] * (len(output) // len(produced)))
            total = total + error.value(output, wanted).reshape(-1, feedback.rows)
    return total


def _signs(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random sign for each entry, drawn from its row's own value.

    Rows then get different directions, yet a row's request does not depend on its batch. The
    hash reads only leading bits, so that rounding seldom changes it.
    """
    leading = (x.astype(np.float32).view(np.uint32) >> 20).astype(np.uint64)
    first, second = rng.integers(2**64, size=(2, x.shape[1]), dtype=np.uint64) | np.uint64(1)
    keys = ((leading + np.uint64(1)) * first).sum(1, dtype=np.uint64)
    return np.where((keys[:, None] * second) >> np.uint64(63), 1.0, -1.0)


def sampled_messages(
    function: Callable[[Batches, int], Batches],
    dom: Space,
    inputs: Batches,
    feedback: Feedback,
    rng: np.random.Generator,
    pairs: int,
    sigma: float,
) -> list[Message]:
    """The messages on `inputs`, from `2 * pairs` more evaluations of each row.

    Only real wires can be nudged. The others, and missing values, ask for no change.
    """
    messages = [no_change(batch) for batch in inputs]
    real = [i for i, wire in enumerate(dom) if isinstance(wire, R)]
    if not real or not feedback.wires:
        return messages
    x = np.hstack([flat(inputs[i]) for i in real])
    ends = list(itertools.accumulate(dom.wires[i].size for i in real))[:-1]

    def cut(table: np.ndarray) -> dict[int, np.ndarray]:
        pieces = zip(real, np.hsplit(table, ends), strict=True)
        return {i: piece.reshape(-1, *dom.wires[i].shape) for i, piece in pieces}

    if feedback.repeat:  # The same directions each time would never reach the rest of the space.
        rng = np.random.default_rng([int(rng.integers(2**63)), feedback.repeat])
    vectors, readout = directions(rng, pairs, x.shape[1])
    signs, rises = _signs(x, rng), []
    at_once = max(1, _MOST_ENTRIES // (2 * x.size))
    for start in range(0, pairs, at_once):
        nudges = (sigma * vectors[start : start + at_once, None] * signs).astype(x.dtype)
        nudged = cut(np.concatenate([x + nudges, x - nudges]).reshape(-1, x.shape[1]))
        rows = np.tile(np.arange(len(x)), 2 * len(nudges))
        trial = tuple(nudged[i] if i in nudged else batch[rows] for i, batch in enumerate(inputs))
        above, below = np.split(scores(function(trial, len(rows)), feedback), 2)
        rises.append((above - below) / (2 * sigma))
    slopes = np.where(np.isnan(x), 0, np.concatenate(rises).T @ readout * signs)
    for i, slope in cut(slopes).items():
        messages[i] = Slope(slope)
    return messages
