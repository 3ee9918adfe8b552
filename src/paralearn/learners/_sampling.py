"""Slopes without derivatives, from antithetic pairs of Gaussian samples.

With the slope d on a function's output, the error of a nearby output y is ⟨d, y⟩ to first order.
Blurred by a Gaussian, it has the slope E[ε ⟨d, f(a + σε) - f(a - σε)⟩] / 2σ (Nesterov and
Spokoiny, 2017). So a part that is asked for no change asks for none.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..protocol import Batches, Feedback, Message, R, Slope, Space, floats, no_change
from ._support import cut, flat, side_by_side

# The most input numbers in one call.
_MOST_ENTRIES = 2**24


@dataclass
class Trials:
    """One step's calls at nudged points. One that fails is dropped, and counted."""

    #: Says how they were nudged, and the remedy.
    note: str
    tried: int = 0
    failed: int = 0
    cause: Exception | None = None

    def attempt(self, call: Callable[[], Any]) -> Any:
        """What `call` returns, or None if it raises."""
        try:
            with np.errstate(all="ignore"):
                return call()
        except Exception as error:
            self.cause = error
            return None

    def count(self, good: np.ndarray | bool) -> None:
        self.tried += np.size(good)
        self.failed += np.size(good) - int(np.count_nonzero(good))

    def settle(self, tried: int = 0, failed: int = 0) -> None:
        """Raise if too many have failed: all of these, or most since training began."""
        tried, failed = tried + self.tried, failed + self.failed
        if not self.failed:
            return
        if self.failed == self.tried and (self.tried >= 8 or failed == tried):
            failed = tried = self.tried
        elif tried < 16 or failed <= 0.75 * tried:
            return
        cause = self.cause or FloatingPointError("its output is not finite")
        # Still of the cause's class, for `except` clauses, but with these words whatever it is.
        plain = {"__init__": Exception.__init__, "__str__": Exception.__str__}
        kind = type(type(cause).__name__, (type(cause),), plain)
        raise kind(f"{cause}; {failed} of its {tried} trials failed, on {self.note}") from cause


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
    ends = feedback.outputs, feedback.wires, feedback.errors
    for index, (output, produced, wire, error) in enumerate(zip(outputs, *ends, strict=True)):
        if wire.numeric and floats(produced):
            slope = flat(np.asarray(feedback.on(index).slopes[0], np.float64))
            total = total + (output.reshape(-1, *slope.shape) * slope).sum(-1)
        else:
            request = feedback.on(index).requests[0]
            wanted = np.concatenate([request] * (len(output) // len(produced)))
            total = total + error.value(output, wanted).reshape(-1, feedback.rows)
    return total


def row_uniforms(x: np.ndarray, rng: np.random.Generator, count: int) -> np.ndarray:
    """`count` random numbers between 0 and 1 for each row, drawn from the row's own value.

    Rows then get different noise, yet a row's request does not depend on its batch. The hash
    reads only leading bits, so that rounding seldom changes it.
    """
    with np.errstate(over="ignore"):
        leading = (x.astype(np.float32).view(np.uint32) >> 20).astype(np.uint64)
    factors = rng.integers(2**64, size=x.shape[1] + count, dtype=np.uint64) | np.uint64(1)
    keys = ((leading + np.uint64(1)) * factors[: x.shape[1]]).sum(1, dtype=np.uint64)
    return (((keys[:, None] * factors[x.shape[1] :]) >> np.uint64(32)) + 0.5) / 2**32


def sampled_messages(
    function: Callable[[Batches, int], Batches],
    dom: Space,
    inputs: Batches,
    feedback: Feedback,
    rng: np.random.Generator,
    pairs: int,
    sigma: float,
    trials: Trials,
) -> list[Message]:
    """The messages on `inputs`, from `2 * pairs` more evaluations of each row.

    Only real wires can be nudged. The others, and missing values, ask for no change. Where a
    nudge fails, the opposite one is compared with the `function`'s value at the row itself.
    """
    messages = [no_change(batch) for batch in inputs]
    real = [i for i, wire in enumerate(dom) if isinstance(wire, R)]
    if not real or not feedback.wires:
        return messages
    x, wires = side_by_side(tuple(inputs[i] for i in real)), [dom.wires[i] for i in real]

    def scored(nudges: np.ndarray) -> np.ndarray:
        """The scores on the two sides, of shape (2, pairs, rows), with NaN for a failure."""
        table = np.concatenate([x + nudges, x - nudges]).reshape(-1, x.shape[1])
        nudged, rows = (
            dict(zip(real, cut(table, wires), strict=True)),
            np.arange(len(table)) % len(x),
        )
        trial = tuple(nudged[i] if i in nudged else batch[rows] for i, batch in enumerate(inputs))
        found = trials.attempt(lambda: scores(function(trial, len(rows)), feedback))
        if found is not None:
            return found.reshape(2, len(nudges), len(x))
        if len(nudges) == 1:
            return np.full((2, 1, len(x)), np.nan)
        return np.concatenate([scored(nudge[None]) for nudge in nudges], axis=1)

    if feedback.repeat:  # The same directions each time would never reach the rest of the space.
        rng = np.random.default_rng([int(rng.integers(2**63)), feedback.repeat])
    vectors, readout = directions(rng, pairs, x.shape[1])
    signs = np.sign(row_uniforms(x, rng, x.shape[1]) - 0.5)
    at_once = max(1, _MOST_ENTRIES // (2 * x.size))
    blocks = np.split(sigma * vectors[:, None], range(at_once, pairs, at_once))
    sides = np.concatenate([scored((block * signs).astype(x.dtype)) for block in blocks], axis=1)
    good = np.isfinite(sides)
    trials.count(good)
    if not good.all():
        own = trials.attempt(lambda: scores(function(inputs, len(x)), feedback))
        sides = np.where(good, sides, 0 if own is None else own)
    rises = (sides[0] - sides[1]) / (sigma * good.sum(axis=0).clip(1))
    shares = good.any(axis=0).mean(axis=0).clip(1 / pairs)
    slopes = np.where(np.isnan(x), 0, (rises / shares).T @ readout * signs)
    for i, slope in zip(real, cut(slopes, wires), strict=True):
        messages[i] = Slope(slope)
    return messages
