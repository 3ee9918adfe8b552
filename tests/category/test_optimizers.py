"""Many steps of training against PyTorch, and against Optax on the whole function."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import torch

import paralearn as plr
from paralearn import R, para, schedules

RNG = np.random.default_rng(0)
X, Y, V = RNG.normal(size=(53, 4)), RNG.integers(3, size=53), RNG.normal(size=43) / 2
HIDDEN, HEAD = para.dense(4, 5) >> para.activation("tanh", R(5)), para.dense(5, 3)
BATCHES = [slice(i, i + 8) for i in range(0, 53, 8)] * 10

TORCH = {
    "sgd": lambda p: torch.optim.SGD(p, 0.01),
    "momentum": lambda p: torch.optim.SGD(p, 0.01, momentum=0.9),
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "adagrad": torch.optim.Adagrad,
}


def train(f, dtype=np.float64):
    model = plr.Model(f, params=f.from_vector(V.astype(dtype)))
    return model.fit(X, Y, epochs=10, batch_size=8, shuffle=False)


def train_torch(first, second, schedule=lambda step: 1):
    net = torch.nn.Sequential(torch.nn.Linear(4, 5), torch.nn.Tanh(), torch.nn.Linear(5, 3))
    torch.nn.utils.vector_to_parameters(torch.tensor(V), net.double().parameters())
    optimizers = [TORCH[first](net[0].parameters()), TORCH[second](net[2].parameters())]
    rates = [torch.optim.lr_scheduler.LambdaLR(o, schedule) for o in optimizers]
    losses = []
    for rows in BATCHES:
        net.zero_grad()
        loss = torch.nn.functional.cross_entropy(net(torch.tensor(X[rows])), torch.tensor(Y[rows]))
        loss.backward()
        losses.append(loss.item() * len(Y[rows]))
        for stepper in (*optimizers, *rates):
            stepper.step()
    weights = torch.nn.utils.parameters_to_vector(net.parameters()).detach().numpy()
    return weights, np.reshape(losses, (10, -1)).sum(axis=1) / 53


@pytest.mark.slow
@pytest.mark.parametrize(("first", "second"), [*((n, n) for n in TORCH), ("adam", "sgd")])
def test_named_optimizers_agree_with_pytorch(x64, first, second):
    rules = (plr.Backprop(error="softmax", optimizer=name) for name in (first, second))
    f = next(rules)(HIDDEN) >> next(rules)(HEAD)
    model, (weights, losses) = train(f), train_torch(first, second)
    np.testing.assert_allclose(f.to_vector(model.params), weights, atol=1e-12)
    np.testing.assert_allclose([record["loss"] for record in model.history], losses, rtol=1e-12)


def test_scheduled_adam_agrees_with_pytorch_in_float32():
    rule = plr.Backprop(schedules.Cosine(0.01, 70), "softmax", optimizer="adam")
    f = rule(HIDDEN >> HEAD)
    weights, _ = train_torch("adam", "adam", lambda step: 5 * (1 + np.cos(np.pi * step / 70)))
    np.testing.assert_allclose(f.to_vector(train(f, np.float32).params), weights, atol=3e-6)


@pytest.mark.slow
def test_an_optimizer_that_couples_acts_on_all_that_l_was_applied_to(x64):
    clip = optax.chain(optax.clip_by_global_norm(0.1), optax.sgd(0.1, momentum=0.5))

    def loss(v, x, y):
        hidden = jnp.tanh(x @ v[:20].reshape(5, 4).T + v[20:25])
        logits = hidden @ v[25:40].reshape(3, 5).T + v[40:]
        return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()

    def expected(stretches):
        v, states = V.copy(), [clip.init(V[s]) for s in stretches]
        gradient, update = jax.jit(jax.grad(loss)), jax.jit(clip.update)
        for rows in BATCHES:
            g = np.asarray(gradient(v, X[rows], Y[rows]))
            for i, s in enumerate(stretches):
                step, states[i] = update(g[s], states[i])
                v[s] += np.asarray(step)
        return v

    rule = plr.Backprop(error="softmax", optimizer=clip)
    whole, apart = rule(HIDDEN >> HEAD), rule(HIDDEN) >> rule(HEAD)
    together, separately = expected([slice(43)]), expected([slice(25), slice(25, 43)])
    assert abs(together - separately).max() > 0.01
    np.testing.assert_allclose(whole.to_vector(train(whole).params), together, atol=1e-12)
    np.testing.assert_allclose(apart.to_vector(train(apart).params), separately, atol=1e-12)
    with pytest.raises(ValueError, match="its own step"):
        plr.Backprop(0.1, optimizer=clip)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("schedule", "sizes"),
    [
        (schedules.Cosine(2, 5, warmup=1, end=1), [1, 2, 1.8536, 1.5, 1.1464, 1, 1]),
        (schedules.Linear(1, 4), [1, 0.75, 0.5, 0.25, 0, 0, 0]),
        (schedules.Exponential(8, 0.25, 2), [8, 4, 2, 1, 0.5, 0.25, 0.125]),
        (schedules.Piecewise([3, 2, 1], [2, 5]), [3, 3, 2, 2, 2, 1, 1]),
    ],
)
def test_schedules(schedule, sizes):
    np.testing.assert_allclose(schedule(np.arange(7)), sizes, atol=1e-4)
    # Under the product error the gradient is the target, so the bias sums the steps.
    f = plr.Backprop(schedule, "product")(para.bias())
    model = plr.Model(f).fit(None, -np.ones(7), batch_size=1)
    np.testing.assert_allclose(f.to_vector(model.params), [sum(sizes)], atol=1e-4)


def test_an_adversary_climbs_while_the_part_in_front_still_descends():
    f = plr.Backprop(0.1)(para.scale()) >> plr.Backprop(0.1, maximize=True)(para.scale())
    for backend in ("auto", "xla"):
        model = plr.Model(f, params=f.from_vector([2.0, 3.0]), backend=backend).fit([[1]], [[5]])
        np.testing.assert_allclose(f.to_vector(model.params), [2 - 0.1 * 3, 3 + 0.1 * 2])


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (optax.lbfgs, r"needs the loss \(value, grad, value_fn\)"),
        (optax.polyak_sgd, r"needs the loss \(value\)"),
        (optax.contrib.reduce_on_plateau, "needs the loss"),
        (lambda: optax.lookahead(optax.sgd(0.1), 2, 0.5), "two sets of weights"),
        (lambda: optax.contrib.dpsgd(0.1, 1.0, 1.0, 0), "cannot be used"),
    ],
)
def test_an_optax_transformation_that_needs_more_than_a_gradient_is_refused(make, reason):
    for f in (para.dense(3, 3), HIDDEN >> HEAD):
        with pytest.raises(ValueError, match=reason):
            plr.Backprop(optimizer=make())(f)


@pytest.mark.slow
@pytest.mark.parametrize("f", [para.dense(4, 3), HIDDEN >> HEAD], ids=["alone", "coupled"])
def test_a_schedule_free_optimizer_predicts_with_its_average(tmp_path, f):
    learner = plr.Backprop(error="softmax", optimizer=optax.contrib.schedule_free_sgd(1.0))(f)
    plr.Model(learner).fit(X[:48], Y[:48], batch_size=8).save(tmp_path / "model")
    model = plr.load(tmp_path / "model", learner)
    states = model.params
    weights = tuple(state["weights"] for state in states.values())
    averaged = optax.contrib.schedule_free_eval_params(
        states["dense"]["optimizer"], weights if len(weights) > 1 else weights[0]
    )
    p = dict(zip(states, averaged if len(weights) > 1 else [averaged], strict=True))
    np.testing.assert_allclose(model.predict(X[:2])[0], f.implement(p, X[0]), atol=1e-5)
    assert abs(p["dense"]["W"] - weights[0]["W"]).max() > 1e-3


@pytest.mark.slow
def test_training_on_after_an_optax_schedule_says_so():
    rise_and_fall = optax.warmup_cosine_decay_schedule(0, 0.1, 2, 4)
    f = plr.Backprop(error="softmax", optimizer=optax.sgd(rise_and_fall))(HIDDEN >> HEAD)
    model = plr.Model(f)
    with warnings.catch_warnings(action="error"):
        for _ in range(4):
            model.fit(X, Y, batch_size=53)
    with pytest.warns(UserWarning, match="its schedule has ended after 4 steps"):
        model.fit(X, Y, batch_size=53)


def test_an_optax_mask_may_follow_the_tuple_of_parts():
    only_head = optax.chain(optax.masked(optax.set_to_zero(), (True, False)), optax.sgd(0.1))
    f = plr.Backprop(error="softmax", optimizer=only_head)(HIDDEN >> HEAD)
    moved = f.to_vector(f.update(f.from_vector(V), X[0], Y[0])) - V
    assert abs(moved[:25]).max() < 1e-6 < abs(moved[25:]).min()
