"""Random diagrams, errors, optimisers and batch sizes agree with the plain sweep everywhere.

Set PARALEARN_CASES to try more seeds than the suite has time for.
"""

import functools
import os
import re

import numpy as np
import optax
import pytest
from engine.wirings import assert_like_sweep, by_edges, by_scalars, by_vectors, chain

import paralearn as plr
from paralearn import R, para
from paralearn._engine.rewrites import neurons, repeats

SEEDS = range(int(os.environ.get("PARALEARN_CASES", "6")))
ACTIVATIONS = ["tanh", "sigmoid", "relu", "gelu", "identity"]
ERRORS = ["quadratic", "product", "binary_cross_entropy", "logistic", "softmax"]
CLIPPED = optax.chain(optax.clip_by_global_norm(0.5), optax.sgd(0.05))

#: The only reasons for which an odd seed's case may miss the native back end.
NOT_NATIVE = ["'(learner|scale.*|bias.*)' has no kernel", "named optimiser", "error of its own"]


def pick(rng, options):
    return options[rng.integers(len(options))]


def full(rng, n, m):
    return plr.Implementation(pick(rng, ACTIVATIONS))(plr.NNet.full(n, m))


def sparse(rng, n, m):
    edges = np.argwhere((rng.random((n, m)) < 0.5) | np.eye(n, m, dtype=bool))
    return plr.Implementation(pick(rng, ACTIVATIONS))(plr.NNet.layer(n, m, edges))


def wired(rng, n, m):
    wiring = pick(rng, [by_scalars, by_vectors])
    layer = wiring(n, m, sigma=None, binary=rng.random() < 0.5)
    return layer >> para.activation(pick(rng, ACTIVATIONS), R(m))


def deep(rng, n, m):
    return chain([full(rng, n, n)] * int(rng.integers(5, 8))) >> full(rng, n, m)


def tangled(rng, n, m):
    cells = [
        (rng.integers(n + i, size=rng.integers(4)).tolist(), pick(rng, ["tanh", None]), i % 3 < 2)
        for i in range(4)
    ]
    return by_edges(n, cells, [n + 3, *rng.integers(n + 4, size=m - 1).tolist()])


def residual(rng, n, m):
    inner = pick(rng, [full, wired])(rng, n, n)
    block = para.copy(R(n)) >> (inner @ plr.identity(R(n))) >> para.add(R(n))
    return chain([block] * pick(rng, [1, 5])) >> full(rng, n, m)


def tied(rng, n, m):
    layer = pick(rng, [full, wired])(rng, n, m)
    return para.copy(R(n)) >> para.tie(layer, layer) >> para.add(R(m))


def rule(rng, kind=plr.Backprop, named=False, **settings):
    optimizer = pick(rng, ["sgd", "momentum", "adam", "adamw"] * 2 + [CLIPPED] * (not named))
    step = pick(rng, [0.02, plr.schedules.Cosine(0.03, 5)])
    alpha = pick(rng, [None, "mean"])
    return kind(
        None if optimizer is CLIPPED else step, alpha=alpha, optimizer=optimizer, **settings
    )


def host(n):
    return plr.Learner(
        R(n),
        R(n),
        lambda seed: np.ones(n),
        lambda p, a: p * a,
        lambda p, a, b: p + 0.01 * a * (b - p * a),
        lambda p, a, b: a + p * (b - p * a),
    )


@functools.cache
def case(seed):
    """A learner and a batch size. Even seeds keep to what the native kernels can run."""
    rng, layered = np.random.default_rng(seed), seed % 2 == 0
    shapes = ([] if layered else [tangled, residual, tied]) + [wired, deep, sparse, full]
    n, middle, m = rng.integers(2, 4, 3).tolist()
    error = ERRORS[seed % len(ERRORS)]
    first = shapes[seed // 2 % len(shapes)](rng, n, middle)
    second = pick(rng, shapes)(rng, middle, m)
    if error == "binary_cross_entropy":
        second >>= para.activation("sigmoid", R(m))
    hosted = seed % 6 == 1
    if rng.random() < 0.3 and not hosted:
        learner = rule(rng, named=layered, error=error)(first >> second)
    else:
        aligns = not layered and "scale" not in first.parts and rng.random() < 0.4
        front = rule(rng, plr.rules.FeedbackAlignment if aligns else plr.Backprop, layered)(first)
        if rng.random() < 0.2:
            front = front.freeze()
        if hosted:
            front >>= host(middle)
        given = None if layered else pick(rng, [None, None, "quadratic", "product"])
        learner = front >> rule(rng, named=layered, error=error, input_error=given)(second)
    return learner, pick(rng, [1, 3, 3, 4])


def settings(learner, seed):
    """Every way that this case must run. Sharding is slow to compile, so few cases try it."""
    found = [{"backend": "xla"}] + [{"devices": "all"}] * (seed % 3 == 1)
    if seed % 2 == 0:
        return [*found, {"backend": "native"}]
    explanation = plr.Model(learner).explain()
    if explanation.backend == "native":
        return [*found, {"backend": "native"}]
    assert re.search("|".join(NOT_NATIVE), explanation.reason), explanation.reason
    return found


@pytest.fixture(autouse=True)
def early_rewrites(monkeypatch):
    monkeypatch.setattr(neurons, "FEWEST_IN_A_CIRCUIT", 4)
    monkeypatch.setattr(repeats, "FEWEST_LAYERS", 3)


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_every_back_end_agrees_with_the_plain_sweep(seed, x64):
    learner, batch_size = case(seed)
    weights = [1, 0, 2.5, 1, 3, 0.5] if seed % 4 >= 2 and seed % 6 != 1 else None
    assert_like_sweep(learner, *settings(learner, seed), batch_size=batch_size, weights=weights)


def test_the_cases_reach_every_back_end_and_rewrite():
    text = ""
    for seed in SEEDS:
        learner, _ = case(seed)
        for setting in settings(learner, seed):
            explanation = plr.Model(learner, **setting).explain()
            text += explanation.reason + repr(set(explanation.parts.values()))
    for word in ("native", "xla", "host", "devices", "dense layer", "circuit", "like layers"):
        assert word in text
