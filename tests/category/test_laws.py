"""Each law's one side is built by the library, and its other by the paper's literal formulas."""

import functools
import itertools
import operator

import arrows
import numpy as np
import oracle
import pytest
from arrows import chains, learners, paras, sizes
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import assert_agrees

import paralearn as plr
from paralearn import R, para

pytestmark = pytest.mark.usefixtures("x64")
both = pytest.mark.parametrize("category", [learners, paras])


def assert_same(ours, twin):
    """`ours` agrees with the literal twin of the law's other side, and so does that side."""
    assert_agrees(ours, twin.literal)
    assert_agrees(twin.ours, twin.literal)


@pytest.mark.slow
@both
@given(data=st.data())
def test_identity(category, data):
    (f,) = data.draw(chains(category, 1))
    assert_same(plr.identity(R(f.literal.n)) >> f.ours >> plr.identity(R(f.literal.m)), f)
    assert_same(plr.identity(R(0)) @ f.ours @ plr.identity(R(0)), f)


@pytest.mark.slow
@both
@given(data=st.data())
def test_associativity(category, data):
    f, g, h = data.draw(chains(category, 3, depth=1))
    assert_same((f.ours >> g.ours) >> h.ours, f >> (g >> h))
    assert_same((f.ours @ g.ours) @ h.ours, f @ (g @ h))


def reordered(twin, blocks, order):
    """The same literal arrow, with the blocks of its parameter listed in another order."""
    starts = list(itertools.accumulate(blocks, initial=0))
    forth = np.concatenate([np.arange(starts[i], starts[i + 1]) for i in order]).astype(int)
    back, f = np.argsort(forth), twin.literal
    moved = oracle.Function(f.k, f.n, f.m, lambda p, a: f.implement(p[back], a))
    if not isinstance(f, oracle.Learner):
        return moved
    return oracle.Learner(
        **vars(moved),
        update=lambda p, a, b: f.update(p[back], a, b)[forth],
        request=lambda p, a, b: f.request(p[back], a, b),
    )


@pytest.mark.slow
@both
@given(data=st.data())
def test_interchange(category, data):
    (f, g), (h, k) = (data.draw(chains(category, 2, depth=1)) for _ in range(2))
    blocks = [arrow.literal.k for arrow in (f, g, h, k)]
    literal = reordered((f >> g) @ (h >> k), blocks, [0, 2, 1, 3])
    assert_agrees((f.ours @ h.ours) >> (g.ours @ k.ours), literal)


@both
@given(data=st.data())
def test_symmetry(category, data):
    (f,), (g,) = (data.draw(chains(category, 1, depth=1)) for _ in range(2))
    n, m = f.literal.n, g.literal.n
    literal = reordered(arrows.swap(n, m) >> (g @ f), [g.literal.k, f.literal.k], [1, 0])
    assert_agrees((f.ours @ g.ours) >> plr.swap(f.ours.cod, g.ours.cod), literal)
    assert_agrees(plr.swap(R(n), R(m)) >> plr.swap(R(m), R(n)), oracle.identity(n + m))


