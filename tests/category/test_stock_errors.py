"""The stock errors against PyTorch, and the labels that they refuse."""

import jax.numpy as jnp
import numpy as np
import pytest

import paralearn as plr
from paralearn import R, errors, para

RNG = np.random.default_rng(0)


def torch_losses():
    torch = pytest.importorskip("torch")
    loss, total = torch.nn.functional, {"reduction": "sum"}
    return torch, {
        "binary_cross_entropy": lambda x, y: loss.binary_cross_entropy(x, y, **total),
        "logistic": lambda x, y: loss.binary_cross_entropy_with_logits(x, y, **total),
        "softmax": lambda x, y: loss.cross_entropy(x.flatten(1), y.flatten(1), **total),
        "cross_entropy": lambda x, y: loss.cross_entropy(x.mT, y.mT, **total),
        "poisson": lambda x, y: loss.poisson_nll_loss(x, y, **total),
        "huber": lambda x, y: loss.huber_loss(x, y, delta=0.3, **total),
        "quantile": lambda x, y: torch.maximum(0.8 * (y - x), 0.2 * (x - y)).sum(),
    }


SMOOTH = ["binary_cross_entropy", "logistic", "softmax", "cross_entropy", "poisson"]


@pytest.mark.slow
@pytest.mark.parametrize("given", [*SMOOTH, errors.Huber(0.3), errors.Quantile(0.8)], ids=str)
def test_an_error_agrees_with_pytorch_in_numpy_and_in_jax(x64, given):
    torch, losses = torch_losses()
    error = errors.as_error(given)
    x, y = RNG.uniform(0.05, 0.95, (2, 4, 2, 3))
    y /= y.sum(axis=(1, 2) if given == "softmax" else 2, keepdims=True)
    leaf = torch.tensor(x, requires_grad=True)
    (value := losses[error.name](leaf, torch.tensor(y))).backward()
    for kind in (np.asarray, jnp.asarray):
        slope = error.slope(kind(x), kind(y))
        assert type(slope) is type(error.curvature(kind(x), kind(y))) is type(kind(x))
        np.testing.assert_allclose(error.value(kind(x), kind(y)).sum(), value.item())
        np.testing.assert_allclose(slope, leaf.grad, atol=1e-12)
    if given in SMOOTH:
        np.testing.assert_allclose(error.request(x, error.slope(x, y)), y)
        np.testing.assert_allclose(error.curvature(x, y), errors.Error.curvature(error, x, y))


def test_the_softmax_of_many_short_rows():
    x = RNG.normal(size=(40, 3))
    expected = np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(errors.Softmax().probabilities(x), expected)


@pytest.mark.slow
def test_classes_by_position_train_as_their_indicators_do():
    f = plr.Backprop(0.5, "cross_entropy")(para.conv(R(5, 2), 3, 1))
    x, classes = RNG.normal(size=(6, 5, 2)), RNG.integers(3, size=(6, 5))
    whole, spelled = (plr.Model(f).fit(x, y, 2, 3) for y in (classes, np.eye(3)[classes]))
    np.testing.assert_allclose(whole.predict(x), spelled.predict(x), atol=1e-6)
    logits = whole.predict(x)
    chosen = np.take_along_axis(logits, classes[..., None], 2)[..., 0]
    expected = (np.log(np.exp(logits).sum(axis=2)) - chosen).sum(axis=1).mean()
    assert whole.loss(x, classes) == pytest.approx(expected, rel=1e-5)
    whole.learn_one(x[0], classes[0])
    spelled.learn_one(x[0], np.eye(3)[classes[0]])
    np.testing.assert_allclose(whole.predict(x), spelled.predict(x), atol=1e-6)
    classes[4, 2] = 3
    with pytest.raises(ValueError, match=r"Y has class 3 at row 4.*from 0 to 2"):
        whole.fit(x, classes)


