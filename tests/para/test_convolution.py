"""Convolution, pooling, layer normalisation, dropout and embeddings."""

import functools

import jax
import numpy as np
import pytest

import paralearn as plr
from paralearn import Index, R, para

L = plr.Backprop(0.1)
close = functools.partial(np.testing.assert_allclose, rtol=0, atol=1e-11)


def step(f, vector, a, b):
    """I, U and r, flat."""
    learner = L(f)
    p = learner.from_vector(vector)
    found = learner.implement(p, a), learner.to_vector(learner.update(p, a, b))
    return np.concatenate([np.ravel(x) for x in (*found, learner.request(p, a, b))])


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "kernel"), [((5, 1), (3,)), ((3, 3, 9), (2, 2))])
def test_convolution_is_one_neuron_tied_across_windows(x64, shape, kernel):
    rng, space = np.random.default_rng(0), R(*shape)
    conv = para.conv(space, 1, kernel, padding="valid")
    conv = conv >> para.activation("tanh", conv.cod) >> para.flatten(conv.cod)
    entries = np.arange(space.size).reshape(shape)
    windows = np.lib.stride_tricks.sliding_window_view(entries, (*kernel, shape[-1]))
    neuron = plr.Implementation("tanh")(plr.NNet.full(windows.size // conv.cod.size, 1))
    copies = para.flatten(space) >> para.linear(np.eye(space.size)[:, windows.ravel()])
    tied = copies >> para.tie(*[neuron] * conv.cod.size)
    given = [rng.normal(size=n) / 2 for n in (neuron.dom.size + 1, shape, conv.cod.size)]
    close(step(conv, *given), step(tied, *given))


def agrees(f, function):
    """Compare a batch's output and slopes with a PyTorch function of (weights, channels first)."""
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(1)
    x, slope = (rng.normal(size=(2, *space.shape)) for space in (f.dom, f.cod))
    p = jax.tree.map(lambda w: rng.normal(size=w.shape), f.init())

    @jax.jit
    def ours(p, x):
        batch = plr.protocol.Batch(2, np.float64)
        y, pullback = jax.vjp(lambda p, x: f.implement_batch(p, (x,), batch)[0], p, x)
        return y, pullback(slope)

    leaves = [torch.tensor(leaf, requires_grad=True) for leaf in jax.tree.leaves((p, x))]
    y = function(torch.nn.functional, leaves[-1].movedim(-1, 1), *leaves[:-1]).movedim(1, -1)
    wanted = y.detach(), *torch.autograd.grad(y, leaves, torch.tensor(slope))
    for found, theirs in zip(jax.tree.leaves(ours(p, x)), wanted, strict=True):
        close(found, theirs)


# `pads` are PyTorch's: before and after, last axis first.
@pytest.mark.parametrize("channels", [2, 11])
@pytest.mark.parametrize(
    ("extent", "kernel", "stride", "padding", "pads", "dilation"),
    [
        ((8,), 3, 1, "causal", (2, 0), 1),
        ((9,), 3, 2, "causal", (4, 0), 2),
        ((9,), 3, 4, "valid", (0, 0), 1),
        ((6, 5), (3, 2), (2, 1), "same", (0, 1, 0, 1), 1),
        ((6, 7), (3, 2), (1, 2), "same", (1, 2, 2, 2), (2, 3)),
        ((4, 5), 2, (1, 3), (3, 1), (1, 1, 3, 3), 1),
    ],
)
def test_convolution_agrees_with_pytorch(
    x64, extent, kernel, stride, padding, pads, dilation, channels
):
    def theirs(F, x, W, b):
        convolve = F.conv1d if len(extent) == 1 else F.conv2d
        return convolve(F.pad(x, pads), W.movedim((-1, -2), (0, 1)), b, stride, 0, dilation)

    agrees(para.conv(R(*extent, channels), 3, kernel, stride, padding, dilation=dilation), theirs)


@pytest.mark.parametrize(
    ("f", "theirs"),
    [
        (para.max_pool(R(5, 6, 2), (2, 3)), lambda F, x: F.max_pool2d(x, (2, 3))),
        (para.max_pool(R(7, 2), 3, 2, "same"), lambda F, x: F.max_pool1d(x, 3, 2, 1)),
        (para.mean_pool(R(6, 2), 2), lambda F, x: F.avg_pool1d(x, 2)),
        (
            para.mean_pool(R(5, 3, 2), 2, padding="same"),
            lambda F, x: F.avg_pool2d(x, 2, ceil_mode=True),
        ),
        (para.layer_norm(R(3, 4)), lambda F, x, W, b: F.layer_norm(x.mT, [4], W, b).mT),
    ],
)
def test_pools_and_layer_norm_agree_with_pytorch(x64, f, theirs):
    agrees(f, theirs)


def test_dropout_acts_only_in_training_and_its_state_moves():
    f = L(para.dropout(R(4000), 0.25))
    p, ones = f.init(), np.ones(4000, np.float32)
    np.testing.assert_array_equal(f.implement(p, ones), ones)
    assert len(f.to_vector(p)) == 0

    def kept(p):  # The request is a - mask * (mask * a - 0).
        request = f.request(p, ones, 0 * ones)
        np.testing.assert_allclose(np.unique(request), [1 - 1 / 0.75**2, 1], rtol=1e-6)
        return request < 1

    first, second = kept(p), kept(f.update(p, ones, ones))
    np.testing.assert_array_equal(kept(p), first)
    shares = [first.mean(), second.mean(), (first & second).mean()]
    np.testing.assert_allclose(shares, [0.75, 0.75, 0.75**2], atol=0.03)
    np.testing.assert_array_equal(f.freeze().request(p, ones, 0 * ones), 0 * ones)


def test_an_embedding_moves_the_rows_that_it_read():
    f = L(para.embedding(Index(4, 3), 2))
    p, a = f.init(), [2, 0, 2]
    W = p["embedding"]["weights"]["W"]
    np.testing.assert_array_equal(f.implement(p, a), W[a])
    new = f.update(p, a, np.zeros((3, 2)))["embedding"]["weights"]["W"]
    np.testing.assert_allclose(new, W * np.array([[0.9], [1], [0.8], [1]]), rtol=1e-6)
    np.testing.assert_array_equal(f.request(p, a, np.zeros((3, 2))), a)


@pytest.mark.parametrize("index", [4, -1, 1.5, np.nan, 2**32])
def test_a_bad_index_is_refused(index):
    with pytest.raises(ValueError, match=r"X has index .* at row 1, but Index\(4\) holds .* to 3"):
        plr.Model(L(para.embedding(4, 2))).predict([0, index])


def test_a_bad_index_from_compiled_code_is_reported():
    shift = plr.Para(Index(4), Index(4), implement=lambda p, a: a - 1)
    with pytest.raises(plr.PartError):
        plr.Model(L(shift >> para.embedding(4, 2))).predict([1, 0])


def test_a_model_of_them_all_resumes_exactly(tmp_path):
    f = para.embedding(Index(5, 6), 4) >> para.conv(R(6, 4), 3, 2, padding=1)
    f >>= para.max_pool(f.cod, 2)
    f >>= para.layer_norm(f.cod) >> para.dropout(f.cod, 0.5) >> para.flatten(f.cod)
    X = np.random.default_rng(2).integers(5, size=(8, 6))
    model = plr.Model(plr.Backprop(0.1, "softmax")(f)).fit(X, X[:, 0])
    model.save(tmp_path / "model")
    resumed = plr.load(tmp_path / "model").fit(X, X[:, 0])
    jax.tree.map(np.testing.assert_array_equal, resumed.params, model.fit(X, X[:, 0]).params)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: para.conv(R(784), 8, 3), r"such as R\(28, 28, 1\); got R\(784\)"),
        (lambda: para.conv(R(2, 2, 1), 8, 3, padding="valid"), r"window \(3, 3\) does not fit"),
        (lambda: para.conv(R(9, 1), 8, (3, 3)), "one for each of 1 axes"),
        (lambda: para.conv(R(9, 1), 8, 3, stride=0), "stride must be a whole number"),
        (lambda: para.conv(R(9, 1), 8, 3, padding="full"), "unknown padding 'full'"),
        (lambda: para.max_pool(R(9, 1), 2, padding=1), "'valid' or 'same'"),
        (lambda: para.dropout(R(3), 1), "rate must be"),
        (lambda: para.layer_norm(R(8, 8, 1)), "would erase"),
        (lambda: para.reshape(R(6), R(2, 2)), "holds 6 numbers"),
        (lambda: para.embedding(R(3), 2), "such as Index"),
    ],
)
def test_bad_arguments(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()
