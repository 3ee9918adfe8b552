"""Every native operation, in random diagrams, takes the steps of XLA's own derivatives.

Set PARALEARN_CASES to try more seeds than the suite has time for.
"""

import os

import jax
import numpy as np
import pytest
import scipy.sparse
from engine.wirings import assert_same_params, compiling_quickly

import paralearn as plr
from paralearn import Index, R, para
from paralearn._base.activations import ACTIVATIONS
from paralearn._engine.native import runner, workspace
from paralearn._engine.native.operation import OPERATIONS

SIZES = [1, 2, 3, 7, 8, 9, 16, 21, 33]
ERRORS = ["quadratic", "softmax", "logistic", "product", "poisson", "binary_cross_entropy"]
ERRORS += [plr.errors.Huber(0.4), plr.errors.Quantile(0.2), "cross_entropy"]
OPTIMIZERS = ["sgd", plr.optimizers.Adam(epsilon=1e-3, decay=0.1), "momentum"]
OPTIMIZERS += [plr.optimizers.AdaGrad(1e-3)]
RULES = [plr.rules.FeedbackAlignment, plr.rules.SignSymmetry, plr.rules.DirectFeedback]


def pick(rng, options):
    return options[rng.integers(len(options))]


def size(rng, least=1):
    return max(least, pick(rng, SIZES))


def sigma(rng, space):
    return para.activation(pick(rng, list(ACTIVATIONS)), space)


# Each of these maps R(n) to some R(m).


def dense(rng, n):
    layer = para.dense(n, size(rng), bool(rng.integers(4)))
    return layer >> sigma(rng, layer.cod)


def sparse(rng, n):
    m = size(rng)
    edges = np.argwhere(rng.random((n, m)) < rng.random(m))
    return plr.Implementation(pick(rng, list(ACTIVATIONS)))(plr.NNet.layer(n, m, edges))


def dropout(rng, n):
    return para.dense(n, m := size(rng)) >> para.dropout(R(m), 0.3)


def residual(rng, n):
    m = size(rng, 3)
    inner = para.layer_norm(R(m)) >> para.dense(m, m) >> sigma(rng, R(m))
    return para.dense(n, m) >> para.residual(inner)


def branches(rng, n):
    left, right, unused = dense(rng, n), sparse(rng, n), dense(rng, n)
    three = para.copy(R(n), 3) >> left @ right @ (unused >> para.discard(unused.cod))
    return three >> plr.identity(R(left.cod.size + right.cod.size))


def tied(rng, n):
    layer = pick(rng, [dense, sparse, residual, dropout])(rng, n)
    both = para.copy(R(n)) >> plr.identity(R(n)) @ sigma(rng, R(n))
    return both >> para.tie(layer, layer) >> para.add(layer.cod)


def lines(rng, n):
    steps, width = int(rng.integers(2, 4)), size(rng, 3)
    space = R(steps, width)
    f = para.dense(n, space.size) >> para.reshape(R(space.size), space) >> para.layer_norm(space)
    f >>= para.dropout(space, 0.2) >> para.dense(space, size(rng))
    return f >> sigma(rng, f.cod) >> para.flatten(f.cod)


def periodic(rng, n):
    return plr.tables.periodic(n, int(rng.integers(1, 4)), first=int(rng.integers(1, n + 1)))


def convolution(rng, n):
    space = R(*rng.integers(6, 9, rng.integers(1, 3)).tolist(), pick(rng, [1, 3, 8]))
    f = para.dense(n, space.size) >> para.reshape(R(space.size), space)
    stride, padding = pick(rng, [1, 1, 2]), pick(rng, ["same", "valid", "causal", 3])
    f >>= para.conv(space, size(rng), 3, stride, padding)
    f >>= para.activation("relu", f.cod) >> pick(rng, [para.max_pool, para.mean_pool])(f.cod, 2)
    f >>= para.conv(f.cod, size(rng), 2, dilation=pick(rng, [1, 2]))
    return f >> para.flatten(f.cod)


BLOCKS = [dense, sparse, dropout, residual, branches, tied, lines, periodic, convolution]


def front(rng, kind, rows):
    """A first layer, and rows for it."""
    if kind == 1:
        table = para.embedding(Index(11, 3), size(rng))
        mix = para.linear(np.random.default_rng(0).normal(0, 0.3, (table.cod.size,) * 2))
        return table >> para.flatten(table.cod) >> mix, rng.integers(11, size=(rows, 3))
    if kind == 2:
        X = scipy.sparse.csr_array(rng.normal(size=(rows, 40)) * (rng.random((rows, 40)) < 0.2))
        return para.dense(plr.Sparse(40), size(rng)), X
    return plr.identity(R(n := size(rng))), rng.normal(size=(rows, n))