def test_cross_entropy_on_a_sequence_skips_its_padding():
    model = plr.Model(plr.Backprop(0.1, "cross_entropy")(para.each(para.dense(2, 4))))
    x, y = [np.zeros((3, 2)), np.zeros((1, 2))], [[0, 1, 3], [2]]
    assert model.loss(x, y) == pytest.approx(2 * np.log(4))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("error", "best"),
    [(errors.Quantile(0.9), 8.1), (errors.Huber(0.1), 4.5), (errors.Poisson(), np.log(4.5))],
    ids=str,
)
def test_a_constant_learns_its_statistic_and_is_saved(tmp_path, error, best):
    x, y = np.zeros((91, 0)), np.linspace(0, 9, 91)
    step = plr.schedules.Linear(0.3, 200)
    model = plr.Model(plr.Backprop(step, error, optimizer="adam")(para.bias()))
    model.fit(x, y, epochs=200, batch_size=91).save(tmp_path / "model")
    loaded = plr.load(tmp_path / "model")
    assert loaded.predict(x[:1]).item() == pytest.approx(best, abs=0.05)
    assert loaded.loss(x, y) == model.loss(x, y)


def cosine(x, y):
    return 1 - jnp.sum(x * y) / jnp.sqrt(jnp.sum(x * x) * jnp.sum(y * y))


@pytest.mark.parametrize("error", [cosine, errors.WholeError(cosine)])
def test_an_error_on_a_whole_wire(error):
    f = plr.Backprop(1.0, error)(para.dense(1, 2))
    p = f.from_vector([0, 0, 3.0, 4.0])
    assert plr.Model(f, params=p).loss([[0.0]], [[2.0, 0]]) == pytest.approx(1 - 3 / 5)
    moved = f.to_vector(f.update(p, [0.0], [2.0, 0]))[2:]
    np.testing.assert_allclose(moved, [3 + 16 / 125, 4 - 12 / 125], rtol=1e-6)


@pytest.mark.parametrize(("combine", "whole"), [(jnp.mean, 2.5), (jnp.max, 4)])
def test_a_function_that_could_be_on_numbers_or_on_a_wire_is_on_numbers_and_says_so(combine, whole):
    def function(x, y):
        return combine((x - y) ** 2)

    x, y = np.array([[1.0, 2.0]]), np.zeros((1, 2))
    with pytest.warns(UserWarning, match="each number and summed.*WholeError"):
        assert errors.as_error(function).value(x, y).item() == 5
    assert errors.WholeError(function).value(x, y).item() == whole


def test_a_function_that_weighs_each_output_is_on_the_whole_wire():
    error = errors.as_error(lambda x, y: jnp.sum(jnp.array([1.0, 0, 0, 0]) * (x - y) ** 2))
    assert error.value(np.array([[1.0, 2, 3, 4]]), np.zeros((1, 4))).item() == 1


@pytest.mark.parametrize(
    ("error", "good", "bad", "message"),
    [
        ("softmax", [0.5, 0.5], [1.0, 1.0], r"sums to 2 at row 0.*no lower bound.*logistic"),
        ("cross_entropy", [0.0, 1.0], [2.0, -1.0], r"holds -1.*no lower bound"),
        ("logistic", [0.2, 1.0], [2.0, 0.0], r"holds 2.*no lower bound.*softmax"),
        ("logistic", 1, -1, r"holds -1 and 1.*\(Y \+ 1\) / 2"),
        ("poisson", 7, -2.0, r"holds -2.*no lower bound"),
    ],
)
def test_labels_with_no_lower_bound_are_refused(error, good, bad, message):
    f = plr.Backprop(0.1, error)(para.dense(1, np.size(good)))
    native = error in ("softmax", "logistic")
    model, x = plr.Model(f, backend="native" if native else "sweep"), np.ones(1)
    good, bad = (np.array(b) if np.ndim(b) else b for b in (good, bad))
    before = model.learn_one(x, good).learn_one(x, good).predict_one(x)
    for attempt in (
        lambda: model.learn_one(x, bad),
        lambda: model.fit([x], [bad]),
        lambda: model.fit([([x], [bad])]),
    ):
        with pytest.raises(ValueError, match=message):
            attempt()
    np.testing.assert_array_equal(model.predict_one(x), before)


def test_joined_labels_are_judged_by_the_part_that_reads_each():
    heads = plr.Backprop(error="softmax")(para.dense(1, 2)) @ plr.Backprop()(para.dense(1, 1))
    model = plr.Model(heads >> plr.identity(R(3)), backend="sweep").fit([[1, 1]], [[0, 1, -7]])
    with pytest.raises(ValueError, match=r"Y \(for 'dense'\) sums to 2"):
        model.fit([[1, 1]], [[1, 1, -1]])
