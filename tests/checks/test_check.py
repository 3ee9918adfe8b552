"""`check` finds each planted fault, names its part, and leaves sound parts alone."""

import threading
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import optax
import pytest

import paralearn as plr
from paralearn import R, para
from paralearn.protocol import Function, Part, Slope, row_mean

WORD, LABEL = plr.Set("word"), plr.Set("label")
LAYER = para.dense(3, 3) >> para.activation("tanh", R(3))


def linear(**changes):
    """A sound learner in plain Python, or one with some functions replaced."""
    functions = {
        "init": lambda seed: np.random.default_rng(seed).normal(size=(3, 3)) / 2,
        "implement": lambda p, a: a @ p,
        "update": lambda p, a, b: p - 0.05 * np.outer(a, a @ p - b),
        "request": lambda p, a, b: a - p @ (a @ p - b),
    }
    return plr.Learner(R(3), R(3), name="mine", **functions | changes)


def lookup(update=lambda p, a, b: {**p, a: b}):
    return plr.Learner(
        WORD, LABEL, lambda seed: {}, lambda p, a: p.get(a, "?"), update, name="table"
    )


def found(report):
    return {(failure.part, failure.check) for failure in report.failures}


def update_in_place(p, a, b):
    p -= 0.05 * np.outer(a, a @ p - b)
    return p


def request_in_place(p, a, b):
    a -= p @ (a @ p - b)
    return a


def update_clearing_target(p, a, b):
    b -= a @ p
    return p + 0.05 * np.outer(a, b)


def noise(*shape):
    return 1e-3 * np.random.default_rng().normal(size=shape)


FAULTS = [
    ("arguments", "update changes its argument p", {"update": update_in_place}),
    ("arguments", "request changes its argument a", {"request": request_in_place}),
    ("arguments", "update changes its argument b", {"update": update_clearing_target}),
    ("randomness", "its init", {"init": lambda seed: noise(3, 3)}),
    ("randomness", "its implement", {"implement": lambda p, a: a @ p + noise(3)}),
    ("randomness", "its request", {"request": lambda p, a, b: a + noise(3)}),
    (
        "randomness",
        "its update",
        {"update": lambda p, a, b: p - 0.05 * np.outer(a, a @ p - b) + noise(3, 3)},
    ),
    ("types", "its output has shape (2,)", {"implement": lambda p, a: (a @ p)[:2]}),
    ("types", "must hold real numbers", {"request": lambda p, a, b: "left"}),
    ("types", "returned None", {"update": lambda p, a, b: None}),
    ("finite", "its output", {"implement": lambda p, a: np.sqrt(a @ p)}),
    ("finite", "its request", {"request": lambda p, a, b: a / 0}),
    ("finite", "its updated state", {"update": lambda p, a, b: p * np.nan}),
    ("runs", "KeyError", {"update": lambda p, a, b: {}["W"]}),
    ("runs", "its init: ZeroDivisionError", {"init": lambda seed: 1 / 0}),
    ("batches", "its implement", {"batch_implement": lambda p, A: A @ p.T}),
    ("batches", "its implement", {"batch_implement": lambda p, A: (A @ p)[::-1]}),
    (
        "batches",
        "its request",
        {"batch_request": lambda p, A, B: A - (A @ p - B) @ p.T / len(A)},
    ),
    ("batches", "on one row", {"batch_update": lambda p, A, B: p - 0.04 * A.T @ (A @ p - B)}),
    (
        "batches",
        "each row in turn",
        {"batch_update": lambda p, A, B: p - 0.05 * np.outer(A[0], A[0] @ p - B[0])},
    ),
    ("descent", "moves away", {"update": lambda p, a, b: p + 0.01 * np.outer(a, a @ p - b)}),
    ("descent", "moves away", {"update": lambda p, a, b: p + 1}),
]


@pytest.mark.slow
@pytest.mark.parametrize(("check", "words", "changes"), FAULTS)
def test_a_planted_fault_is_the_only_failure(check, words, changes):
    report = plr.check(linear().named("front") >> linear(**changes) >> linear().named("back"))
    assert not report.ok
    assert not report
    assert found(report) == {("mine", check)}
    assert words in report.failures[0].problem
    assert f"FAILED mine: {check}" in str(report)