def case(seed):
    """A learner, its rows and a batch size."""
    rng, batch_size = np.random.default_rng(seed), [5, 1, 19, 2][seed % 4]
    rows, error = 2 * batch_size + 1, ERRORS[seed % len(ERRORS)]
    f, X = front(rng, seed % 3, rows)
    blocks = [BLOCKS[seed % len(BLOCKS)], pick(rng, BLOCKS)]
    for block in blocks:
        f >>= block(rng, f.cod.size)
    f >>= para.dense(f.cod.size, m := size(rng, 2))
    if error == "binary_cross_entropy":
        f >>= para.activation("sigmoid", R(m))
    rule = RULES[(1 + seed // 2) % (2 if seed % 3 == 2 else 3)]  # A sparse wire has no taps.
    rule = plr.Backprop if periodic in blocks or seed % 2 == 0 else rule
    step = pick(rng, [0.003, plr.schedules.Cosine(0.004, 9)])
    optimizer = OPTIMIZERS[(seed + seed // 4) % 4]
    learner = rule(step, error, pick(rng, [None, "mean"]), optimizer=optimizer)(f)
    if seed % 5 == 4:
        learner = learner.freeze(pick(rng, list(learner.init())))
    return learner, X, rng.dirichlet(np.ones(m), rows), batch_size


def start_of(learner):
    wide = jax.tree.map(lambda x: x.astype(float) if x.dtype.kind == "f" else x, learner.init())
    noise = np.random.default_rng(0).normal
    return {
        key: state | {"weights": jax.tree.map(lambda w: jitter(w, noise), state["weights"])}
        if "weights" in state
        else state
        for key, state in wide.items()
    }


def jitter(weights, noise):
    return weights + noise(0, 0.03, weights.shape) if weights.dtype.kind == "f" else weights


SEEDS = range(int(os.environ.get("PARALEARN_CASES", "9")))


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_random_diagrams_train_as_on_xla(seed, x64, monkeypatch):
    # Every stage is cut as finely as it can be.
    monkeypatch.setattr(workspace, "LEAST_SHARE", 1)
    monkeypatch.setattr("paralearn._engine.native.operations.dense._LEAST_AHEAD", 1)
    monkeypatch.setattr(runner, "threads", lambda: 1 + seed // 3 % 3)
    learner, X, Y, batch_size = case(seed)
    weights = np.arange(len(Y)) % 3 + 0.5 * (seed % 4) if seed % 3 != 1 else None
    found = []
    for backend in ("native", "xla"):
        with compiling_quickly():
            model = plr.Model(learner, params=start_of(learner), backend=backend)
            model.fit(X, Y, 2, batch_size, weights=weights)
            for i in range(2 * (batch_size == 1)):
                model.learn_one(X[[i]] if scipy.sparse.issparse(X) else X[i], Y[i], 1.0 + i)
            losses = [record["loss"] for record in model.history]
            found.append(
                (model.params, [*losses, model.loss(X, Y, weights=weights)], model.predict(X))
            )
    assert_same_params(found[0][0], found[1][0])
    for ours, theirs in zip(found[0][1:], found[1][1:], strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-9, 1e-9)


@pytest.mark.parametrize(("n", "m", "optimizer"), [(131, 20, "sgd"), (37, 75, "adam")])
def test_reading_a_row_ahead_changes_nothing_wherever_a_run_is_cut(n, m, optimizer, monkeypatch):
    monkeypatch.setattr(workspace, "LEAST_SHARE", 1)
    monkeypatch.setattr(runner, "threads", lambda: 2)
    both = para.dense(n, m) @ para.dense(n, m, bias=False)
    f = para.copy(R(n)) >> both >> para.add(R(m)) >> para.activation("tanh", R(m))
    learner = plr.Backprop(0.01, optimizer=optimizer)(f)
    X, Y = (np.random.default_rng(0).normal(size=(9, width)) for width in (n, m))
    whole, plain = (
        plr.Model(learner, backend=backend).fit(X, Y, 1, 1, False) for backend in ("native", "xla")
    )
    cut = plr.Model(learner, backend="native")
    for rows in slice(2), slice(2, 5), slice(5, 9):
        cut.fit(X[rows], Y[rows], 1, 1, False)
    assert_same_params(whole.params, cut.params, 0)
    assert_same_params(whole.params, plain.params, 1e-4)


def test_the_cases_reach_every_operation():
    parts = (node.box for seed in range(9) for node in case(seed)[0].graph.nodes)
    assert {type(part.trains or part) for part in parts} >= set(OPERATIONS)
