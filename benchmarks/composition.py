"""What composition costs: separate learners, scalar wirings, depth, and ten times the size."""

import functools
import operator
import tracemalloc
from collections.abc import Callable, Iterator

import jax
import numpy as np
from harness import Row, against_peers, check_same, clock, duration, race, rows_for

import paralearn as plr
from paralearn import R, para

L = plr.Backprop(0.01)
SIGMOID = plr.Implementation("sigmoid")


def chain(diagrams):
    return functools.reduce(operator.rshift, diagrams)


def tensor(diagrams):
    return functools.reduce(operator.matmul, diagrams)


def beside(work: str, ours: float, base: float, name: str) -> Row:
    """A line whose ratio is our time over another of our own."""
    return Row(work, duration(ours), f"{duration(base)} ({name})", ours / base)


def twins(
    learners: list[plr.Learner], vectors: list[Callable], data: tuple, batch_size: int
) -> list[float]:
    """The time of a step of each of two learners, once they have reached the same weights.

    Each of `vectors` puts the second learner's flat weights in the order of its own.
    """
    start = learners[1].to_vector(learners[1].init())
    pairs = list(zip(learners, vectors, strict=True))
    models = [plr.Model(f, params=f.from_vector(order(start))) for f, order in pairs]
    runs = [functools.partial(m.fit, *data, batch_size=batch_size, progress=False) for m in models]
    ours, theirs = (f.to_vector(run().params) for f, run in zip(learners, runs, strict=True))
    check_same("the second learner", [ours], [vectors[0](theirs)], [vectors[0](start)])
    times = race(dict(zip("ab", runs, strict=True)), rounds=15)
    return [seconds * batch_size / len(data[0]) for seconds in times.values()]


def dense_batches() -> Iterator[Row]:
    for widths, size, steps in (((784, 128, 10), 32, 1024), ((784, 512, 512, 10), 128, 96)):
        work = f"Dense {'-'.join(map(str, widths))}, {size} rows"
        yield against_peers(work, plr.NNet.full(*widths), size, steps)


def separate_learners() -> Iterator[Row]:
    net = plr.NNet.full(784, 128, 10)
    apart = chain(L(plr.Para.of(box)) for box in SIGMOID(net).parts.values())
    times = twins([apart, L(SIGMOID(net))], [np.asarray] * 2, rows_for(net, 32 * 512), 32)
    yield beside("784-128-10 as four learners, 32 rows", *times, "one Para")


def wired_layer(n: int, m: int) -> plr.Para:
    """A full layer from scalar λ, β and σ, binary μ and δ, and swaps."""
    one = R(1)
    copies, total = plr.identity(one), plr.identity(one)
    for _ in range(m - 1):
        copies = para.copy(one) >> (copies @ plr.identity(one))
    for _ in range(n):
        total = (total @ plr.identity(one)) >> para.add(one)
    terms = tensor([para.scale()] * n + [para.bias()])
    neuron = terms >> total >> para.activation("sigmoid", one)
    order = np.arange(n * m).reshape(n, m).T.ravel()
    return tensor([copies] * n) >> plr.permute(one ** (n * m), order) >> tensor([neuron] * m)


def scalar_wiring(n: int = 100, m: int = 50) -> Iterator[Row]:
    net = plr.NNet.full(n, m)
    data = rows_for(net, 10_000)  # An epoch of about 10 ms.

    work = f"{n * m:,} scalar weights"

    def by_neuron(vector: np.ndarray) -> np.ndarray:
        return np.column_stack([vector[:-m].reshape(m, n), vector[-m:]]).ravel()

    learners = [L(wired_layer(n, m)), L(SIGMOID(net))]
    for size in (1, 32):
        times = twins(learners, [by_neuron, np.asarray], data, size)
        yield beside(f"{work}, {size} row{'s' * (size > 1)}", *times, "the NNet layer")


def like_layers() -> Iterator[Row]:
    def first_step(count: int) -> float:
        jax.clear_caches()
        net = plr.NNet.full(*[32] * (count + 1))
        model = plr.Model(L(SIGMOID(net)), backend="xla")
        return clock(lambda: model.fit(*rows_for(net, 32), progress=False))

    few, many = (min(first_step(count) for _ in range(3)) for count in (10, 200))
    yield beside("200 like layers, compiling for XLA", many, few, "10 layers")


def peak(function: Callable[[], object]) -> int:
    """The most memory that Python and NumPy hold during a call."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def more_rows() -> Iterator[Row]:
    net = plr.NNet.full(64, 64, 10)
    model = plr.Model(L(SIGMOID(net)))
    runs = {
        str(rows): functools.partial(model.fit, *rows_for(net, rows), progress=False)
        for rows in (10**6, 10**5)
    }
    for run in runs.values():
        run()
    yield beside("1,000,000 rows", *race(runs, 5).values(), "100,000")

    batch = rows_for(net, 32)

    def stream(count: int) -> None:
        model.fit(((batch[0].copy(), batch[1]) for _ in range(count)), progress=False)

    stream(1)
    many, few = (peak(functools.partial(stream, count)) for count in (3000, 300))
    sizes = f"{many / 1e3:.0f} kB", f"{few / 1e3:.0f} kB (300 batches)"
    # JAX frees its inputs late, which moves either figure by a few batches. All are 28 MB.
    yield Row("Peak memory on a stream of 3,000 batches", *sizes, many / few)


def more_boxes() -> Iterator[Row]:
    def step(compose: Callable, box: plr.Learner, count: int) -> None:
        learner = compose([box] * count)
        x, y = (np.full(space.size, 0.5) for space in (learner.dom, learner.cod))
        plr.Model(learner).learn_one(x, y)

    for work, compose in (("chain", chain), ("tensor", tensor)):
        box = L(para.scale())
        step(compose, box, 100)
        many, few = (clock(functools.partial(step, compose, box, n)) for n in (10**5, 10**4))
        yield beside(f"A {work} of 100,000 boxes, built and stepped", many, few, "10,000")


BENCHMARKS = {
    "dense": dense_batches,
    "separate": separate_learners,
    "scalars": scalar_wiring,
    "layers": like_layers,
    "rows": more_rows,
    "boxes": more_boxes,
}
