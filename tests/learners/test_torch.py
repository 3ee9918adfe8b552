import copy
import pickle
import sys

import jax
import numpy as np
import pytest

import paralearn as plr
from paralearn.learners import from_torch, to_module
from paralearn.para import dense

torch = pytest.importorskip("torch")
checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint
nn, R = torch.nn, plr.R
X = np.random.default_rng(0).standard_normal((32, 3)).astype(np.float32)
Y = np.tanh(X[:, :2] + X[:, 2:])


def network(*middle):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 4), *middle, nn.Tanh(), nn.Linear(4, 2))


def train(module, optimizer, loss):
    for rows in np.split(np.arange(32), 4):
        optimizer.zero_grad()
        loss(module(torch.tensor(X[rows])), rows).backward()
        optimizer.step()
    return module.eval()(torch.tensor(X)).detach().numpy()


def quadratic(output, rows):
    return ((output - torch.tensor(Y[rows])) ** 2).sum(1).mean() / 2


@pytest.mark.slow
def test_training_equals_pytorchs_own_and_leaves_the_module_alone():
    module = network(nn.Tanh(), nn.BatchNorm1d(4))
    module[0].bias.requires_grad_(False)
    optimizer = torch.optim.AdamW(module.parameters(), 0.05)
    before = copy.deepcopy(module.state_dict())
    f = from_torch(module, R(3), R(2), optimizer=optimizer, error="softmax")
    model = plr.Model(f).fit(X, Y.argmax(1), batch_size=8, shuffle=False)
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)

    def loss(output, rows):
        return nn.functional.cross_entropy(output, torch.tensor(Y.argmax(1)[rows]))

    np.testing.assert_allclose(model.predict(X), train(module, optimizer, loss), atol=1e-5)


def test_behind_backprop_the_composite_is_gradient_descent_on_the_whole():
    back = network()
    f = plr.Backprop(0.1)(dense(3, 3)) >> from_torch(
        back, R(3), R(2), optimizer=lambda weights: torch.optim.SGD(weights, 0.1)
    )
    model, front = plr.Model(f), nn.Linear(3, 3)
    first = model.params["dense"]["weights"]
    front.weight.data, front.bias.data = torch.tensor(first["W"].T), torch.tensor(first["b"])
    whole = nn.Sequential(front, back)
    expected = train(whole, torch.optim.SGD(whole.parameters(), 0.1), quadratic)
    model.fit(X, Y, batch_size=8, shuffle=False)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-5)


def test_a_request_is_exact_on_each_wire_and_in_float64(x64):
    module = nn.Bilinear(3, 2, 2, bias=False)
    f = from_torch(module, R(3) @ R(2), R(1) @ R(1))
    w = np.linspace(-1, 1, 12)
    p, w = f.from_vector(w), w.reshape(2, 3, 2)
    a, c, b = np.array([0.1, 0.2, 0.7]), np.array([0.3, -0.9]), np.array([1.0, 2.0])
    slope = np.einsum("kij,i,j->k", w, a, c) - b
    first, second = f.request(p, (a, c), b)
    np.testing.assert_allclose(first, a - np.einsum("k,kij,j->i", slope, w, c), rtol=1e-12)
    np.testing.assert_allclose(second, c - np.einsum("k,kij,i->j", slope, w, a), rtol=1e-12)
    assert f.to_vector(f.update(p, (a, c), b)).dtype == np.float64


def test_a_module_used_twice_has_two_parameters_and_one_without_any_works():
    layer = nn.Linear(3, 3)
    one, relu = from_torch(layer, R(3), R(3)), from_torch(nn.ReLU(inplace=True), R(3), R(3))
    twice, apart = (
        plr.Model(one >> relu >> last).fit(X, X, batch_size=8).predict(X)
        for last in (one, from_torch(layer, R(3), R(3)))
    )
    np.testing.assert_array_equal(twice, apart)


