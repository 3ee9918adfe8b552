"""A wire, an error, a function, a part and a rule, written on public names alone."""

from dataclasses import dataclass
from typing import Annotated

import jax
import numpy as np
import pytest

import paralearn as plr
from paralearn import R, para, theory
from paralearn.protocol import (
    Editor,
    Error,
    Function,
    Gradient,
    Part,
    Positive,
    Request,
    Slope,
    Space,
    Whole,
    Wire,
    row_sums,
    saveable,
    weighted,
)


@saveable("outsider.shares")
@dataclass(frozen=True)
class Shares(Wire):
    """n numbers from 0 to 1."""

    n: Annotated[int, Whole(1)]

    def derive(self):
        return {"shape": (self.n,)}

    def flaw(self, batch, missing):
        return None if ((batch >= 0) & (batch <= 1)).all() else "a share outside [0, 1]"

    def sample(self, rng, rows, dtype):
        return rng.random((rows, self.n)).astype(dtype)


@saveable("outsider.spring")
@dataclass(frozen=True)
class Spring(Error):
    """½k(x - y)²."""

    k: Annotated[float, Positive()]
    name = "spring"
    separable = True

    def value(self, x, y):
        return row_sums(self.k / 2 * (x - y) ** 2)

    def slope(self, x, y):
        return self.k * (x - y)

    def request(self, x, slope):
        return x - slope / self.k


@saveable("outsider.squash")
@dataclass(frozen=True)
class Squash(Function):
    dom: R
    cod: Wire
    name, drawn_as, stateless = "squash", "ς", True

    def implement(self, state, inputs, batch):
        return (jax.nn.sigmoid(inputs[0]),)


theory.bound_of.register(Squash)(lambda function, weights: theory.LocalBound(0.25, 0.1))
theory.curvature_of.register(Spring)(lambda error, size: error.k)


@theory.neurons_of.register(Squash)
def _(function):
    return theory.Neurons(lambda n, m: Squash(R(n), R(m)))


@saveable("outsider.shift")
@dataclass(frozen=True)
class Shift(Part):
    """Adds an offset, which moves a share of the way toward what is requested. It is in NumPy."""

    rate: Annotated[float, Positive(1)] = 0.1
    dom = cod = R(3)
    name, learns_by, uses_weights = "shift", "averaging", True

    def init(self, seed):
        return np.zeros(3, np.float32)

    def forward(self, state, inputs, batch):
        return (inputs[0] + state,), None

    def backward(self, state, residual, feedback):
        gaps = weighted(feedback.requests[0] - feedback.outputs[0], feedback.weights)
        return state + self.rate * gaps.mean(axis=0), [Request(feedback.requests[0] - state)]


@saveable("outsider.hinted")
@dataclass(frozen=True)
class Hinted(Gradient):
    learns_by = "hints"


@saveable("outsider.ear")
@dataclass(frozen=True)
class Ear(Part):
    """Copies a wire, and passes back only what it hears on the copy."""

    dom: R
    name, drawn_as = "ear", "copy"
    stateless = traceable = True

    def derive(self):
        return {"cod": self.dom**2}

    def forward(self, state, inputs, batch):
        return inputs * 2, None

    def backward(self, state, residual, feedback):
        return None, [Slope(feedback.slopes[1])]


@saveable("outsider.shout")
@dataclass(frozen=True)
class Shout(Part):
    """Passes the output through, and sends its slope to each ear by a fixed random matrix."""

    cod: Wire
    ears: Space
    error: Error
    name, learns_by, improves = "shout", "fixed matrices", False
    traceable = uses_weights = True

    def derive(self):
        return {"dom": self.cod @ self.ears}

    def init(self, seed):
        rng = np.random.default_rng(seed)
        return [rng.normal(size=(self.cod.size, ear.size)).astype(np.float32) for ear in self.ears]

    def forward(self, state, inputs, batch):
        return inputs[:1], None

    def backward(self, state, residual, feedback):
        (slope,) = feedback.slopes
        return state, [Slope(slope), *(Slope(slope @ B) for B in state)]


class Direct(plr.Backprop):
    """Direct feedback: each layer's input hears straight from the output."""

    def part(self, function):
        return Hinted(function, self.step, self.optimizer, self.error)

    def __call__(self, f):
        graph, ears = super().__call__(f).graph, []
        editor = Editor(graph)
        for i, node in enumerate(graph.nodes):
            if not node.box.stateless:
                ears += editor.splice(Ear(node.box.dom), node.inputs, before=i)
        heard = Space.of([editor.wires[w] for w in ears])
        editor.splice(Shout(graph.cod, heard, self.error), editor.outputs, ears)
        return plr.Learner.of(editor.finish())


