"""One network written three times: as a composite, in JAX and in PyTorch, all under Adam.

A hand-written network is a function of a library of layers, the weights by part name, and a batch.
"""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import torch
from harness import check_same, race
from torch.nn import functional

import paralearn as plr

STEP = 1e-4


class Job(NamedTuple):
    f: plr.Para
    by_hand: Callable
    X: np.ndarray
    classes: np.ndarray
    batch_size: int


class InJax:
    relu, join = staticmethod(jax.nn.relu), staticmethod(functools.partial(jnp.concatenate, axis=1))

    def __init__(self, seeds, count):
        self.seeds, self.count = seeds, count

    def dense(self, p, x):
        return x @ p["W"] + p["b"]

    def norm(self, p, x):
        centred = x - x.mean(-1, keepdims=True)
        scale = jax.lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5)
        return centred * scale * p["W"] + p["b"]

    def embed(self, p, x):
        return p["W"].at[x].get(mode="promise_in_bounds").reshape(len(x), -1)

    def drop(self, name, x, rate):
        """With the composite's masks, so that the weights can be compared."""
        key = jax.random.wrap_key_data(jnp.array([self.seeds[name], self.count], jnp.uint32))
        kept = jax.random.bits(key, x.shape, jnp.uint32) >= np.uint32(rate * 2**32)
        return jnp.where(kept, x / (1 - rate), 0)


class InTorch:
    relu, join = staticmethod(torch.relu_), staticmethod(functools.partial(torch.cat, dim=1))

    def dense(self, p, x):
        return torch.addmm(p["b"], x, p["W"])

    def norm(self, p, x):
        return functional.layer_norm(x, x.shape[-1:], p["W"], p["b"])

    def embed(self, p, x):
        return functional.embedding(x, p["W"]).flatten(1)

    def drop(self, name, x, rate):
        return functional.dropout(x, rate)

    def block(self, p, x):
        """Convolution, ReLU and pooling. Pooling first gives the same for less."""
        return torch.relu_(
            functional.max_pool2d(functional.conv2d(x, p["W"], p["b"], padding=1), 2)
        )


def trained(params):
    return {key: state["weights"] for key, state in params.items() if "W" in state["weights"]}


def in_jax(job, params):
    """An epoch as one `lax.scan` and a last short step, with the data already on the device."""
    seeds = {k: s["weights"]["key"][0] for k, s in params.items() if "key" in s["weights"]}
    weights, whole = trained(params), len(job.X) // job.batch_size * job.batch_size
    state = jax.tree.map(jnp.array, (weights, *[jax.tree.map(np.zeros_like, weights)] * 2, 0))
    data = jax.device_put((job.X, job.classes))

    @functools.partial(jax.jit, donate_argnums=0)
    def run(state, data, order):
        def step(state, rows):
            (weights, mean, square, count), t = state, state[3] + 1
            x, y = (array.at[rows].get(mode="promise_in_bounds") for array in data)

            def loss(weights):
                logits = jax.nn.log_softmax(job.by_hand(InJax(seeds, count), weights, x))
                return -jnp.take_along_axis(logits, y[:, None], 1).mean()

            gradient = jax.grad(loss)(weights)
            mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, gradient)
            square = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, square, gradient)
            rate, spread = STEP / (1 - 0.9**t), (1 - 0.999**t) ** -0.5

            def move(w, m, v):
                return w - rate * m / (jnp.sqrt(v) * spread + 1e-8)

            return (jax.tree.map(move, weights, mean, square), mean, square, t), None

        state = jax.lax.scan(step, state, order[:whole].reshape(-1, job.batch_size))[0]
        return step(state, order[whole:])[0] if whole < len(order) else state

    def epoch(order):
        nonlocal state
        state = jax.block_until_ready(run(state, data, order))

    return epoch, lambda: jax.tree.map(np.array, state[0])


def in_torch(job, params):
    """Autograd and fused Adam. Images and kernels are channels last."""

    def tensor(array):
        if array.ndim < 4:
            return torch.tensor(array)
        return torch.tensor(array).permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)

    def array(w):
        return (w.permute(2, 3, 1, 0) if w.ndim == 4 else w).detach().numpy().copy()

    weights = jax.tree.map(lambda w: tensor(w).requires_grad_(), trained(params))
    optimizer = torch.optim.Adam(jax.tree.leaves(weights), STEP, fused=True)
    X, Y = torch.from_numpy(job.X), torch.from_numpy(job.classes).long()

    def epoch(order):
        for rows in torch.from_numpy(order).split(job.batch_size):
            optimizer.zero_grad()
            functional.cross_entropy(job.by_hand(InTorch(), weights, X[rows]), Y[rows]).backward()
            optimizer.step()

    return epoch, lambda: jax.tree.map(array, weights)


def compare(job, peers, rounds=5):
    """Seconds a step for the composite, and the fastest peer's name and seconds."""
    model = plr.Model(plr.Backprop(STEP, "softmax", optimizer="adam")(job.f))
    start, rows = model.params, len(job.X)

    def fit():
        model.fit(job.X, job.classes, batch_size=job.batch_size, progress=False)

    def flat(weights):
        return [np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(weights)])]

    fit()
    runs = {"paralearn": fit}
    for name, build in peers.items():
        (epoch, weights), counter = build(job, start), itertools.count()
        orders = (np.random.default_rng([0, n]).permutation(rows) for n in counter)  # As `fit`'s.
        runs[name] = lambda epoch=epoch, orders=orders: epoch(next(orders))
        runs[name]()
        if build is in_jax or "dropout" not in start:  # PyTorch draws other masks.
            check_same(name, *map(flat, (trained(model.params), weights(), trained(start))), 0.1)
    times, steps = race(runs, rounds), -(-rows // job.batch_size)
    ours = times.pop("paralearn")
    fastest = min(times, key=times.__getitem__)
    return ours / steps, fastest, times[fastest] / steps