def test_dropout_draws_from_the_state_so_saving_resumes_exactly(tmp_path):
    f = from_torch(network(nn.Dropout(0.5), nn.BatchNorm1d(4)), R(3), R(2))
    generator = torch.get_rng_state()
    model = plr.Model(f).fit(X, Y, batch_size=8)
    assert torch.equal(torch.get_rng_state(), generator)
    model.save(tmp_path / "model")
    loaded = plr.load(tmp_path / "model", f)
    for seed, each in enumerate((model, loaded)):
        torch.manual_seed(seed)
        each.fit(X, Y, batch_size=8)
    jax.tree.map(np.testing.assert_array_equal, loaded.params, model.params)
    other = from_torch(network(nn.Dropout(0.5), nn.LayerNorm(4)), R(3), R(2))
    with pytest.raises(ValueError, match="part 'torch' is unusable"):
        plr.load(tmp_path / "model", other)


def sgd(weights):
    return torch.optim.SGD(weights, 0.3)


def assert_trains_as_its_own(module):
    model = plr.Model(from_torch(module, R(3), R(2), optimizer=sgd))
    model.fit(X, Y, batch_size=8, shuffle=False)
    modes = [layer.training for layer in module.modules()]
    expected = train(module, sgd(module.parameters()), quadratic)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-5)
    back = to_module(model)
    torch.testing.assert_close(back.state_dict(), module.state_dict())
    assert [layer.training for layer in back.modules()] == modes
    return back


def test_a_submodule_left_in_evaluation_mode_stays_there():
    back = assert_trains_as_its_own(network(nn.BatchNorm1d(4).eval(), nn.Dropout().eval()))
    assert not back[1].running_mean.any()


class Checkpointed(nn.Module):
    def __init__(self, reentrant):
        super().__init__()
        self.inner, self.reentrant = nn.Sequential(nn.Linear(4, 4), nn.Tanh()), reentrant

    def forward(self, x):
        return checkpoint(self.inner, x, use_reentrant=self.reentrant)


@pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad")
@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_recomputes_with_the_models_own_weights(reentrant):
    f = from_torch(network(Checkpointed(reentrant)), R(3), R(2), optimizer=sgd)
    first, second = (plr.Model(f).fit(X, Y, batch_size=8).predict(X) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert_trains_as_its_own(network(Checkpointed(reentrant)))


def test_the_module_comes_back_with_its_statistics_and_its_ties():
    module = network(nn.BatchNorm1d(4), nn.Linear(4, 4), nn.Linear(4, 4))
    module[3].weight = module[2].weight
    back = assert_trains_as_its_own(module)
    assert back[3].weight is back[2].weight


@pytest.mark.parametrize("sparse", [False, True])
def test_an_embedding_reads_an_index_wire(sparse):
    layer, rows = nn.Embedding(4, 2, sparse=sparse), np.array([1, 3])
    f = from_torch(layer, plr.Index(4), R(2), optimizer=lambda w: torch.optim.SGD(w, 2.0))
    expected = layer.weight.detach().numpy().copy()
    expected[rows] = Y[:2]
    np.testing.assert_allclose(plr.Model(f).fit(rows, Y[:2]).predict(range(4)), expected, atol=1e-6)
    assert f.request(f.init(), 3, [0, 0]) == 3


def test_a_pickle_names_no_private_module_and_keeps_the_first_state():
    model = plr.Model(from_torch(network(), R(3), R(2)))
    first = model.predict(X)
    data = pickle.dumps(model.fit(X, Y))
    assert b"paralearn." not in data
    copied = pickle.loads(data)
    np.testing.assert_array_equal(plr.Model(copied.learner).predict(X), first)
    np.testing.assert_array_equal(copied.fit(X, Y).predict(X), model.fit(X, Y).predict(X))


def test_bad_input_is_named(monkeypatch):
    with pytest.raises(plr.PartError, match=r"'net'.*R\(5\) needs"):
        plr.Model(from_torch(network(), R(3), R(5), name="net")).predict(X)
    with pytest.raises(ValueError, match="not this module's"):
        from_torch(network(), R(3), R(2), optimizer=torch.optim.SGD(network().parameters()))
    with pytest.raises(TypeError, match="optimizer must be"):
        from_torch(network(), R(3), R(2), optimizer="adam")
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match=r"pip install '\.\[torch\]'"):
        from_torch(None, R(3), R(2))
