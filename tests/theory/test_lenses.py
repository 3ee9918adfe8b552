import collections
import dataclasses

import numpy as np
import pytest
from theory.arbitrary import R2, arbitrary

import paralearn as plr
from paralearn.theory import Span, check_lens, field, lens

RECORD = plr.Set("record")
Pair = collections.namedtuple("Pair", "x y")


@dataclasses.dataclass(frozen=True)
class Point:
    x: float
    y: str


def chain(learners, a):
    """The point of a series of spans that lies over `a`."""
    point = []
    for f in learners:
        point.append((f.init(), a))
        a = f.implement(f.init(), a)
    return tuple(point)


def assert_same_step(span, point, f, a, c):
    """The span's right leg at `point` is f's I and (U, r) at its first parameter and `a`."""
    p = f.init()
    np.testing.assert_allclose(span.left.implement({}, point), a, atol=1e-12)
    np.testing.assert_allclose(span.right.implement({}, point), f.implement(p, a), atol=1e-12)
    put = span.right.request({}, point, c)
    np.testing.assert_allclose(span.left.implement({}, put), f.request(p, a, c), atol=1e-12)
    states = {name: state for params, _ in put for name, state in params.items()}
    for name, state in f.update(p, a, c).items():
        np.testing.assert_allclose(states[name], state, atol=1e-12)


@pytest.mark.parametrize("seed", range(0, 15, 3))
def test_learn_to_spans_is_a_monoidal_functor(seed, x64):
    f, g, h = (arbitrary(seed + i) for i in range(3))
    F, G, H = map(Span.of, (f, g, h))
    a, b, c, d = np.random.default_rng(seed).normal(size=(4, 2))
    for span in ((F >> G) >> H, F >> (G >> H)):
        assert_same_step(span, chain([f, g, h], a), f >> g >> h, a, c)
    assert_same_step(F @ G, chain([f], a) + chain([g], b), f @ g, (a, b), (c, d))
    # The functor on a composite, against the composite of its images.
    whole = Span.of(f >> g).right.request({}, ((f >> g).init(), a), c)
    np.testing.assert_allclose((F >> G).right.request({}, chain([f, g], a), c)[0][1], whole[1])


def test_identities_and_joined_wires(x64):
    f, g, h = arbitrary(0), arbitrary(1), arbitrary(2, plr.R(4))
    a, b, c = np.random.default_rng(0).normal(size=(3, 2))
    span = Span.identity(R2) >> Span.of(f) >> Span.identity(R2)
    point = a, (f.init(), a), f.implement(f.init(), a)
    np.testing.assert_allclose(span.right.request({}, point, c)[0], f.request(f.init(), a, c))
    middle = np.hstack((f @ g).implement((f @ g).init(), (a, b)))
    point = chain([f], a) + chain([g], b) + chain([h], middle)
    assert_same_step((Span.of(f) @ Span.of(g)) >> Span.of(h), point, (f @ g) >> h, (a, b), c)


