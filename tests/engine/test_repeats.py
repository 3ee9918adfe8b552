"""A run of like layers is one loop, and learns as the plain sweep does."""

import jax
import optax
import pytest
from engine.wirings import assert_like_sweep, by_vectors, chain, hows, tensor

import paralearn as plr
from paralearn import R, para
from paralearn._category.gradient import Gradient
from paralearn._diagram.boxes import Batch
from paralearn._diagram.sweep import Sweep
from paralearn._engine.rewrites.repeats import scan_repeats
from paralearn._engine.rewrites.rewrite import Rewrite

pytestmark = pytest.mark.usefixtures("x64")

L = plr.Backprop(0.1)
LAYER = para.dense(2, 2) >> para.activation("tanh", R(2))
RESIDUAL = para.copy(R(2)) >> (LAYER @ plr.identity(R(2))) >> para.add(R(2))


def loops(learner):
    return sorted(how for how in hows(learner) if "loop" in how)


def scanned(learner):
    return scan_repeats(Rewrite(learner.graph, learner.graph))


def test_the_program_does_not_grow_with_the_number_of_layers():
    def equations(count):
        learner = L(chain([LAYER] * count))
        rewrite, x = scanned(learner), jax.numpy.ones((1, 2), "float32")

        def step(params):
            return Sweep(rewrite.graph).step(params, (x,), (x,), Batch(1, x.dtype, True)).params

        return len(jax.make_jaxpr(step)(rewrite.pack(learner.init())).eqns)

    assert equations(20) == equations(200)


@pytest.mark.slow
def test_named_residual_blocks_with_dropout_under_adam():
    blocks = [(RESIDUAL >> para.dropout(R(2), 0.1)).named(f"block{i}") for i in range(14)]
    learner = plr.Backprop(0.01, "softmax", optimizer="adam")(chain(blocks))
    assert len(loops(learner)) == 1
    assert_like_sweep(learner)


@pytest.mark.slow
def test_running_statistics_move_inside_the_loop_under_weights():
    learner = L(chain([LAYER >> para.batch_norm(R(2))] * 13))
    assert len(loops(learner)) == 1
    assert_like_sweep(learner, batch_size=6, weights=[1, 0, 2, 1, 3, 0.5])


@pytest.mark.slow
def test_layers_on_several_wires_with_frozen_parts_and_joins():
    both = L(para.dense(1, 2) @ para.dense(2, 1)) >> L(para.activation("tanh", R(3)))
    layer = both.freeze("dense_2") >> plr.identity(R(2) @ R(1)) >> plr.swap(R(2), R(1))
    learner = chain([layer] * 15)
    assert len(loops(learner)) == 1
    assert_like_sweep(learner)


@pytest.mark.slow
def test_a_change_of_step_starts_another_loop():
    learner = L(chain([LAYER] * 14)) >> plr.Backprop(0.3)(chain([LAYER] * 16))
    assert len(loops(learner)) == 2
    assert_like_sweep(learner)


@pytest.mark.slow
def test_scalar_layers_are_merged_and_then_scanned():
    learner = L(chain([by_vectors(2, 2)] * 14))
    model = assert_like_sweep(learner)
    assert len(model._trainer.now.runner._inner.graph.nodes) < 6


@pytest.mark.slow
def test_separate_learners_keep_their_own_coupling_optimisers():
    clipped = plr.Backprop(optimizer=optax.chain(optax.clip_by_global_norm(0.01), optax.sgd(1.0)))
    assert not loops(clipped(chain([LAYER] * 14)))
    separate = chain([clipped(LAYER)] * 14)
    assert loops(separate)
    assert_like_sweep(separate)


class Lazy(Gradient):
    def apply(self, state, changes):
        return state


@pytest.mark.parametrize(
    "learner",
    [
        L(tensor([LAYER] * 20)),
        L(tensor([para.bias()] * 20)),
        L(chain([LAYER] * 20).tie(*(f"dense_{i}" for i in range(2, 21, 3)))),
        chain([plr.Backprop(0.1, input_error="product")(LAYER)] * 20),
        chain([plr.Learner.of(Lazy(LAYER.parts["dense"], 0.1, L.optimizer, L.error))] * 20),
    ],
    ids=["side by side", "no inputs", "tied", "given input errors", "another rule"],
)
def test_what_is_not_a_loop_is_left_alone(learner):
    assert scanned(learner).graph is learner.graph
