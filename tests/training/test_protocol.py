"""Row numbers, the end of an epoch, buffers, settings and the graph editor."""

from dataclasses import dataclass
from typing import Annotated

import jax.numpy as jnp
import numpy as np
import pytest

import paralearn as plr
from paralearn import R, para, protocol

X = np.arange(10.0)[:, None]


@dataclass(frozen=True)
class Tally(protocol.Part):
    """Adds each row's input to the slot of its number, and doubles the sums as an epoch ends."""

    traceable: bool
    dom = cod = R(1)
    name = "tally"
    uses_numbers = True

    def init(self, seed):
        return np.zeros(len(X), np.float32)

    def forward(self, state, inputs, batch):
        return inputs, (inputs[0], batch)

    def backward(self, state, residual, feedback):
        x, batch = residual
        return jnp.asarray(state).at[batch.numbers].add(x[:, 0]), [protocol.no_change(x)]

    def end_epoch(self, state):
        return 2 * state


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["auto", "sweep"])
@pytest.mark.parametrize("traceable", [True, False])
def test_a_part_that_asks_is_told_row_numbers_and_the_end_of_each_epoch(
    traceable, backend, tmp_path
):
    np.save(tmp_path / "x.npy", X)
    f = plr.Learner.of(Tally(traceable)) >> plr.Backprop(1e-3)(para.dense(1, 1))
    for x in (X, np.load(tmp_path / "x.npy", mmap_mode="r")):
        model = plr.Model(f, backend=backend).fit(x, X, epochs=2, batch_size=4)
        np.testing.assert_equal(model.params["tally"], 6 * X[:, 0])


def test_an_epoch_that_fails_to_end_ends_once_when_it_is_resumed():
    def failing(y, predictions):
        raise KeyboardInterrupt

    model = plr.Model(plr.Learner.of(Tally(False)))
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, X, validation=(X, X), metrics=[failing])
    np.testing.assert_equal(model.fit(X, X).params["tally"], 2 * X[:, 0])


CENTRE = plr.Para(
    R(1),
    R(1),
    lambda key: {"gain": jnp.ones(1), "mean": jnp.zeros(1)},
    lambda p, a: (p["gain"] * (a - p["mean"]), {"mean": (p["mean"] + a) / 2}),
    name="centre",
    buffers=["mean"],
)


def buffer(f, x, y, rule=plr.Backprop, **options):
    model = plr.Model(rule(0.01, optimizer="adamw")(f)).fit(x, y, epochs=2, **options)
    weights = next(iter(model.params.values()))["weights"]
    return weights.get("centre", weights)["mean"][0]


@pytest.mark.parametrize("rule", [plr.Backprop, plr.rules.Rule])
def test_a_buffer_follows_the_forward_pass_and_is_not_trained(rule):
    assert buffer(CENTRE, X, X, rule) == pytest.approx(0.75 * X.mean())
    assert CENTRE.to_vector(CENTRE.init()).tolist() == [1]
    assert CENTRE.from_vector([3.0])["centre"] == {"gain": 3, "mean": 0}


@pytest.mark.slow
def test_a_buffer_is_weighed_tied_frozen_and_traced():
    assert buffer(CENTRE, X, X, weights=X[:, 0] == 8) == pytest.approx(0.75 * 8)
    assert buffer(para.tie(CENTRE, CENTRE), (X, 3 * X), (X, X)) == pytest.approx(1.5 * X.mean())
    assert buffer(CENTRE.freeze() >> para.dense(1, 1), X, X) == 0
    steps = X.reshape(2, 5, 1)
    assert buffer(para.each(CENTRE), steps, steps) == pytest.approx(0.75 * X.mean())


def test_a_buffer_is_saved_and_resumed(tmp_path):
    f = plr.Backprop()(CENTRE)
    model = plr.Model(f).fit(X, X)
    model.save(tmp_path / "m")
    np.testing.assert_equal(plr.load(tmp_path / "m", f).fit(X, X).params, model.fit(X, X).params)


def test_a_para_with_buffers_must_return_their_next_values():
    forgetful = plr.Para(R(1), R(1), lambda key: {"n": jnp.zeros(())}, lambda p, a: a, buffers="n")
    with pytest.raises(ValueError, match=r"must return \(output, next buffers\)"):
        forgetful.implement(forgetful.init(), [1])


@dataclass(frozen=True)
class Leak(protocol.Function):
    n: Annotated[int, protocol.Whole(1)]
    rate: "Annotated[float | None, protocol.Real(below=1)]" = None

    def derive(self):
        return {"dom": R(self.n)}


def test_settings_are_checked_by_their_annotations():
    assert Leak(np.int8(2), 0) == Leak(2, 0.0) and Leak(2).dom == R(2)
    with pytest.raises(ValueError, match="Leak's n must be a whole number, at least 1; got None"):
        Leak(None)
    with pytest.raises(ValueError, match=r"Leak's rate must be a finite number in \[0.0, 1\)"):
        Leak(2, 1)


def test_the_editor_splices_boxes_in_and_keeps_ties():
    f = (para.dense(1, 1) >> para.dense(1, 1)).tie("dense", "dense_2")
    editor = protocol.Editor(f.graph)
    (copy,) = para.copy(R(1)).parts.values()
    editor.outputs += editor.splice(copy, f.graph.nodes[1].inputs, before=1)
    edited = plr.Para.of(editor.finish())
    assert list(edited.parts) == ["dense", "copy", "dense_2"]
    assert edited.implement(edited.from_vector([2.0, 1.0]), [1]) == ([7], [3])
    editor.outputs.pop()
    with pytest.raises(ValueError, match="read exactly once"):
        editor.finish()


def test_ctrl_c_that_compiled_code_wraps_is_still_ctrl_c():
    def interrupted(p, a):
        raise SystemError("returned a result with an exception set") from KeyboardInterrupt()

    with pytest.raises(KeyboardInterrupt):
        plr.Model(plr.Learner(R(1), R(1), implement=interrupted)).fit(X, X)