def bimonoid_laws(mu, eta, delta, epsilon, one, none, cross):
    return [
        ((mu @ one) >> mu, (one @ mu) >> mu),
        ((eta @ one) >> mu, one),
        (cross >> mu, mu),
        (delta >> (delta @ one), delta >> (one @ delta)),
        (delta >> (epsilon @ one), one),
        (delta >> cross, delta),
        (mu >> delta, (delta @ delta) >> (one @ cross @ one) >> (mu @ mu)),
        (mu >> epsilon, epsilon @ epsilon),
        (eta >> delta, eta @ eta),
        (eta >> epsilon, none),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("error", ["quadratic", "product"])
@settings(max_examples=4)
@given(n=st.integers(1, 2), seed=st.integers(0, 99))
def test_bimonoid(error, n, seed):
    maps = para.add, para.zero, para.copy, para.discard
    ours = [plr.Backprop(0.1, error)(make(R(n))) for make in maps]
    wires = plr.identity(R(n)), plr.identity(R(0)), plr.swap(R(n), R(n))
    # Proposition 5.1, as corrected, and Remark 5.2.
    requests = {
        "quadratic": [
            lambda a, b: np.concatenate([b - a[n:], b - a[:n]]),
            lambda a, b: a,
            lambda a, b: b[:n] + b[n:] - a,
            lambda a, b: a,
        ],
        "product": [
            lambda a, b: np.concatenate([b, b]),
            lambda a, b: a,
            lambda a, b: b[:n] + b[n:],
            lambda a, b: 0 * a,
        ],
    }[error]
    functions = [
        arrows.add(n).literal,
        oracle.fixed(0, n, lambda a: np.zeros(n)),
        arrows.copy(n).literal,
        oracle.fixed(n, 0, lambda a: a[:0]),
    ]
    literal = [
        oracle.Learner(**vars(f), update=lambda p, a, b: p, request=lambda p, a, b, r=r: r(a, b))
        for f, r in zip(functions, requests, strict=True)
    ]
    literal_wires = oracle.identity(n), oracle.identity(0), oracle.swap(n, n)
    laws = zip(bimonoid_laws(*ours, *wires), bimonoid_laws(*literal, *literal_wires), strict=True)
    for (left, right), (literal_left, literal_right) in laws:
        assert_agrees(left, literal_right, seed)
        assert_agrees(right, literal_left, seed)


@pytest.mark.slow
@pytest.mark.parametrize("error", ["quadratic", "product", "logistic"])
@settings(max_examples=8)
@given(pair=chains(paras, 2))
def test_backprop_is_a_monoidal_functor(error, pair):
    f, g = pair
    rule = plr.Backprop(0.1, error)
    for join in (operator.rshift, operator.matmul):
        whole = oracle.backprop(join(f, g).literal, 0.1, error)
        assert_agrees(join(rule(f.ours), rule(g.ours)), whole)
        apart = join(*(oracle.backprop(h.literal, 0.1, error) for h in pair))
        assert_agrees(rule(join(f, g).ours), apart)
    assert_agrees(rule(plr.identity(R(2))), oracle.identity(2))


@pytest.mark.slow
@pytest.mark.parametrize("error", ["binary_cross_entropy", "softmax"])
@settings(max_examples=5)
@given(pair=chains(paras, 2, depth=1))
def test_backprop_is_a_functor_with_cross_entropy_and_alpha(error, pair):
    # One wire at each end, because α and softmax span a wire. The hidden ones leave (0, 1).
    f = arrows.identity(pair[0].literal.n) >> pair[0]
    g = pair[1] >> arrows.sigmoid(pair[1].literal.m)
    rule = plr.Backprop(0.1, error, alpha="mean")
    first = "quadratic" if error == "softmax" else error
    whole = oracle.backprop((f >> g).literal, 0.1, error, first, lambda n: 1 / n)
    assert_agrees(rule(f.ours) >> rule(g.ours), whole, low=0.05)


@st.composite
def networks(draw):
    widths = draw(st.lists(sizes, min_size=2, max_size=4))
    return [
        (n, m, draw(st.lists(st.tuples(st.integers(0, n - 1), st.integers(0, m - 1)), unique=True)))
        for n, m in itertools.pairwise(widths)
    ]


@settings(max_examples=10)
@given(layers=networks())
def test_implementation_is_a_functor(layers):
    functor, series = (
        plr.Implementation("tanh"),
        functools.partial(functools.reduce, operator.rshift),
    )
    nets = [plr.NNet.layer(*layer) for layer in layers]
    literal = series(oracle.layer(*layer, np.tanh) for layer in layers)
    assert_agrees(functor(series(nets)), literal)
    assert_agrees(series(map(functor, nets)), literal)
    assert_agrees(functor(plr.NNet.identity(2)), oracle.fixed(2, 2, lambda a: a))
