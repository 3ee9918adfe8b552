import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.linalg import expm

import paralearn as plr
from paralearn.manifolds import (
    SO,
    Circle,
    Geodesic,
    Sphere,
    Torus,
    embed,
    point,
    project,
    rotation,
    wrap,
)

SPACES = [Torus(3), Sphere(2)]
S2 = Sphere(2)


def squared_distance(space, x, y):
    if isinstance(space, Sphere):
        return jnp.arccos(jnp.sum(x * y, -1)) ** 2
    return jnp.sum(jnp.arctan2(jnp.sin(x - y), jnp.cos(x - y)) ** 2, -1)


@pytest.mark.parametrize("space", SPACES, ids=repr)
def test_the_error_is_half_the_squared_distance_and_its_request_undoes_its_slope(space, x64):
    x, y = np.split(space.sample(np.random.default_rng(0), 200, np.float64), 2)
    error = space.reads(None)
    np.testing.assert_allclose(error.value(x, y), squared_distance(space, x, y) / 2, atol=1e-12)
    gradient = jax.jit(jax.grad(lambda x: squared_distance(space, x, y).sum() / 2))(x)
    if isinstance(space, Sphere):
        gradient = gradient - x * np.sum(x * gradient, -1, keepdims=True)
    np.testing.assert_allclose(error.slope(x, y), gradient, atol=1e-9)
    np.testing.assert_allclose(error.request(x, error.slope(x, y)), y, atol=1e-12)


