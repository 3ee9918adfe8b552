"""What every benchmark shares: the clock, the check on weights, and the race against the peers.

A benchmark is a function of no arguments that yields `Row`s. Each module lists its own in a
dictionary called `BENCHMARKS`, by the names that `run.py` takes.
"""

import itertools
import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import peers

import paralearn as plr


class Row(NamedTuple):
    """One line of the table."""

    work: str
    ours: str
    against: str
    ratio: float


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size or unit == "µs":
            break
    value = seconds / size
    return f"{value:.0f} {unit}" if value >= 100 else f"{value:#.3g} {unit}"


def clock(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def race(runs: dict[str, Callable[[], object]], rounds: int = 7) -> dict[str, float]:
    """Each run's best time. They take turns, so that a busy moment does not fall on one alone.

    Warm them up first. A run that takes over twice the time of a rival other than the first is
    no candidate for the fastest peer, and sits out after two rounds; at ten times, after one.
    """
    best = dict.fromkeys(runs, math.inf)
    for turn in range(rounds):
        for index, (name, run) in enumerate(runs.items()):
            room = (10 if turn == 1 else 2) * min(list(best.values())[1:])
            if not turn or not index or best[name] < room:
                time.sleep(0.02)  # The last run's threads stop spinning.
                best[name] = min(best[name], clock(run))
    return best


def check_same(name: str, ours: list, theirs: list, start: list, tolerance: float = 0.02) -> None:
    """Raise unless both sides moved each array alike, to `tolerance` of the distance it moved."""
    for index, (a, b, first) in enumerate(zip(ours, theirs, start, strict=True)):
        gap, moved = np.linalg.norm(a - b), np.linalg.norm(b - first)
        if not gap < tolerance * moved:
            raise AssertionError(
                f"{name} reaches other weights: array {index} is {gap:.3g} away, "
                f"having moved {moved:.3g}"
            )


def sparse_net(width: int, layers: int, fan_in: int, seed: int = 0) -> plr.NNet:
    """Layers in which each node has `fan_in` edges, from different sources drawn at random."""
    rng, net = np.random.default_rng(seed), plr.NNet.identity(width)
    for _ in range(layers):
        # Sorted draws, each moved up by its rank, are distinct.
        draws = np.sort(rng.integers(width - fan_in + 1, size=(width, fan_in), dtype=np.int32))
        sources = draws + np.arange(fan_in, dtype=np.int32)
        targets = np.repeat(np.arange(width, dtype=np.int32), fan_in)
        net >>= plr.NNet.layer(width, width, np.column_stack([sources.ravel(), targets]))
    return net


def rows_for(net: plr.NNet, rows: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Inputs with no zeros to skip, and targets in (0, 1) that depend on them."""
    X = np.random.default_rng(seed).standard_normal((rows, net.dom), np.float32)
    return X, 0.5 + 0.4 * np.tanh(np.ascontiguousarray(X[:, np.arange(net.cod) % net.dom]))


def weights_of(model: plr.Model) -> list[np.ndarray]:
    """W and b of each layer in turn."""
    return [state["weights"][key] for state in model.params.values() for key in "Wb"]


def set_up(
    net: plr.NNet, batch_size: int, rows: int, activation: str = "sigmoid", step: float = 0.01
) -> tuple[plr.Model, peers.Problem]:
    """A fresh model, and the same job for its peers."""
    model = plr.Model(plr.Backprop(step)(plr.Implementation(activation)(net)))
    start = weights_of(model)
    layers = [
        peers.Weights(layer.n, W, b, layer.edges)
        for layer, W, b in zip(net.layers, start[::2], start[1::2], strict=True)
    ]
    return model, peers.Problem(layers, activation, *rows_for(net, rows), batch_size, step)


def against_peers(
    work: str,
    net: plr.NNet,
    batch_size: int,
    steps: int,
    *,
    activation: str = "sigmoid",
    shuffle: bool = False,
    step: float = 0.01,
    rounds: int = 7,
) -> Row:
    """Time one epoch of `Model.fit` beside every peer, once all have reached the same weights.

    The ratio is the fastest peer's time over ours.
    """
    model, problem = set_up(net, batch_size, batch_size * steps, activation, step)

    def epochs(peer: peers.Peer) -> Callable[[], None]:
        def order(epoch: int) -> np.ndarray:  # The one that `fit` draws.
            return np.random.default_rng([model.seed, epoch]).permutation(len(problem.X))

        counter = itertools.count()
        return lambda: peer.epoch(order(next(counter)) if shuffle else None)

    def fit() -> None:
        model.fit(problem.X, problem.Y, batch_size=batch_size, shuffle=shuffle, progress=False)

    start, runs = weights_of(model), {"paralearn": fit}
    fit()
    dense = all(layer.edges is None for layer in net.layers)
    for name, build in (peers.DENSE if dense else peers.SPARSE).items():
        peer = build(problem)
        runs[name] = epochs(peer)
        runs[name]()
        check_same(name, weights_of(model), peer.weights(), start)
    times = race(runs, rounds)
    ours = times.pop("paralearn")
    fastest = min(times, key=times.__getitem__)
    ratio = times[fastest] / ours
    against = f"{duration(times[fastest] / steps)} ({fastest})"
    return Row(work, duration(ours / steps), against, ratio)
