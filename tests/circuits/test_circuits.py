"""Circuits, against the definition of a slope over ℤ₂: flip one bit, and see what flips."""

import itertools
import pickle
import subprocess
import sys

import circuit
import jax
import numpy as np
import pytest
from drawing.reading import Reading

import paralearn as plr
from paralearn.circuits import Bits, and_, copy, join, lookup, not_, or_, parameter, split, xor
from paralearn.protocol import Batch, Sweep

WIRE = plr.identity(Bits(1))
TABLE = np.random.default_rng(0).integers(2, size=(8, 2))
PAIRS = [[0, 0], [0, 1], [1, 0], [1, 1]]


def words(n):
    return np.array(list(itertools.product([0, 1], repeat=n)), np.uint8)


def by_definition(function, a, b):
    """a ⊕ its slope, for a plain function of a list of bits."""
    output = np.array(function(*a))
    flips = (output ^ function(*(a ^ one)) for one in np.eye(len(a), dtype=np.uint8))
    return a ^ [np.sum(flip & (output ^ b)) % 2 for flip in flips]


def disagreements(f, function):
    """Every (a, b) on which f's request is not the definition's. Its outputs must all be right."""
    n, m = f.dom.size, f.cod.size
    A, B = np.split(words(n + m), [n], axis=1)
    sweep = Sweep(f.graph, requests=True)
    step = sweep.step(f.init(), (A,), (B,), Batch(len(A), np.float32, training=True))
    np.testing.assert_array_equal(step.values[f.graph.outputs[0]], [function(*a) for a in A])
    rows = zip(A, B, *sweep.request(step.values, step.messages), strict=True)
    return [(a.tolist(), b.tolist()) for a, b, r in rows if any(r != by_definition(function, a, b))]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("f", "function"),
    [
        (not_(2), lambda a, b: [1 - a, 1 - b]),
        (split(2, 2) >> and_(2), lambda a, b, c, d: [a & c, b & d]),
        (split(1, 1) >> or_(), lambda a, b: [a | b]),
        (split(1, 1) >> xor(), lambda a, b: [a ^ b]),
        (copy(1, 3) >> join(1, 1, 1), lambda a: [a, a, a]),
        (split(1, 1) >> (WIRE @ copy(1, 0)), lambda a, b: [a]),
        (lookup(3, 2, TABLE), lambda a, b, c: TABLE[4 * a + 2 * b + c]),
        # No bit reaches both sides of an AND in these composites, so the chain rule holds.
        (
            split(1, 1, 1, 1) >> (or_() @ (xor() >> not_())) >> and_(),
            lambda a, b, c, d: [(a | b) & (1 ^ c ^ d)],
        ),
        (
            split(1, 1) >> (copy() @ WIRE) >> (WIRE @ and_()) >> xor(),
            lambda a, b: [a ^ (a & b)],
        ),
        (
            copy(2) >> (split(1, 1) @ split(1, 1)) >> (xor() @ and_()) >> join(1, 1),
            lambda a, b: [a ^ b, a & b],
        ),
    ],
)
def test_requests_are_those_of_the_definition(f, function):
    assert disagreements(f, function) == []


def test_the_chain_rule_fails_where_a_bit_reaches_both_sides_of_an_and():
    # a ∧ a is a, yet the two sides' slopes cancel, so it never asks for a flip.
    assert disagreements(copy() >> and_(), lambda a: [a]) == [([0], [1]), ([1], [0])]
    assert not plr.equivalent(copy() >> and_(), WIRE, steps=20).ok
    assert plr.equivalent(not_() >> not_(), WIRE, steps=20)


def test_a_parameter_takes_the_slope_of_the_whole_circuit():
    f = (parameter(2) @ plr.identity(Bits(2))) >> and_(2) >> split(1, 1) >> xor()
    for p, a, b in itertools.product(words(2), words(2), words(1)):
        expected = by_definition(lambda u, v, a=a: [(u & a[0]) ^ (v & a[1])], p, b)
        np.testing.assert_array_equal(
            f.update({"parameter": p[None]}, a, b)["parameter"], [expected]
        )


def test_one_row_sets_one_line_of_a_table():
    f, expected = lookup(3, 2, TABLE), TABLE.copy()
    expected[6] ^= [1, 0]
    np.testing.assert_array_equal(f.update(f.init(), [1, 1, 0], expected[6])["lookup"], expected)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["sweep", "xla"])