def test_a_counterexample_reproduces_the_failure():
    f = linear(update=lambda p, a, b: p + 0.01 * np.outer(a, a @ p - b))
    example = plr.check(f).failures[0].counterexample
    p, a, b = {"mine": example["p"]}, example["a"], example["b"]
    before, after = (np.linalg.norm(f.implement(q, a) - b) for q in (p, f.update(p, a, b)))
    assert after > before

    rare = linear(implement=lambda p, a: a @ p if a[0] < 1 else a * np.inf)
    assert plr.check(rare).failures[0].counterexample["a"][0] >= 1


def test_every_faulty_part_is_reported():
    broken = linear(implement=lambda p, a: 1 / 0).named("first")
    report = plr.check(broken >> linear(update=update_in_place).named("second"))
    assert found(report) == {("first/mine", "runs"), ("second/mine", "arguments")}
    assert {skip.part for skip in report.skipped} == {"first/mine", "second/mine"}


def test_a_fault_that_a_blank_first_state_hides():
    f = linear(init=lambda seed: np.zeros((3, 3)), batch_implement=lambda p, A: A @ p.T)
    assert found(plr.check(f)) == {("mine", "batches")}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"batch_implement": lambda p, A: A @ p},
        {"batch_update": lambda p, A, B: p - 0.05 * A.T @ (A @ p - B) / len(A)},
    ],
)
def test_sound_plain_learners_pass(changes, seed):
    report = plr.check(linear(**changes), seed=seed)
    assert (report.ok, report.failures, report.skipped, str(report)) == (True, (), (), "ok")


def test_a_generator_in_the_state_must_not_be_advanced_in_place():
    def make(draw):
        return plr.Learner(
            R(1), R(1), np.random.default_rng, lambda p, a: a, request=lambda p, a, b: b + draw(p)
        )

    assert found(plr.check(make(lambda p: p.normal()))) == {("learner", "arguments")}
    assert plr.check(make(lambda p: 0)).ok


def test_a_state_that_cannot_be_read_is_said_to_be():
    f = plr.Learner(R(1), R(1), lambda seed: threading.Lock(), lambda p, a: a)
    report = plr.check(f)
    assert report.ok
    assert {skip.check for skip in report.skipped} == {"arguments", "descent"}


def test_sets_are_skipped_without_examples_and_checked_with_them():
    def in_place(p, a, b):
        p[a] = b
        return p

    blind = plr.check(lookup(in_place))
    assert blind.ok and not (blind or blind.complete or blind.passed or blind.holds)
    assert str(blind).startswith("1 skipped")
    assert [(skip.part, skip.check) for skip in blind.skipped] == [("table", "all")]
    assert "pass examples" in str(blind)

    words, labels = ["cat", "oak"], ["animal", "tree"]
    assert found(plr.check(lookup(in_place), words, labels)) == {("table", "arguments")}
    sound = plr.check(lookup(), words, labels)
    assert sound and not sound.complete
    assert sound.holds["arguments"] and "descent" not in sound.holds
    assert ("table", "descent") not in sound.passed
    assert [skip.check for skip in sound.skipped] == ["descent"]


def test_numeric_parts_behind_an_unsampled_set_are_still_checked():
    count = plr.Learner(WORD, R(3), implement=lambda p, a: np.full(3, len(a)), name="count")
    assert found(plr.check(count >> linear(update=update_in_place))) == {("mine", "arguments")}


def test_examples_keep_a_part_within_its_domain():
    log = plr.Learner(R(3), R(3), implement=lambda p, a: np.log(a), name="log")
    assert found(plr.check(log)) == {("log", "finite")}
    assert plr.check(log, np.full((5, 3), 2.0)).ok


@dataclass(frozen=True)
class Double(Part):
    """Written on the protocol. With `averages` it wrongly divides its slopes by the rows."""

    averages: bool = False
    scribbles: bool = False
    dom = cod = R(3)
    name = "double"
    stateless = True

    def forward(self, state, inputs, batch):
        if self.scribbles:
            return (np.multiply(inputs[0], 2, out=inputs[0]),), None
        return (2 * inputs[0],), None

    def backward(self, state, residual, feedback):
        return None, [Slope(2 * feedback.slopes[0] / (feedback.rows if self.averages else 1))]