def test_equal_and_antipodal_points_have_slopes():
    x = np.concatenate([S2.sample(np.random.default_rng(0), 50, "f4"), np.eye(3, dtype="f4")])
    error = S2.reads(None)
    assert not error.slope(x, x).any()
    for y in (-x, -x * np.float32(1.0003)):
        np.testing.assert_allclose(np.linalg.norm(error.slope(x, y), axis=1), np.pi, rtol=1e-6)
        np.testing.assert_allclose(error.request(x, error.slope(x, y)), -x, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(("space", "alpha"), [(Torus(2), "mean"), (S2, None)], ids=repr)
def test_backprop_stays_a_functor(space, alpha, x64):
    """The paper's composite, with a request on the manifold between, is gradient descent."""
    n = space.ambient.size
    f = plr.para.dense(3, n, name="f") >> project(space)
    g = embed(space) >> plr.para.dense(n, n, name="g") >> project(space)
    L = plr.Backprop(0.1, alpha=alpha)
    first, second, whole = L(f), L(g), L(f >> g)
    rng = np.random.default_rng(1)

    @jax.jit
    @jax.grad
    def gradient(v, a, c):
        y = (f >> g).implement((f >> g).from_vector(v), a)
        return squared_distance(space, y, c) / 2 / (space.size if alpha else 1)

    for _ in range(5):
        u = rng.normal(size=4 * n)
        v = np.concatenate([np.eye(n).ravel(), np.zeros(n)]) + 0.1 * rng.normal(size=n * n + n)
        p, q, both = first.from_vector(u), second.from_vector(v), np.concatenate([u, v])
        a = rng.normal(size=3)
        b = first.implement(p, a)
        c = space.exp(second.implement(q, b), 0.5 * space.log(b, space.sample(rng, 1, "f8")[0]))
        asked = second.request(q, b, c)
        literal = [
            first.to_vector(first.update(p, a, asked)),
            second.to_vector(second.update(q, b, c)),
        ]
        descent = both - 0.1 * gradient(both, a, c)
        np.testing.assert_allclose(np.concatenate(literal), descent, atol=1e-10)
        swept = whole.update(whole.from_vector(both), a, c)
        np.testing.assert_allclose(whole.to_vector(swept), descent, atol=1e-10)


@pytest.mark.parametrize("space", SPACES, ids=repr)
def test_project_undoes_embed(space):
    f = embed(space) >> project(space)
    for x in space.sample(np.random.default_rng(0), 5, np.float32):
        np.testing.assert_allclose(f.implement({}, x), x, atol=1e-6)


def test_the_origin_projects_to_the_first_axis_with_a_finite_request():
    f = plr.Backprop()(project(S2))
    for size in (0.0, 1e-10, 1e30):
        np.testing.assert_allclose(f.implement({}, [size, 0, 0]), [1, 0, 0])
    assert not f.request({}, [0, 0, 0], [0, 1, 0]).any()


def test_a_step_takes_the_short_way_round():
    f = plr.Backprop(0.5)(point(Circle(), [3.0]))
    moved = f.to_vector(f.update(f.init(), (), [-2.5]))
    np.testing.assert_allclose(moved, [(3.0 + (2 * np.pi - 2.5)) / 2 - 2 * np.pi], rtol=1e-6)


def test_softmax_and_an_angle_share_one_rule():
    f = plr.Backprop(error="softmax")(plr.para.activation("identity", plr.R(2)) @ wrap(Circle()))
    loss = plr.Model(f).loss((np.zeros((1, 2)), np.array([3.0])), ([1], np.array([-3.0])))
    assert loss == pytest.approx(np.log(2) + (2 * np.pi - 6) ** 2 / 2, rel=1e-5)


def test_points_off_a_manifold_are_refused():
    model = plr.Model(plr.Backprop()(rotation(S2)))
    good, bad = np.eye(3), np.diag([1, 1, 1.5])
    with pytest.raises(ValueError, match=r"X has a point of length 1.5 at row 2, but Sphere\(2\)"):
        model.predict(bad)
    with pytest.raises(ValueError, match=r"Y has a point of length 1\.5 at row 2"):
        model.fit(good, bad)
    with pytest.raises(ValueError, match=r"angle 270 at row 1, column 0.*convert degrees"):
        plr.Model(plr.Backprop()(embed(Circle()))).predict([0.0, 270.0])


def test_a_part_that_leaves_its_manifold_is_named_even_in_compiled_code():
    careless = plr.Para(plr.R(3), S2, implement=lambda p, a: a, name="careless")
    model = plr.Model(plr.Backprop()(careless >> embed(S2) >> plr.para.dense(3, 1)))
    X = np.diag([1, 2, 1.0])
    for call in (lambda: model.predict(X), lambda: model.fit(X, np.zeros(3), shuffle=False)):
        with pytest.raises(plr.PartError, match="'careless': its output has a point of length 2"):
            call()


def test_a_request_off_its_manifold_is_named():
    f = plr.Learner(S2, S2, implement=lambda p, a: a, request=lambda p, a, b: a + b, name="sum")
    with pytest.raises(plr.PartError, match=r"'sum': its request has a point of length 1\.41"):
        f.request({}, [1, 0, 0], [0, 1, 0])


def follower(traceable, error=None):
    """It moves to whatever angle is requested of it."""
    return plr.Learner(
        plr.R(0),
        Circle(),
        init=lambda seed: np.zeros(1, np.float32),
        implement=lambda p, a: p,
        update=lambda p, a, b: b,
        name="follower",
        traceable=traceable,
        error=error,
    )


@pytest.mark.parametrize("traceable", [False, True])
def test_a_request_past_the_injectivity_radius_is_refused_or_shortened(traceable):
    reader = plr.Backprop()(embed(Circle()))
    X, far = np.zeros((1, 0)), np.array([[1.0, 5.0]])  # The slope at angle 0 is -5.
    with pytest.raises(
        ValueError, match=r"slope of length 5 on Circle\(\) is past the injectivity"
    ):
        reader.request({}, [0.0], far[0])
    model = plr.Model(follower(traceable) >> reader)
    with pytest.raises(plr.PartError, match=r"'follower': .*injectivity radius.*shorten=True"):
        model.fit(X, far)
    assert model.fit(X, far / 2).params["follower"] == pytest.approx(2.5)
    model = plr.Model(follower(traceable, Geodesic(shorten=True)) >> reader).fit(X, far)
    assert model.params["follower"] == pytest.approx(0.999 * np.pi)


def test_a_long_slope_between_gradient_learners_needs_no_request():
    f = plr.Backprop(0.1)(point(Circle(), [0.0]) >> embed(Circle()))
    assert f.to_vector(f.update(f.init(), (), [1.0, 5.0])) == pytest.approx(0.5)


def test_a_step_on_a_sphere_follows_the_geodesic(x64):
    f = plr.Backprop(0.25)(point(S2))
    moved = f.to_vector(f.update(f.from_vector(np.array([1.0, 0, 0])), (), np.array([0, 1.0, 0])))
    np.testing.assert_allclose(moved, [np.cos(np.pi / 8), np.sin(np.pi / 8), 0], atol=1e-15)


def test_a_step_on_rotations_is_the_exponential_to_second_order(x64):
    rng = np.random.default_rng(0)
    f = plr.Backprop(1e-3)(rotation(plr.R(4)))
    for q in SO(4).sample(rng, 5, np.float64):
        a, b = rng.normal(size=(2, 4))
        turn = q.T @ np.outer(a, a @ q - b)
        moved = f.to_vector(f.update(f.from_vector(q.ravel()), a, b)).reshape(4, 4)
        np.testing.assert_allclose(moved, q @ expm(-1e-3 * (turn - turn.T) / 2), atol=2e-8)


@pytest.mark.parametrize("optimizer", ["adam", optax.chain(optax.clip(1), optax.sgd(0.05, 0.9))])
@pytest.mark.slow
def test_parameters_stay_on_their_manifolds_over_long_noisy_runs(optimizer):
    step = 0.05 if isinstance(optimizer, str) else None
    f = plr.Backprop(step, optimizer=optimizer)(rotation(plr.R(5)) @ point(Sphere(3)))
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(2, 20_000, 5))
    params = plr.Model(f).fit(X, (Y, Sphere(3).sample(rng, 20_000, "f4")), batch_size=1).params
    q, u = (params[name]["weights"].astype(float) for name in ("rotation", "point"))
    assert abs(q.T @ q - np.eye(5)).max() < 1e-6
    assert np.linalg.det(q) > 0
    assert abs(np.linalg.norm(u) - 1) < 1e-6


