import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import paralearn as plr
from paralearn import para
from paralearn._base.activations import ACTIVATIONS
from paralearn.theory import Bound, bound_of, bounds, safe_step

R1, R2 = plr.R(1), plr.R(2)
DENSE, TANH = para.dense(2, 2), para.activation("tanh", R2)
IMAGE = plr.R(4, 1)
DIAGRAMS = {
    "chain": DENSE >> TANH >> DENSE,
    "residual": para.copy(R2) >> (plr.identity(R2) @ (DENSE >> TANH)) >> para.add(R2),
    "tied": (DENSE >> TANH >> DENSE).tie("dense", "dense_2"),
    "side by side": para.tie(DENSE, DENSE) >> para.linear([[1, 0], [0, 2], [1, 0], [0, 2]]),
    "scalars": (para.scale() @ para.bias()) >> para.add(R1) >> para.scale(),
    "sparse": plr.Implementation("sin")(plr.NNet.layer(2, 2, [(0, 0), (1, 0), (0, 1)])) >> DENSE,
    "frozen": (DENSE >> TANH >> DENSE).freeze("dense"),
    "positions": para.reshape(plr.R(4), plr.R(2, 2))
    >> para.dense(plr.R(2, 2), 2)
    >> para.copy(plr.R(2, 2))
    >> para.concatenate(plr.R(2, 2) ** 2)
    >> para.flatten(plr.R(2, 4))
    >> para.dense(8, 1, bias=False),
    "convolution": para.reshape(plr.R(4), IMAGE)
    >> para.conv(IMAGE, 1, 2)
    >> para.mean_pool(IMAGE, 2)
    >> para.flatten(plr.R(2, 1)),
}


def test_the_table_of_activations_is_right_and_tight(x64):
    x = np.linspace(-12, 12, 48001)
    for name in ACTIVATIONS:
        slope, bend, *_ = bound_of(*para.activation(name, R1).parts.values(), None)
        first = np.gradient(np.asarray(jax.jit(ACTIVATIONS[name].function)(x)), x)
        second = abs(np.gradient(first, x)).max()
        assert 0.999 * slope < abs(first).max() < slope + 1e-9
        assert second > 100 if bend == math.inf else 0.99 * bend - 1e-6 < second < bend + 1e-6


@pytest.mark.slow
@pytest.mark.parametrize("name", DIAGRAMS)
def test_bounds_hold_throughout_the_region_and_the_safe_step_keeps_its_promise(name, x64):
    f, rng = DIAGRAMS[name], np.random.default_rng(0)
    learner, n = plr.Backprop()(f), len(f.to_vector(f.init()))
    start = f.init()

    def function(z):
        # Frozen parts keep their first weights.
        p = {key: jax.tree.map(jnp.float64, state) for key, state in start.items()}
        moved = {k: s for k, s in f.from_vector(z[:n]).items() if not f.graph.owners[k].frozen}
        return f.implement({**p, **moved}, z[n:])

    @jax.jit
    def derivatives(z):
        return function(z), jax.jacfwd(function)(z), jax.jacfwd(jax.jacfwd(function))(z)

    for scale in (0.1, 1.0, 3.0):
        centre, b = rng.normal(0, scale, n + f.dom.size), rng.normal(size=f.cod.size)
        model, a = plr.Model(learner, params=learner.from_vector(centre[:n])), centre[None, n:]
        bound, step = bounds(model, a, 0.5), safe_step(model, a, b[None])
        for _ in range(20):
            move, out = (
                v / np.linalg.norm(v) for v in map(rng.standard_normal, (len(centre), len(b)))
            )
            _, jacobian, hessian = map(np.asarray, derivatives(centre + 0.5 * move))
            assert np.linalg.norm(jacobian, 2) <= bound.lipschitz
            assert np.linalg.norm(np.tensordot(out, hessian, 1), 2) <= bound.smoothness + 1e-12
            move = np.append(move[:n] / np.linalg.norm(move[:n]), 0 * move[n:])
            y, jacobian, hessian = map(np.asarray, derivatives(centre + step.radius * move))
            curvature = (jacobian.T @ jacobian + np.tensordot(y - b, hessian, 1))[:n, :n]
            assert np.linalg.norm(curvature, 2) <= step.smoothness + 1e-12

        y, jacobian, _ = map(np.asarray, derivatives(centre))
        gradient, error = (y - b) @ jacobian[:, :n], np.sum((y - b) ** 2) / 2
        after = learner.to_vector(step.model.params)
        np.testing.assert_allclose(after, centre[:n] - step.size * gradient, atol=1e-12)
        assert step.limit * np.linalg.norm(gradient) <= step.radius * (1 + 1e-12)
        y = derivatives(np.append(after, a))[0]
        assert np.sum((y - b) ** 2) / 2 <= error - step.decrease + 1e-12
        assert step.decrease > 0