NET = (
    para.dense(3, 4)
    >> plr.Para.of(Squash(R(4), R(4)))
    >> para.dense(4, 2)
    >> plr.Para.of(Squash(R(2), Shares(2)))
)
WHOLE = plr.Learner.of(Shift()) >> Direct(0.5, Spring(3))(NET)
X = np.random.default_rng(0).normal(size=(24, 3)).astype(np.float32)
Y = 1 / (1 + np.exp(-2 * X[:, :2]))
WEIGHTS = np.arange(24) % 3


def test_a_weighted_step_is_the_formulas_of_direct_feedback():
    model = plr.Model(WHOLE)
    p = model.params
    new = model.fit(X, Y, weights=WEIGHTS).params
    (W, b), (V, c) = ([p[key]["weights"][k] for k in "Wb"] for key in ("dense", "dense_2"))
    h = 1 / (1 + np.exp(-(X @ W + b)))
    y = 1 / (1 + np.exp(-(h @ V + c)))
    d = 3 * (y - Y) * WEIGHTS[:, None] / WEIGHTS.sum()
    found = new["shift"], new["dense"]["weights"]["W"], new["dense_2"]["weights"]["W"]
    expected = (
        -0.1 * (d @ p["shout"][0]).sum(axis=0),
        W - 0.5 * X.T @ (d @ p["shout"][1] * h * (1 - h)),
        V - 0.5 * h.T @ (d * y * (1 - y)),
    )
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_it_trains_saves_and_loads_with_no_learner_given(tmp_path):
    model = plr.Model(WHOLE)
    before = model.loss(X, Y)
    assert model.fit(X, Y, epochs=150, weights=WEIGHTS).loss(X, Y) < before / 5
    model.save(tmp_path / "model")
    both = model, plr.load(tmp_path / "model")
    np.testing.assert_equal(*(each.fit(X, Y, weights=WEIGHTS).params for each in both))
    with pytest.raises(ValueError, match=r"Y has a share outside \[0, 1\]"):
        model.fit(X, 2 * Y)


def test_it_draws_with_its_own_marks():
    svg = plr.draw(WHOLE, X[0], Y[0]).svg
    for text in ("ς", "averaging", "hints", "fixed matrices", "Shares(n=2)"):
        assert f">{text}<" in svg
    assert svg.count("<circle") == 2  # The ears are copies.
    assert "hints, sgd 0.5, spring error" in str(WHOLE)


@pytest.mark.slow
def test_it_passes_every_check():
    report = plr.check(WHOLE, X, Y)
    assert report.complete, report
    for check in ("batches", "descent", "weights"):
        assert {"shift", "dense", "dense_2"} <= {part for part, c in report.passed if c == check}


def test_it_gives_a_bound_and_a_safe_step():
    # At zero weights the Jacobian has norm ¼·|(a, 1)|, and at a minimum β is k times its square.
    f = plr.Backprop(error=Spring(3))(para.dense(3, 2) >> plr.Para.of(Squash(R(2), Shares(2))))
    model = plr.Model(f, params=f.from_vector(np.zeros(8, np.float32)))
    assert theory.bounds(model, [[2, 2, 0]], radius=0).lipschitz == pytest.approx(0.25 * 3)
    step = theory.safe_step(model, [[2, 2, 0]], [[0.5, 0.5]])
    assert step.smoothness == pytest.approx(3 * (0.25 * 3) ** 2)

    step = theory.safe_step(model := plr.Model(plr.Backprop(error=Spring(3))(NET)), X, Y)
    assert step.model.loss(X, Y) <= model.loss(X, Y) - step.decrease < model.loss(X, Y)


def test_a_subclass_inherits_no_bound():
    @dataclass(frozen=True)
    class Steeper(Squash):
        def implement(self, state, inputs, batch):
            return (jax.nn.sigmoid(9 * inputs[0]),)

    model = plr.Model(plr.Backprop()(plr.Para.of(Steeper(R(3), R(3)))))
    assert theory.bounds(model, X).unbounded == ("squash",)


def test_it_grows():
    model = plr.Model(plr.Backprop(error=Spring(3))(NET))
    wider = theory.widen(model, "dense", 7).model
    assert wider.learner.parts["squash"].dom == R(7)
    np.testing.assert_allclose(wider.predict(X), model.predict(X), atol=1e-6)


def test_check_holds_a_part_to_its_reference():
    @dataclass(frozen=True)
    class Hasty(Shift):
        pass

    theory.reference_of.register(Hasty)(lambda part: Shift())
    assert plr.check(plr.Learner.of(Hasty())).complete
    (failure,) = plr.check(plr.Learner.of(Hasty(rate=0.2))).failures
    assert failure.check == "batches"
