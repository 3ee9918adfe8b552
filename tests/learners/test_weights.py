"""In a full batch, whole weights equal repeated rows; a part that cannot do that says so."""

import jax
import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import paralearn as plr
from paralearn.learners import black_box, from_equinox, from_flax, from_sklearn, from_torch
from paralearn.para import dense

R, L = plr.R, plr.Backprop(0.1)
RNG = np.random.default_rng(0)
X, Y = RNG.standard_normal((2, 24, 3)).astype(np.float32)
WEIGHTS = RNG.integers(4, size=24)


def torch_part(*middle):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    layers = [torch.nn.Linear(3, 3), *(getattr(torch.nn, name)(3) for name in middle)]
    module = torch.nn.Sequential(*layers)
    return from_torch(module, R(3), R(3), optimizer=lambda w: torch.optim.SGD(w, 0.1), name="it")


def equinox_part(norm=False):
    nn = pytest.importorskip("equinox").nn
    if not norm:
        return L(from_equinox(nn.Linear(3, 3, key=jax.random.key(0)), R(3), R(3)))
    module, state = nn.make_with_state(nn.BatchNorm)(3, "rows", mode="batch")
    return L(from_equinox(module, R(3), R(3), state=state, name="it"))


def nnx_part(resting):
    nnx = pytest.importorskip("flax.nnx")
    norm = nnx.BatchNorm(3, use_running_average=resting, rngs=nnx.Rngs(0))
    return L(from_flax(nnx.Sequential(norm), R(3), R(3), name="it"))


def linen_part(name, *arguments):
    layer = getattr(pytest.importorskip("flax.linen"), name)(*arguments)
    return L(from_flax(layer, R(3), R(3), name="it"))


def evolving(**settings):
    return black_box(lambda p, x: np.tanh(p * x), R(3), R(3), params=np.ones(3), **settings)


HONOUR = {
    "black box": lambda: black_box(np.tanh, R(3), R(3)),
    "evolution": lambda: evolving(optimizer="sgd"),
    "gauss-newton": lambda: evolving(bounds=(-2, 2)),
    "regressor": lambda: from_sklearn(LinearRegression(), 3, 3, every=1),
    "pipeline": lambda: from_sklearn(
        make_pipeline(FunctionTransformer(np.tanh), StandardScaler(), LinearRegression()),
        3,
        3,
        every=1,
    ),
    "torch": lambda: torch_part("LayerNorm"),
    "equinox": equinox_part,
    "nnx": lambda: nnx_part(resting=True),
    "linen": lambda: linen_part("Dense", 3),
}
REFUSE = {
    "neighbours": lambda: from_sklearn(KNeighborsRegressor(), 3, 3, name="it"),
    "pipeline": lambda: from_sklearn(make_pipeline(PCA(), Ridge()), 3, 3, name="it"),
    "torch": lambda: torch_part("BatchNorm1d"),
    "equinox": lambda: equinox_part(norm=True),
    "nnx": lambda: nnx_part(resting=False),
    "linen": lambda: linen_part("BatchNorm"),
}


def compare(f, y):
    weighted = plr.Model(f).fit(X, y, 3, 99, weights=WEIGHTS).predict(X)
    repeated = plr.Model(f).fit(X.repeat(WEIGHTS, 0), y.repeat(WEIGHTS, 0), 3, 99).predict(X)
    np.testing.assert_allclose(weighted, repeated, atol=2e-4)
    assert np.abs(plr.Model(f).fit(X, y, 3, 99).predict(X) - repeated).max() > 2e-3


FRONT = L(dense(3, 3))


@pytest.mark.slow
@pytest.mark.parametrize("kind", HONOUR)
def test_whole_weights_equal_repeated_rows_for_a_part_and_the_one_in_front(kind):
    compare(FRONT >> HONOUR[kind](), Y)


def test_partial_fit_gets_the_weights():
    compare(from_sklearn(GaussianNB(), 3, 3), Y.argmax(1))


def test_buffered_rows_keep_their_weights_in_a_file(tmp_path):
    f = from_sklearn(Ridge(), 3, 3, every=1)
    plr.Model(f).fit([(X, Y, WEIGHTS)]).save(tmp_path / "model")
    own = Ridge().fit(X.repeat(WEIGHTS, 0), Y.repeat(WEIGHTS, 0))
    np.testing.assert_allclose(
        plr.load(tmp_path / "model", f).predict(X), own.predict(X), atol=1e-5
    )


@pytest.mark.parametrize("kind", REFUSE)
def test_a_part_that_cannot_honour_weights_is_named(kind):
    with pytest.raises(ValueError, match=r"part 'it'.*cannot honour row weights"):
        plr.Model(REFUSE[kind]()).fit(X, Y, weights=WEIGHTS)