def test_the_bound_is_exact_for_one_linear_neuron(x64):
    f = plr.Backprop()(para.dense(2, 1))
    model, X, Y = plr.Model(f, params=f.from_vector([1.0, 1, 0])), [[3.0, 4.0]], [1.0]
    step = safe_step(model, X, Y)
    assert (step.smoothness, step.limit, step.decrease) == pytest.approx((26, 2 / 26, 18))
    assert f.implement(step.model.params, X[0]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("error", "alpha", "curvature"),
    [
        ("softmax", None, 1 / 2),
        ("cross_entropy", None, 1 / 2),
        ("logistic", None, 1 / 4),
        ("huber", None, 1),
        ("quadratic", "mean", 1 / 2),
    ],
)
def test_each_error_has_its_own_curvature(error, alpha, curvature):
    model = plr.Model(plr.Backprop(error=error, alpha=alpha)(para.dense(2, 2, init="zeros")))
    X, Y = [[3.0, 4.0], [0.0, 1.0]], [[1.0, 0], [0, 1]]
    step = safe_step(model, X, Y)
    assert step.smoothness == pytest.approx(curvature * (26 + 2) / 2)
    assert step.model.loss(X, Y) <= model.loss(X, Y) - step.decrease


def test_given_bounds_compose_by_the_formulas():
    f, g, h = Bound(2, 3), Bound(0.5, 1), Bound(4, 0.25)
    assert f >> g == Bound(0.5 * 2, 1 * 2**2 + 0.5 * 3)
    assert g >> f == Bound(2, 3 + 2 * 1)
    assert f @ h == Bound(4, 3)
    own = [plr.Para(R2, R2, lambda key: np.ones(2), lambda w, a: w * a, name) for name in "fgh"]
    model = plr.Model(plr.Backprop()((own[0] >> own[1]) @ own[2]))
    assert bounds(model, np.ones((1, 4)), given={"f": f, "g": g, "h": h}) == (f >> g) @ h


def test_parts_with_no_bound_are_named():
    L, X = plr.Backprop(), np.ones((2, 2))
    relu = plr.Model(L(DENSE >> para.activation("relu", R2)))
    found = bounds(relu, X)
    assert (found.lipschitz < math.inf, found.smoothness, found.unbounded) == (
        True,
        math.inf,
        ("relu",),
    )
    with pytest.raises(plr.PartError, match="'relu': its slope jumps"):
        safe_step(relu, X, X)
    trees = plr.learners.trees(2, 2)
    assert bounds(plr.Model(L(DENSE) >> trees), X) == Bound(math.inf, math.inf, ("trees",))
    with pytest.raises(plr.PartError, match="'trees': no bound is known"):
        safe_step(plr.Model(trees >> L(DENSE)), X, X)
    # Frozen and in front, they only make the data.
    assert safe_step(plr.Model(trees.freeze() >> L(DENSE)), X, X).decrease > 0


def test_what_is_not_gradient_descent_on_a_bounded_error_is_refused():
    L, X = plr.Backprop(), np.full((2, 2), 0.5)
    for second in (plr.rules.FeedbackAlignment(), plr.Backprop(input_error="product")):
        with pytest.raises(plr.PartError, match="'dense_2': it does not pass back the error's own"):
            safe_step(plr.Model(L(DENSE) >> second(DENSE)), X, X)
    with pytest.raises(ValueError, match="'binary_cross_entropy' has no known bound"):
        safe_step(plr.Model(plr.Backprop(error="binary_cross_entropy")(DENSE)), X, X)
    with pytest.raises(plr.PartError, match="does not move in straight lines"):
        safe_step(plr.Model(L(plr.manifolds.rotation(R2))), X, X, given={"rotation": Bound(9, 9)})
    penalised = plr.Model(L(DENSE >> para.copy(R2) >> (plr.identity(R2) @ para.penalty(R2))))
    given = {name: Bound(2, 0) for name in penalised.learner.parts}
    with pytest.raises(plr.PartError, match="a penalty adds to the error"):
        safe_step(penalised, X, X, given=given)
    with pytest.raises(ValueError, match="no part or group named 'nowhere'"):
        bounds(plr.Model(L(DENSE)), X, given={"nowhere": Bound(1, 1)})


def test_at_a_minimum_the_step_is_empty():
    model = plr.Model(plr.Backprop()(para.dense(2, 2, init="zeros")))
    step = safe_step(model, np.ones((2, 2)), np.zeros((2, 2)))
    assert (step.size, step.decrease) == (0, 0)
    assert not model.learner.to_vector(step.model.params).any()
