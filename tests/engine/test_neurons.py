"""Wirings of λ, β, σ, μ and δ learn as the plain sweep does, once merged."""

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from engine.wirings import (
    ONE,
    assert_like_sweep,
    assert_same_params,
    by_edges,
    by_scalars,
    by_vectors,
    hows,
    neuron,
    rows_for,
    start_of,
    tensor,
)

import paralearn as plr
from paralearn import R, para
from paralearn._engine.rewrites import neurons
from paralearn._engine.rewrites.neurons import merge_neurons

pytestmark = pytest.mark.usefixtures("x64")

L = plr.Backprop(0.1)
ADAM = plr.Backprop(0.05, optimizer="adam")
DENSE = "merged into a dense layer from R(3) to R(2)"


@pytest.fixture(autouse=True)
def small_circuits(monkeypatch):
    monkeypatch.setattr(neurons, "FEWEST_IN_A_CIRCUIT", 4)


def merged_boxes(learner):
    graph = merge_neurons(learner.graph).graph
    return [getattr(node.box, "function", node.box) for node in graph.nodes]


@pytest.mark.slow
@pytest.mark.parametrize(
    "learner",
    [
        L(by_vectors(3, 2)),
        L(by_scalars(3, 2)),
        L(by_scalars(3, 2, binary=True)),
        L(by_vectors(3, 2, sigma=None) >> para.activation("tanh", R(2))),
        L(by_vectors(3, 2) >> plr.swap(ONE, ONE)),
        L(by_vectors(3, 2) >> plr.identity(R(2))).named("layer"),
        by_edges(3, [([2, 0, 1], "tanh", True)] * 2, [3, 4], lift=L),
        plr.Backprop(0.1, input_error="product")(by_scalars(3, 2)),
    ],
)
def test_however_a_layer_is_wired_it_becomes_the_nnet_layer(learner):
    layer = plr.Implementation("tanh")(plr.NNet.full(3, 2))
    assert merged_boxes(learner) == list(layer.parts.values())
    assert_like_sweep(learner, {"backend": "native"})


@pytest.mark.slow
def test_layers_keep_their_own_optimisers_and_frozen_parts():
    falling = plr.Backprop(lambda t: 0.1 / (1 + t), optimizer="momentum")
    learner = ADAM(by_vectors(3, 2)) >> L(by_vectors(2, 2)).freeze() >> falling(by_vectors(2, 2))
    assert hows(learner) == {"merged into 3 dense layers"}
    assert_like_sweep(learner)


def test_sparse_layers_with_neurons_that_lack_edges_readers_biases_or_sigma():
    hidden = [([0, 2], None, True), ([], None, True), ([1], None, False), ([0, 1], None, True)]
    last = [([3, 4], "tanh", False), ([5, 3], "tanh", False)]
    learner = plr.Backprop(0.05, optimizer="adamw")(by_edges(3, hidden + last, [8, 7]))
    assert hows(learner) == {"merged into 2 sparse layers"}
    assert_like_sweep(learner)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"alpha": "mean"},
        {"error": "logistic", "alpha": lambda n: 1 / (n + 1)},
    ],
)
def test_an_error_still_spans_each_wire_as_its_producer_declared(settings):
    learner = plr.Backprop(0.1, **settings)(by_vectors(3, 2)) >> plr.identity(R(2))
    assert DENSE in hows(learner)
    assert_like_sweep(learner)


def test_a_softmax_still_spans_one_wire_of_all_the_neurons():
    f = by_vectors(3, 2, sigma=None) >> para.activation("tanh", R(2))
    learner = plr.Backprop(0.1, "softmax")(f) >> plr.identity(ONE @ ONE)
    assert DENSE in hows(learner)
    assert_like_sweep(learner)


@pytest.mark.slow
def test_outputs_may_read_different_errors():
    cells = L(neuron(3)) @ plr.Backprop(0.1, "logistic")(neuron(3))
    learner = L(para.copy(R(3))) >> cells
    assert hows(learner) == {DENSE}
    assert_like_sweep(learner)