def test_a_point_makes_any_function_of_a_manifold_parameter():
    """Oja's rule: the unit vector that best rebuilds the data is its first principal axis."""
    onto = plr.Para(S2 @ plr.R(3), plr.R(3), implement=lambda _, ua: ua[0] * (ua[0] @ ua[1]))
    f = plr.Backprop(0.1)((point(S2) @ plr.identity(plr.R(3))) >> onto)
    X = np.random.default_rng(0).normal(size=(200, 3)) @ [[1, 1, 0], [0, 1, 1], [0, 0, 0.5]]
    u = plr.Model(f).fit(X, X, epochs=100, batch_size=200).params["point"]["weights"]
    assert abs(u @ np.linalg.svd(X)[2][0]) == pytest.approx(1, abs=1e-6)


def test_parameters_off_their_manifold_are_refused():
    f = plr.Backprop()(rotation(plr.R(2)))
    with pytest.raises(ValueError, match=r"'rotation' has a matrix Q whose QᵀQ is 3 from"):
        plr.Model(f, params=f.from_vector([2.0, 0, 0, 1]))
    with pytest.raises(ValueError, match="a reflection"):
        f.implement(f.from_vector([-1.0, 0, 0, 1]), [1, 0])
    with pytest.raises(ValueError, match="first value has a point of length 2"):
        point(S2, [2, 0, 0])
    with pytest.raises(TypeError, match="rotation needs a space such as"):
        rotation(Torus(2))


@pytest.mark.slow
def test_a_model_with_manifolds_saves_and_resumes_exactly(tmp_path):
    f = embed(Torus(2)) >> plr.para.dense(4, 3) >> project(S2) >> rotation(S2)
    f = f @ (point(SO(2)) >> plr.para.flatten(plr.R(2, 2)) >> wrap(Torus(4)))
    model = plr.Model(plr.Backprop(optimizer="adam", error=Geodesic(shorten=True))(f))
    rng = np.random.default_rng(0)
    X, *Y = (space.sample(rng, 16, np.float32) for space in (Torus(2), S2, Torus(4)))
    model.fit(X, tuple(Y)).save(tmp_path / "m")
    loaded = plr.load(tmp_path / "m")
    jax.tree.map(
        np.testing.assert_array_equal, *(m.fit(X, tuple(Y)).params for m in (model, loaded))
    )


def test_a_huge_step_does_not_leave_the_rotations_unnoticed():
    f = plr.Backprop(1e4)(plr.manifolds.rotation(plr.R(3)))
    with pytest.raises(plr.PartError, match="try a smaller step"):
        f.update(f.init(), [100, -200, 50], [30, 70, -400])