def test_left_legs_obey_every_law_and_puts_stay_in_the_pullback(x64):
    f, g = arbitrary(0), arbitrary(1)
    inputs = np.random.default_rng(0).normal(size=(3, 2))
    assert check_lens(Span.of(f).left, [chain([f], a)[0] for a in inputs], samples=3)
    span, points = Span.of(f) >> Span.of(g), [chain([f, g], a) for a in inputs]
    assert check_lens(span.left, points, samples=3)
    (p, a), (_, b) = span.right.request({}, points[0], inputs[1])
    np.testing.assert_allclose(b, f.implement(p, a))
    with pytest.raises(ValueError, match="not in the pullback: span 0 gives"):
        span.right.implement({}, (points[0][0], points[1][1]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("error", "rests"),
    [("quadratic", True), ("binary_cross_entropy", True), ("product", False), ("logistic", False)],
)
def test_a_gradient_learner_obeys_at_most_getput(error, rests):
    f = plr.Backprop(0.5, error)(plr.Implementation("sigmoid")(plr.NNet.full(2, 2)))
    values = np.random.default_rng(0).uniform(0.1, 0.9, (4, 2)).astype(np.float32)
    laws = check_lens(Span.of(f).right, [(f.init(), a) for a in values], values, samples=2)
    assert laws.holds == {"GetPut": rests, "PutGet": False, "PutPut": False}
    assert not laws


def test_each_law_can_fail_alone():
    numbers, pairs = plr.Set("number"), plr.Set("pair")
    sources = [(1, 0), (2, 5), (4, 1)]

    def failures(put):
        laws = check_lens(lens(pairs, numbers, lambda s: s[0], put), sources, [1, 2, 3])
        return laws.counterexamples

    assert not failures(lambda s, b: (b, s[1]))
    assert [*failures(lambda s, b: (b, 0))] == ["GetPut"]
    assert [*failures(lambda s, b: s)] == ["PutGet"]
    ((law, (arguments, left, right)),) = failures(lambda s, b: (b, s[1] + (b != s[0]))).items()
    assert (law, left[0], right[0]) == ("PutPut", arguments["b′"], arguments["b′"])
    assert left[1] > right[1]


def test_a_seam_whose_error_is_inferred_is_refused():
    dense = plr.para.dense(2, 2)
    f = plr.Backprop(error="softmax")(dense)
    with pytest.raises(
        plr.CompositionError, match=r"softmax.*quadratic.*compose the learners first"
    ):
        Span.of(f) >> Span.identity(R2) >> Span.of(f)
    g = plr.Backprop(error="softmax", input_error="softmax")(dense)
    a, c = np.float32([[1, 2], [0, 1]])
    point = (f.init(), a), (g.init(), f.implement(f.init(), a))
    put = (Span.of(f) >> Span.of(g)).right.request({}, point, c)
    p = dict(zip(["dense", "dense_2"], [f.init()["dense"]] * 2, strict=True))
    np.testing.assert_allclose(put[0][1], (f >> f).request(p, a, c), atol=1e-6)


@pytest.mark.parametrize(
    ("record", "key", "changed"),
    [
        ({"x": 0.1, "y": "a"}, "x", {"x": 2.5, "y": "a"}),
        (Point(0.1, "a"), "x", Point(2.5, "a")),
        (Pair(1, "a"), "x", Pair(2.5, "a")),
        (("a", 0.1), 1, ("a", 2.5)),
        (["a", 0.1], 1, ["a", 2.5]),
    ],
)
def test_a_field_is_a_lawful_lens_that_copies_its_record(record, key, changed):
    f, before = field(RECORD, key, plr.R(1)), repr(record)
    assert repr(f.request({}, record, [2.5])) == repr(changed)
    assert check_lens(f, [record], samples=3)
    assert repr(record) == before


def test_a_field_trains_and_saves_with_the_part_behind_it(tmp_path):
    X = np.random.default_rng(0).normal(size=(8, 2))
    records, part = [{"x": x} for x in X], plr.Backprop(0.1)(plr.para.dense(2, 2))
    plr.Model(field(RECORD, "x", R2) >> part).fit(records, -X).save(tmp_path / "m")
    expected = plr.Model(part).fit(X, -X).predict(X)
    np.testing.assert_allclose(plr.load(tmp_path / "m").predict(records), expected, atol=1e-6)


def test_bad_lenses_and_records_are_refused():
    f = field(RECORD, "x", R2)
    with pytest.raises(plr.PartError, match=r"has no field 'x'; its fields are \['y'\]"):
        f.implement({}, {"y": 1})
    with pytest.raises(plr.PartError, match=r"the field 'x' has shape \(3,\), but R\(2\)"):
        f.implement({}, {"x": [1, 2, 3]})
    with pytest.raises(plr.PartError, match="has no field '__class__'"):
        field(RECORD, "__class__", RECORD).implement({}, Point(1, "a"))
    with pytest.raises(ValueError, match=r"cannot be sampled; pass some of its values as sources"):
        check_lens(f)
    with pytest.raises(ValueError, match="not a lens, because 'f0' has a parameter"):
        check_lens(arbitrary(0))
    with pytest.raises(plr.CompositionError, match="must start from one apex"):
        Span(f, plr.identity(R2))
    with pytest.raises(plr.CompositionError, match=r"gives R\(2\).*takes Set"):
        Span.identity(R2) >> Span(f, f) >> Span(plr.identity(RECORD), f)
