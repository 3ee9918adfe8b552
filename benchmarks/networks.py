"""The paper's own regime: one example at a time, and networks with arbitrary connections."""

import statistics
import tracemalloc
from collections.abc import Callable, Iterator

import jax
import numpy as np
import peers
from harness import (
    Row,
    against_peers,
    check_same,
    clock,
    duration,
    race,
    rows_for,
    set_up,
    sparse_net,
    weights_of,
)

import paralearn as plr


def _dashes(widths: tuple[int, ...]) -> str:
    return "-".join(map(str, widths))


def one_row() -> Iterator[Row]:
    ratios = []
    for widths, steps in (((16, 32, 4), 10_000), ((64, 64, 10), 10_000), ((784, 30, 10), 5_000)):
        net = plr.NNet.full(*widths)
        row = against_peers(f"One row at a time, {_dashes(widths)}", net, 1, steps)
        ratios.append(row.ratio)
        yield row
    mean = statistics.geometric_mean(ratios)
    yield Row("One row at a time, geometric mean", "", "", mean)


def sparse() -> Iterator[Row]:
    net = sparse_net(2048, 3, 20)
    yield against_peers("Sparse, 3 × 2,048 × 20, 1 row", net, 1, 400)
    yield against_peers("Sparse, 3 × 2,048 × 20, 32 rows", net, 32, 30, step=0.1)


def drawn(shapes: int = 5) -> Iterator[Row]:
    """Shapes and activations drawn at random, with the shuffling that `fit` does by default."""
    rng, ratios = np.random.default_rng(0), {"One row at a time": [], "Sparse": []}
    for i in range(2 * shapes):
        activation = str(rng.choice(["sigmoid", "tanh", "relu"]))
        if i < shapes:
            hidden = rng.integers(16, 129, rng.integers(1, 3)).tolist()
            widths = int(2 ** rng.uniform(3, 9.6)), *hidden, int(rng.integers(1, 13))
            kind, shape, job = (
                "One row at a time",
                _dashes(widths),
                (plr.NNet.full(*widths), 1, 6000),
            )
        else:
            width, layers, fan_in = rng.integers([1000, 2, 10], [3001, 5, 31]).tolist()
            rows = int(rng.integers(16, 49)) if i % 2 else 1
            kind, shape = "Sparse", f"{layers} × {width:,} × {fan_in}, batches of {rows}"
            job = sparse_net(width, layers, fan_in), rows, 300 if rows == 1 else 20
        options = {"activation": activation, "shuffle": True, "step": 0.002, "rounds": 5}
        yield (row := against_peers(f"{kind}, {shape}, {activation}", *job, **options))
        ratios[kind].append(row.ratio)
    for kind, own in ratios.items():
        yield Row(f"{kind}, geometric mean of those drawn", "", "", statistics.geometric_mean(own))


def _scikit_learn(problem: peers.Problem):
    """The same widths. Its output layer is linear, so its weights cannot be compared."""
    from sklearn.neural_network import MLPRegressor

    hidden = [len(layer.b) for layer in problem.layers[:-1]]
    settings = {"solver": "sgd", "momentum": 0, "alpha": 0, "learning_rate_init": problem.step}
    return MLPRegressor(hidden_layer_sizes=hidden, activation="logistic", **settings)


def calls() -> Iterator[Row]:
    """Each call takes NumPy rows. A prediction is needed at once, and as a NumPy array."""
    model, problem = set_up(plr.NNet.full(16, 32, 4), 1, 2000)
    pairs, start = list(zip(problem.X, problem.Y, strict=True)), weights_of(model)
    matrices = [(a[None], b[None]) for a, b in pairs]
    params, network, step = peers.jax_step(problem)
    network, step = jax.jit(network), jax.jit(step, donate_argnums=0)
    rival = _scikit_learn(problem)

    def each(call: Callable, examples: list) -> Callable[[], None]:
        def run() -> None:
            for example in examples:
                call(*example)

        return run

    def jax_learn() -> None:
        nonlocal params
        for a, b in pairs:
            params = step(params, a, b)
        jax.block_until_ready(params)

    def jax_predict(a: np.ndarray) -> np.ndarray:
        return np.asarray(network(params, a))

    learn = each(model.learn_one, pairs)
    learn(), jax_learn()
    check_same("JAX", weights_of(model), jax.tree.leaves(params), start)
    np.testing.assert_allclose(model.predict_one(problem.X[0]), jax_predict(problem.X[0]), 1e-4)
    vectors, rows = [pair[:1] for pair in pairs], [pair[:1] for pair in matrices]
    for name, ours, jitted, theirs in (
        ("learn_one", learn, jax_learn, each(rival.partial_fit, matrices[:100])),
        ("predict_one", each(model.predict_one, vectors), each(jax_predict, vectors), None),
        ("predict(X[:1])", each(model.predict, rows), each(jax_predict, rows), None),
    ):
        ours(), jitted()
        mine, jax_time = (t / len(pairs) for t in race({"ours": ours, "JAX": jitted}).values())
        work, ratio = f"`{name}` from Python, 16-32-4", jax_time / mine
        against = f"{duration(jax_time)} (jitted JAX call)"
        yield Row(work, duration(mine), against, ratio)
        if theirs:
            other = min(clock(theirs) for _ in range(5)) / 100
            against = f"{duration(other)} (scikit-learn's `partial_fit`)"
            yield Row(work, duration(mine), against, other / mine)


def _grow(width: int, fan_in: int) -> dict[str, float]:
    data = rows_for(plr.NNet.identity(width), 64)

    def begin() -> plr.Model:
        learner = plr.Backprop(0.01)(plr.Implementation("sigmoid")(sparse_net(width, 3, fan_in)))
        return plr.Model(learner).fit(*data, batch_size=1, progress=False)

    begin()  # So that loading the kernels is not counted.
    tracemalloc.start()
    model = begin()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    def step(size: int) -> float:
        times = [clock(lambda: model.fit(*data, 2, size, progress=False)) for _ in range(3)]
        return min(times) * size / 128

    return {
        "build and learn 64 rows": min(clock(begin) for _ in range(2)),
        "a step of 1 row": step(1),
        "a step of 32 rows": step(32),
        "peak memory": peak,
    }


def edges() -> Iterator[Row]:
    """From three layers of 16,667 with 20 edges into each node, by fan-in and by width."""
    small = _grow(16_667, 20)
    for how, large in (("by fan-in", _grow(16_667, 200)), ("by width", _grow(166_670, 20))):
        for what, figure in large.items():
            show = (lambda size: f"{size / 1e6:.0f} MB") if "memory" in what else duration
            work, against = f"10 million edges {how}: {what}", f"{show(small[what])} (1 million)"
            ratio = figure / small[what]
            yield Row(work, show(figure), against, ratio)


BENCHMARKS = {
    "one-row": one_row,
    "sparse": sparse,
    "drawn": drawn,
    "calls": calls,
    "edges": edges,
}