def test_parts_on_the_protocol():
    assert plr.check(plr.Learner.of(Double())).ok
    assert found(plr.check(plr.Learner.of(Double(averages=True)))) == {("double", "batches")}
    X = np.ones((40, 3), np.float32)
    assert found(plr.check(plr.Learner.of(Double(scribbles=True)), X)) == {("double", "arguments")}
    assert (X == 1).all()


def test_weights_are_tried_where_a_part_says_that_it_uses_them():
    def report(share):
        def update(p, a, b, weight):
            return p - 0.05 * share(weight) * np.outer(a, a @ p - b)

        return plr.check(linear(update=update, uses_weights=True))

    assert report(lambda weight: weight).holds["weights"]
    assert found(report(lambda weight: 1)) == {("mine", "weights")}
    assert "weights" not in plr.check(linear()).names


def test_weights_must_leave_requests_alone():
    @dataclass(frozen=True)
    class Leaky(Double):
        stateless, uses_weights = False, True

        def init(self, seed):
            return 0

        def backward(self, state, residual, feedback):
            weights = 1 if feedback.weights is None else feedback.weights[:, None]
            return state, [Slope(2 * weights * feedback.slopes[0])]

    (failure,) = plr.check(plr.Learner.of(Leaky())).failures
    assert failure.check == "weights" and "change its requests" in failure.problem


@dataclass(frozen=True)
class Centre(Function):
    """Subtracts a running mean."""

    uses_weights: bool = True
    rate: float = 0.1
    dom = cod = R(3)
    name, buffer_keys = "centre", ("mean",)

    def init(self, seed):
        return {"mean": np.zeros(3, np.float32)}

    def forward(self, state, inputs, batch):
        gaps = inputs[0] - state["mean"]
        return (gaps,), {"mean": state["mean"] + self.rate * row_mean(gaps, batch.weights)}


@pytest.mark.slow
def test_buffers_are_tried_where_a_part_has_them():
    @dataclass(frozen=True)
    class Resetting(Centre):
        def move(self, weights, step):
            return self.init(0)

    assert plr.check(plr.Para.of(Centre())).holds["buffers"]
    assert found(plr.check(plr.Para.of(Resetting()))) == {("centre", "buffers")}
    assert found(plr.check(plr.Para.of(Centre(uses_weights=False)))) == {("centre", "weights")}
    assert [skip.check for skip in plr.check(plr.Para.of(Centre(rate=0))).skipped] == ["buffers"]


def test_random_numbers_baked_into_compiled_code():
    f = plr.Learner(
        R(1),
        R(1),
        implement=lambda p, a: a,
        request=lambda p, a, b: b + jnp.asarray(noise(1)),
        traceable=True,
    )
    assert found(plr.check(f)) == {("learner", "randomness")}


@pytest.mark.slow
def test_gradient_ascent_and_a_wild_step_fail():
    assert found(plr.check(plr.Backprop(optimizer=optax.scale(0.1))(LAYER))) == {
        ("dense", "descent")
    }
    assert found(plr.check(plr.Backprop(50.0)(para.dense(3, 3)))) == {("dense", "descent")}


def test_a_fault_between_sound_parts_is_found():
    # Cross entropy is not defined where a dense layer's output leaves (0, 1).
    report = plr.check(plr.Backprop(error="binary_cross_entropy")(para.dense(3, 3)))
    assert found(report) == {("dense", "finite")}


def test_a_model_is_checked_at_its_parameters_and_left_alone():
    f = linear(implement=lambda p, a: a @ p * (np.nan if p[0, 0] == 7 else 1))
    model = plr.Model(f, params={"mine": np.full((3, 3), 7.0)})
    assert plr.check(f).ok
    assert found(plr.check(model)) == {("mine", "finite")}
    assert (model.params["mine"] == 7).all()


def test_bad_arguments():
    with pytest.raises(TypeError, match="check takes a Learner, a Para or a Model"):
        plr.check(plr.NNet.full(2, 2))
    with pytest.raises(ValueError, match=r"X has shape \(4, 2\)"):
        plr.check(linear(), np.zeros((4, 2)))
    with pytest.raises(ValueError, match="X is missing"):
        plr.check(linear(), Y=np.zeros((4, 3)))
