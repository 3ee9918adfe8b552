"""The paper's formulas, transcribed literally, on flat vectors. It shares no code with the library.

A learner is (P, I, U, r) with P = ℝᵏ, and a parametrised function is (P, I). Derivatives are taken
by the complex step, which is exact to rounding and owes nothing to JAX.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

cat = np.concatenate


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum()


# For each error: the total e(x, y) on a wire, and the inverse f_x(g) of ∂e/∂x(x, -).
ERRORS = {
    "quadratic": (lambda x, y: ((x - y) ** 2).sum() / 2, lambda x, g: x - g),
    "product": (lambda x, y: (x * y).sum(), lambda x, g: g),
    "binary_cross_entropy": (
        lambda x, y: -(y * np.log(x) + (1 - y) * np.log(1 - x)).sum(),
        lambda x, g: x - x * (1 - x) * g,
    ),
    "logistic": (lambda x, y: (np.log(1 + np.exp(x)) - x * y).sum(), lambda x, g: sigmoid(x) - g),
    "softmax": (lambda x, y: np.log(np.exp(x).sum()) - (x * y).sum(), lambda x, g: softmax(x) - g),
}


def gradient(function, x):
    return np.array([function(x + 1e-30j * unit).imag * 1e30 for unit in np.eye(len(x))])


@dataclass
class Function:
    """Definition 3.1: I: ℝᵏ × ℝⁿ → ℝᵐ."""

    k: int
    n: int
    m: int
    implement: Callable

    def __rshift__(f, g):
        return Function(
            f.k + g.k, f.n, g.m, lambda p, a: g.implement(p[f.k :], f.implement(p[: f.k], a))
        )

    def __matmul__(f, g):
        def implement(p, a):
            return cat([f.implement(p[: f.k], a[: f.n]), g.implement(p[f.k :], a[f.n :])])

        return Function(f.k + g.k, f.n + g.n, f.m + g.m, implement)


@dataclass
class Learner(Function):
    """Definition 2.1."""

    update: Callable
    request: Callable

    def __rshift__(f, g):
        if not isinstance(g, Learner):  # Bare wires serve in Para too.
            return Function.__rshift__(f, g)

        def s(p, a, c):
            return g.request(p[f.k :], f.implement(p[: f.k], a), c)

        def update(p, a, c):
            b = f.implement(p[: f.k], a)
            return cat([f.update(p[: f.k], a, s(p, a, c)), g.update(p[f.k :], b, c)])

        def request(p, a, c):
            return f.request(p[: f.k], a, s(p, a, c))

        return Learner(**vars(Function.__rshift__(f, g)), update=update, request=request)

    def __matmul__(f, g):
        if not isinstance(g, Learner):
            return Function.__matmul__(f, g)

        def both(left, right):
            return lambda p, a, b: cat(
                [left(p[: f.k], a[: f.n], b[: f.m]), right(p[f.k :], a[f.n :], b[f.m :])]
            )

        return Learner(
            **vars(Function.__matmul__(f, g)),
            update=both(f.update, g.update),
            request=both(f.request, g.request),
        )


def identity(n):
    return Learner(0, n, n, lambda p, a: a, lambda p, a, b: p, lambda p, a, b: b)


def swap(n, m):
    return Learner(
        0,
        n + m,
        n + m,
        lambda p, a: cat([a[n:], a[:n]]),
        lambda p, a, b: p,
        lambda p, a, b: cat([b[m:], b[:m]]),
    )


def backprop(f, step, error, input_error=None, alpha=lambda n: 1):
    """Theorem B.1, with the request divided by the domain's α."""
    e, inverse = ERRORS[error][0], ERRORS[input_error or error][1]

    def total(p, a, b):
        return alpha(f.m) * e(f.implement(p, a) + 0j, b)

    def update(p, a, b):
        return p - step * gradient(lambda p: total(p, a, b), p)

    def request(p, a, b):
        return inverse(a, gradient(lambda a: total(p, a, b), a) / alpha(f.n))

    return Learner(f.k, f.n, f.m, f.implement, update, request)


def layer(n, m, edges, sigma):
    """Proposition 4.2, with the weights by target and then by source."""
    edges = sorted(edges, key=lambda edge: edge[::-1])

    def implement(p, a):
        sums = [sum(p[e] * a[i] for e, (i, t) in enumerate(edges) if t == j) for j in range(m)]
        return sigma(np.array(sums) + p[len(edges) :])

    return Function(len(edges) + m, n, m, implement)


def dense(n, m):
    return Function(n * m + m, n, m, lambda p, a: p[: n * m].reshape(m, n) @ a + p[n * m :])


def fixed(n, m, function):
    return Function(0, n, m, lambda p, a: function(a))


def assert_agrees(f, literal, seed=0, low=-1.0):
    """Check a library diagram's I, and a learner's U and r, at a random point."""
    rng = np.random.default_rng(seed)
    v, a, b = (
        rng.uniform(lo, 1, n) for lo, n in ((-1, literal.k), (low, literal.n), (low, literal.m))
    )
    p = f.from_vector(v)
    pairs = [(f.implement(p, a), literal.implement(v, a))]
    if isinstance(literal, Learner):
        pairs.append((f.to_vector(f.update(p, a, b)), literal.update(v, a, b)))
        pairs.append((f.request(p, a, b), literal.request(v, a, b)))
    for found, expected in pairs:
        found = cat([np.zeros(0), *found]) if isinstance(found, tuple) else found
        assert found.shape == expected.shape
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-10)