def test_the_rows_of_a_batch_vote_by_weight(backend):
    X, Y = np.array([0, 0, 0, 1, 1, 1]), np.array([1, 1, 0, 1, 0, 0])

    def table(X, Y, **options):
        model = plr.Model(lookup(1, start=[0, 0]), backend=backend)
        return model.fit(X, Y, **options).params["lookup"].ravel().tolist()

    assert table(X, Y) == [1, 0]
    weights = [1, 2, 3, 7, 3, 3]  # A tie on the first line keeps its bit.
    repeated = table(np.repeat(X, weights), np.repeat(Y, weights))
    assert table(X, Y, weights=weights) == repeated == [0, 1]


def test_a_function_of_wires_copies_bits_over_z2():
    @plr.diagram(Bits(2))
    def f(x):
        a, b = split(1, 1)(x)
        return xor()(a, and_()(a, b))

    assert disagreements(f, lambda a, b: [a ^ (a & b)]) == []


def test_a_step_computes_with_no_real_numbers():
    f = circuit.CIRCUIT >> copy() >> or_()

    def step(p, X, Y):
        return Sweep(f.graph).step(p, (X,), (Y,), Batch(2, np.float32, training=True)).params

    program = str(jax.make_jaxpr(step)(f.init(), words(4)[:2], words(1)))
    assert "u8[" in program and "f32[" not in program


@pytest.mark.slow
def test_a_circuit_loads_alone_and_trains_on(tmp_path):
    f = (parameter(1, [1]) @ lookup(2)) >> xor() >> copy() >> or_() >> split(1) >> not_()
    model = plr.Model(f).fit(PAIRS, [0, 1, 1, 0])
    model.save(tmp_path / "f")
    program = f"import paralearn as p; print(p.load('f').predict({PAIRS}).tolist())"
    alone = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert alone.strip() == str(model.predict(PAIRS).tolist())
    copies = model, plr.load(tmp_path / "f"), pickle.loads(pickle.dumps(model))
    first, *others = (m.fit(PAIRS, [1, 1, 0, 0], batch_size=1).params for m in copies)
    np.testing.assert_equal(others, [first, first])


@pytest.mark.slow
def test_a_circuit_passes_every_check():
    report = plr.check(lookup(2, 2) >> split(1, 1) >> and_())
    assert report.complete and {("lookup", "descent"), ("lookup", "weights")} < {*report.passed}


def test_gates_are_symbols_and_bits_are_digits():
    f = lookup(2, 2, PAIRS) >> split(1, 1) >> and_()
    picture = Reading(plr.draw(f, [1, 0], [1]))
    assert picture.texts("name") == ["lookup", "∧"] and "flipping bits" in picture.texts("note")
    assert sorted(picture.texts("asked")) == ["1", "1", "1", "11", "11"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plr.Model(not_(2)).predict([[0, 1], [1, 0.5]]), "X has 0.5 at row 1, column 1"),
        (lambda: plr.Model(not_()).fit([0, 1], [1, 256]), "Y has 256 at row 1"),
        (lambda: plr.Model(not_()).predict([np.nan]), "X has nan at row 0"),
        (lambda: not_(2).implement({}, [1]), r"shape \(1,\), but Bits\(2\) needs"),
        (lambda: not_(2) >> not_(3), r"gives Bits\(2\).*takes Bits\(3\)"),
        (lambda: Bits(0), "a number of bits must be"),
        (lambda: join(), "the width of each wire"),
        (lambda: lookup(40), "at most 24"),
        (lambda: lookup(2, 2, [0, 1, 1, 0]), r"has shape \(4,\), not \(4, 2\)"),
        (lambda: lookup(1, 1, [0, 2]), "must be 2 0s and 1s"),
        (lambda: plr.Model(lookup(1), params={"lookup": np.uint8([[0], [2]])}), "neither 0 nor 1"),
        (lambda: plr.Model(lookup(1), params={"lookup": np.ones((2, 1))}), "float64 entries"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.slow
def test_the_example():
    scores = circuit.run(seeds=range(3))
    assert np.mean(scores["circuit"]) >= 0.95 > np.mean(scores["circuit, untrained"])
