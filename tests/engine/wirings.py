"""Networks wired from scalar generators in several ways, and a comparison with the plain sweep."""

import contextlib
import functools
import operator

import jax
import numpy as np

import paralearn as plr
from paralearn import R, para

ONE = R(1)


def tensor(diagrams):
    return functools.reduce(operator.matmul, diagrams)


def chain(diagrams):
    return functools.reduce(operator.rshift, diagrams)


def neuron(n, sigma="tanh", biased=True, binary=False):
    """Example 5.3, with one n-ary μ or a chain of binary ones."""
    terms = tensor([para.scale()] * n + [para.bias()] * biased)
    count = n + biased
    if binary:
        sums = (para.add(ONE) @ plr.identity(ONE ** (k - 2)) for k in range(count, 1, -1))
        total = chain([terms, *sums])
    else:
        total = terms >> para.add(ONE, count)
    return total >> para.activation(sigma, ONE) if sigma else total


def by_vectors(n, m, **options):
    """A full layer that copies its whole input for each neuron."""
    return para.copy(R(n), m) >> tensor([neuron(n, **options)] * m)


def by_scalars(n, m, **options):
    """A full layer that copies each input on its own, and then swaps the copies into place."""
    order = [source * m + target for target in range(m) for source in range(n)]
    copies = tensor([para.copy(ONE, m)] * n) >> plr.permute(ONE ** (n * m), order)
    return copies >> tensor([neuron(n, **options)] * m)


def by_edges(n, neurons, outputs, lift=lambda f: f):
    """Any network. Each neuron is (sources, σ, biased), and is numbered after the n inputs."""
    uses = np.bincount([*(s for sources, _, _ in neurons for s in sources), *outputs])
    wiring, spare = plr.Wiring(ONE**n), []

    def share(wire):
        count = uses[len(spare)] if len(spare) < len(uses) else 0
        spare.append(list(wiring.add(lift(para.copy(ONE, count)), wire)))

    for wire in wiring.inputs:
        share(wire)
    for sources, sigma, biased in neurons:
        empty = not sources and not biased
        cell = para.zero(ONE) if empty else neuron(len(sources), sigma, biased)
        share(*wiring.add(lift(cell), *(spare[s].pop() for s in sources)))
    return wiring.finish(*(spare[value].pop() for value in outputs))


def rows_for(learner, rows):
    """Inputs, and labels that suit every stock error."""
    rng, size = np.random.default_rng(0), learner.cod.size
    X, Y = rng.normal(size=(rows, learner.dom.size)), rng.uniform(0.1, 0.9, (rows, size))
    return X, Y / Y.sum(axis=1, keepdims=True) if size > 1 else Y


def start_of(learner, seed=0):
    """A float64 parameter in which no two numbers are alike, biases included."""
    wide = jax.tree.map(lambda x: x.astype(float) if x.dtype.kind == "f" else x, learner.init(seed))
    size = len(learner.to_vector(wide))
    return (
        learner.from_vector(np.random.default_rng(seed).uniform(-0.7, 0.7, size)) if size else wide
    )


def assert_same_params(found, wanted, tolerance=1e-9):
    assert list(found) == list(wanted)
    assert jax.tree.structure(found) == jax.tree.structure(wanted)
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(wanted), strict=True):
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, strict=True)


@contextlib.contextmanager
def compiling_quickly():
    """These programs take far longer to optimise than to run."""
    jax.config.update("jax_disable_most_optimizations", True)
    try:
        yield
    finally:
        jax.config.update("jax_disable_most_optimizations", False)


@compiling_quickly()
def assert_like_sweep(learner, *settings, batch_size=3, rows=6, params=None, weights=None):
    """Train under each setting of `Model`, and compare all state, the loss and the predictions."""
    X, Y = rows_for(learner, rows)
    params = start_of(learner) if params is None else params
    first = X[:batch_size]
    plain = plr.Model(learner, params=params, backend="sweep").fit(
        X, Y, 2, batch_size, weights=weights
    )
    assert not np.array_equal(learner.to_vector(plain.params), learner.to_vector(params))
    for setting in settings or [{"backend": "xla"}]:
        model = plr.Model(learner, params=params, **setting).fit(
            X, Y, 2, batch_size, weights=weights
        )
        assert_same_params(model.params, plain.params)
        np.testing.assert_allclose(*([r["loss"] for r in m.history] for m in (model, plain)), 1e-9)
        np.testing.assert_allclose(model.predict(first), plain.predict(first), 1e-9, 1e-9)
    return model


def hows(learner, backend="xla"):
    """All that `explain` says has become of the parts."""
    return {part.how for part in plr.Model(learner, backend=backend).explain().parts.values()}
