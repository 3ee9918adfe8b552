"""Hypothesis strategies for random diagrams, each paired with its literal twin from the oracle."""

import functools
from typing import Any, NamedTuple

import numpy as np
import oracle
from hypothesis import strategies as st

import paralearn as plr
from paralearn import R, para

sizes = st.integers(1, 3)


class Twin(NamedTuple):
    ours: Any
    literal: Any

    def __rshift__(self, other):
        return Twin(self.ours >> other.ours, self.literal >> other.literal)

    def __matmul__(self, other):
        return Twin(self.ours @ other.ours, self.literal @ other.literal)


def identity(n):
    return Twin(plr.identity(R(n)), oracle.identity(n))


def swap(n, m):
    return Twin(plr.swap(R(n), R(m)), oracle.swap(n, m))


def dense(n, m):
    return Twin(para.dense(n, m), oracle.dense(n, m))


def tanh(n):
    return Twin(para.activation("tanh", R(n)), oracle.fixed(n, n, np.tanh))


def sigmoid(n):
    return Twin(para.activation("sigmoid", R(n)), oracle.fixed(n, n, oracle.sigmoid))


def copy(n):
    return Twin(para.copy(R(n)), oracle.fixed(n, 2 * n, lambda a: np.concatenate([a, a])))


def add(n):
    return Twin(para.add(R(n)), oracle.fixed(2 * n, n, lambda a: a[:n] + a[n:]))


def backprop(f, error="quadratic", step=0.1):
    return Twin(plr.Backprop(step, error)(f.ours), oracle.backprop(f.literal, step, error))


@functools.cache
def arbitrary(n, m, seed):
    """A learner that owes nothing to derivatives: I, U and r are unrelated random maps."""
    rng = np.random.default_rng(seed)
    i, u, r = (rng.normal(size=s) for s in ((m, 2 + n), (2, 2 + n + m), (n, 2 + n + m)))
    functions = (
        lambda p, a: np.sin(i @ np.concatenate([p, a])),
        lambda p, a, b: np.sin(u @ np.concatenate([p, a, b])),
        lambda p, a, b: np.sin(r @ np.concatenate([p, a, b])),
    )
    ours = plr.Learner(R(n), R(m), lambda seed: np.zeros(2), *functions)
    return Twin(ours, oracle.Learner(2, n, m, *functions))


@st.composite
def _diagrams(draw, leaves, n, m, depth):
    shape = draw(st.sampled_from(["series", "parallel", "swap", "leaf"] if depth else ["leaf"]))
    inner = functools.partial(_diagrams, leaves, depth=depth - 1)
    if shape == "series":
        k = draw(sizes)
        return draw(inner(n, k)) >> draw(inner(k, m))
    if shape == "parallel" and min(n, m) > 1:
        i, j = draw(st.integers(1, n - 1)), draw(st.integers(1, m - 1))
        return draw(inner(i, j)) @ draw(inner(n - i, m - j))
    if shape == "swap" and n > 1:
        i = draw(st.integers(1, n - 1))
        return swap(i, n - i) >> draw(inner(n, m))
    return draw(leaves(n, m))


def _para_leaves(n, m):
    skip = copy(n) >> (tanh(n) @ identity(n)) >> add(n)
    return st.sampled_from([dense(n, m) >> tanh(m), dense(n, m), skip >> dense(n, m)])


def _learner_leaves(n, m):
    host = st.integers(0, 3).map(lambda seed: arbitrary(n, m, seed))
    return host | st.just(backprop(dense(n, m) >> tanh(m)))


def paras(n, m, depth=2):
    return _diagrams(_para_leaves, n, m, depth)


def learners(n, m, depth=2):
    return _diagrams(_learner_leaves, n, m, depth)


def chains(arrows, length, depth=2):
    """Lists of arrows that compose."""
    widths = st.lists(sizes, min_size=length + 1, max_size=length + 1)
    return widths.flatmap(
        lambda w: st.tuples(*(arrows(w[i], w[i + 1], depth) for i in range(length)))
    )