@pytest.mark.slow
def test_a_given_input_error_that_is_read_is_kept():
    given = plr.Backprop(0.1, input_error="product")
    assert_like_sweep(L(by_vectors(3, 2)) >> given(by_scalars(2, 2)))


@pytest.mark.slow
def test_neurons_between_other_parts():
    shrink = plr.Learner(
        R(2), R(2), implement=lambda p, a: a / 2, request=lambda p, a, b: 2 * b, name="host"
    )
    front = para.dense(2, 3) >> para.activation("relu", R(3))
    learner = L(front >> by_vectors(3, 2)) >> shrink >> L(by_vectors(2, 2) >> para.dense(2, 1))
    parts = plr.Model(learner).explain().parts
    assert (parts["scale"].how, parts["host"].backend) == (DENSE, "host")
    assert "merged" not in parts["dense_2"].how
    assert_like_sweep(learner)


@pytest.mark.slow
def test_skips_ties_bare_wires_and_mixed_neurons_become_a_circuit():
    cells = [([0, 1], "tanh", True), ([0, 2], jnp.cos, False), ([1, 1, 2, 3], "relu", True)]
    first = by_edges(2, cells, [4, 0, 3, 3]).tie("scale", "scale_3")
    learner = ADAM(first).freeze("scale_2") >> L(neuron(2) @ para.add(ONE))
    assert hows(learner) == {"merged into a circuit of 5 neurons"}
    assert_like_sweep(learner)


@pytest.mark.slow
def test_doubling_a_hundred_times_does_not_expand():
    f = para.scale()
    for _ in range(100):
        f = f >> para.copy(ONE) >> para.add(ONE) >> para.scale()
    circuit = merged_boxes(L(f))[0]
    assert circuit.row_cost() == 2 * (201 + circuit.dom.size + 1)


def test_a_tie_that_leaves_the_run_is_not_merged():
    f = by_vectors(3, 2) >> para.dense(2, 1) >> para.scale()
    assert DENSE in hows(L(f))
    assert DENSE not in hows(L(f.tie("scale", "scale_7")))


def test_an_optimiser_that_couples_parts_is_never_merged_across():
    clipped = plr.Backprop(optimizer=optax.chain(optax.clip_by_global_norm(0.1), optax.sgd(1.0)))
    assert hows(clipped(by_vectors(3, 2))) == {"compiled together with its neighbours"}
    # As separate learners, each λ is clipped alone, and so it must stay.
    separate = tensor([clipped(para.scale())] * 4)
    assert hows(separate) == {"merged into a circuit of 4 neurons"}
    assert_like_sweep(separate)


def test_parts_of_one_layer_that_have_taken_different_numbers_of_steps():
    learner = ADAM(by_vectors(3, 2))
    thawing = plr.Model(learner.freeze("scale_2"), params=start_of(learner), backend="sweep")
    params = thawing.fit(*rows_for(learner, 6), batch_size=3).params
    model = assert_like_sweep(learner, params=params)
    assert [model.params[key]["optimizer"]["count"] for key in ("scale", "scale_2")] == [6, 4]


def test_a_column_of_its_own_for_each_wire():
    learner = L(by_scalars(3, 2))
    X, Y = rows_for(learner, 6)
    columns = [tuple(column.copy() for column in array.T) for array in (X, Y)]
    models = [plr.Model(learner, params=start_of(learner), backend="native") for _ in "ab"]
    whole, apart = models[0].fit(X, Y, batch_size=3), models[1].fit(*columns, batch_size=3)
    assert_same_params(apart.params, whole.params, 0)
    assert apart.loss(*columns) == whole.loss(X, Y)


def test_a_step_that_overflows_names_the_scalar_part():
    learner = plr.Backprop(1e200)(by_vectors(3, 2, sigma=None))
    X, Y = rows_for(learner, 6)
    errors = []
    for backend in ("sweep", "xla"):
        with pytest.raises(plr.NonFiniteError) as caught, np.errstate(all="ignore"):
            plr.Model(learner, params=start_of(learner), backend=backend).fit(X, Y, batch_size=3)
        errors.append(caught.value.part)
    assert errors[0] == errors[1] in learner.parts
