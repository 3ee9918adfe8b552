"""Training loops written by hand for one network, in JAX and in PyTorch.

A peer takes a `Problem` and does all its preparation: layouts, transfers, and on the first call
compilation. It returns a `Peer`, whose `epoch` trains on from wherever the last one ended. Peers
neither check their data nor record a loss, though `Model.fit` does both.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import sparse as jax_sparse


class Weights(NamedTuple):
    """One layer. With `edges`, (source, target) rows by target, `W` has one weight for each."""

    n: int
    W: np.ndarray
    b: np.ndarray
    edges: np.ndarray | None = None


@dataclass(frozen=True)
class Problem:
    """Plain gradient descent on quadratic error, with the activation after every layer."""

    layers: list[Weights]
    activation: str
    X: np.ndarray
    Y: np.ndarray
    batch_size: int
    step: float


class Peer(NamedTuple):
    #: Takes the order of the rows, or None for as they lie, and returns once it has finished.
    epoch: Callable[[np.ndarray | None], None]
    #: W and b of each layer in turn.
    weights: Callable[[], list[np.ndarray]]


JAX_ACTIVATIONS = {"sigmoid": jax.nn.sigmoid, "tanh": jnp.tanh, "relu": jax.nn.relu}


def _dense(layer):
    return lambda W, b, x: x @ W + b


# The sparse layers hold a batch as (neurons, rows), so that an edge reads one contiguous run.


def _segment_sum(layer):
    sources, targets = (jnp.asarray(ends) for ends in layer.edges.T)

    def affine(W, b, x):
        terms = x.at[sources].get(mode="promise_in_bounds").T * W
        sums = jax.ops.segment_sum(
            terms.T, targets, len(b), indices_are_sorted=True, mode="promise_in_bounds"
        )
        return (sums.T + b).T

    return affine


def _gather(layer):
    """Every node has as many edges as every other, so they form a table."""
    table = jnp.asarray(layer.edges[:, 0].reshape(len(layer.b), -1))

    def affine(W, b, x):
        picked, W = x.at[table].get(mode="promise_in_bounds"), W.reshape(table.shape)
        if x.ndim == 1:
            return (picked * W).sum(1) + b
        return (picked * W[:, :, None]).sum(1) + b[:, None]

    return affine


def _gather_both_ways(layer):
    """The backward pass as a gather too, from a padded table of the edges out of each node."""
    forward, (sources, targets) = _gather(layer), layer.edges.T
    turn, degrees = np.argsort(sources, kind="stable"), np.bincount(sources, minlength=layer.n)
    numbers = np.full((layer.n, degrees.max()), len(turn), np.int32)
    numbers[np.arange(degrees.max()) < degrees[:, None]] = turn
    ends = np.append(targets, np.int32(0))[numbers]

    def backward(residual, slope):
        W, b, x = residual
        changes = jax.vjp(lambda W, b: forward(W, b, x), W, b)[1](slope)
        weights = jnp.append(W, 0).at[numbers].get(mode="promise_in_bounds")
        picked = slope.at[ends].get(mode="promise_in_bounds")
        return *changes, (picked * (weights if x.ndim == 1 else weights[:, :, None])).sum(1)

    affine = jax.custom_vjp(forward)
    affine.defvjp(lambda *arguments: (forward(*arguments), arguments), backward)
    return affine


def _bcoo(layer):
    indices, shape = jnp.asarray(layer.edges[:, ::-1]), (len(layer.b), layer.n)

    def affine(W, b, x):
        flags = {"indices_sorted": True, "unique_indices": True}
        return ((jax_sparse.BCOO((W, indices), shape=shape, **flags) @ x).T + b).T

    return affine


def jax_step(problem, form=_dense):
    """The first parameters, the network, and one step of gradient descent."""
    affines = [form(layer) for layer in problem.layers]
    sigma = JAX_ACTIVATIONS[problem.activation]
    turn = (lambda x: x) if form is _dense else jnp.transpose

    def network(params, x):
        x = turn(x)
        for affine, (W, b) in zip(affines, params, strict=True):
            x = sigma(affine(W, b, x))
        return turn(x)

    def step(params, x, y):
        def error(params):
            return 0.5 * jnp.sum((network(params, x) - y) ** 2) / problem.batch_size

        return jax.tree.map(lambda p, g: p - problem.step * g, params, jax.grad(error)(params))

    return [(jnp.array(layer.W), jnp.array(layer.b)) for layer in problem.layers], network, step


def _in_batches(problem, array):
    """One row at a time, a batch is a plain vector, which is quicker in both frameworks."""
    size = problem.batch_size
    return array if size == 1 else array.reshape(-1, size, *array.shape[1:])


def jax_scan(problem, form=_dense, unroll=1):
    """A whole epoch as one `lax.scan`, on data that is already on the device."""
    params, _, step = jax_step(problem, form)
    data = jax.device_put((problem.X, problem.Y))

    @functools.partial(jax.jit, donate_argnums=0)
    def scan(params, data, order):
        def body(params, batch):
            if order is not None:
                batch = [array.at[batch].get(mode="promise_in_bounds") for array in data]
            return step(params, *batch), None

        batches = jax.tree.map(lambda x: _in_batches(problem, x), data if order is None else order)
        return jax.lax.scan(body, params, batches, unroll=unroll)[0]

    def epoch(order):
        nonlocal params
        params = jax.block_until_ready(scan(params, data, order))

    return Peer(epoch, lambda: [np.array(leaf) for leaf in jax.tree.leaves(params)])


def jax_per_step(problem, form=_dense):
    """A Python loop around one jitted step, which updates its parameters in place."""
    params, _, step = jax_step(problem, form)
    step = jax.jit(step, donate_argnums=0)

    def epoch(order):
        nonlocal params
        data = (x if order is None else x[order] for x in (problem.X, problem.Y))
        for x, y in zip(*(_in_batches(problem, array) for array in data), strict=True):
            params = step(params, x, y)
        jax.block_until_ready(params)

    return Peer(epoch, lambda: [np.array(leaf) for leaf in jax.tree.leaves(params)])


def _torch_activation(name):
    """σ in place, and the slope before σ from the slope after it and σ's output."""
    import torch

    aten = torch.ops.aten
    return {
        "sigmoid": (torch.sigmoid_, aten.sigmoid_backward.default),
        "tanh": (torch.tanh_, aten.tanh_backward.default),
        "relu": (torch.relu_, lambda g, y: aten.threshold_backward.default(g, y, 0)),
    }[name]


def _torch_peer(problem, step, params):
    import torch

    data = torch.from_numpy(problem.X), torch.from_numpy(problem.Y)

    def epoch(order):
        rows = data if order is None else [array[torch.from_numpy(order)] for array in data]
        with torch.no_grad():
            for x, y in zip(*(array.split(problem.batch_size) for array in rows), strict=True):
                step(x, y)

    return Peer(epoch, lambda: [leaf.numpy().copy() for pair in params for leaf in pair])


def torch_dense(problem):
    """The backward pass written out, each update inside its matrix product. It beats autograd."""
    import torch

    params = [(torch.tensor(layer.W), torch.tensor(layer.b)) for layer in problem.layers]
    sigma, pull = _torch_activation(problem.activation)
    rate = -problem.step / problem.batch_size

    def step(x, y):
        values = [x]
        for W, b in params:
            values.append(sigma(torch.addmm(b, values[-1], W)))
        slope = values[-1] - y
        for i, (W, b) in reversed(list(enumerate(params))):
            delta = pull(slope, values[i + 1])
            if i:
                slope = delta @ W.T
            W.addmm_(values[i].T, delta, alpha=rate)
            b.add_(delta.sum(0), alpha=rate)

    return _torch_peer(problem, step, params)


def torch_bags(problem):
    """A sparse layer as a weighted `embedding_bag`, both ways. It beats PyTorch's CSR tensors."""
    import torch

    def bags(rows, columns, count):
        return torch.tensor(columns).long(), torch.tensor(np.searchsorted(rows, np.arange(count)))

    def product(x, indices, starts, W):
        return torch.nn.functional.embedding_bag(
            indices, x, starts, mode="sum", per_sample_weights=W
        )

    params, layers = [], []
    for n, W, b, edges in problem.layers:
        sources, targets = edges.T
        turn = np.argsort(sources, kind="stable")
        ahead, back = bags(targets, sources, len(b)), bags(sources[turn], targets[turn], n)
        layers.append((ahead, back, torch.tensor(turn), torch.tensor(targets).long()))
        params.append((torch.tensor(W), torch.tensor(b)))
    sigma, pull = _torch_activation(problem.activation)
    rate = -problem.step / problem.batch_size
    sampled = torch.ops.aten._embedding_bag_per_sample_weights_backward.default

    def step(x, y):
        values = [x.T.contiguous()]
        for (ahead, *_), (W, b) in zip(layers, params, strict=True):
            values.append(sigma(product(values[-1], *ahead, W).add_(b[:, None])))
        slope = values[-1] - y.T
        for i in reversed(range(len(layers))):
            (ahead, back, turn, targets), (W, b) = layers[i], params[i]
            delta = pull(slope, values[i + 1])
            if i:
                slope = product(delta, *back, W.index_select(0, turn))
            if len(x) == 1:
                picked = values[i].view(-1).index_select(0, ahead[0]).view(len(b), -1)
                W.view_as(picked).addcmul_(picked, delta, value=rate)
            else:
                W.add_(sampled(delta, values[i], *ahead, targets, 0), alpha=rate)
            b.add_(delta.sum(1), alpha=rate)

    return _torch_peer(problem, step, params)


DENSE = {
    "JAX scan": jax_scan,
    "JAX scan, unrolled": functools.partial(jax_scan, unroll=4),
    "JAX jit per step": jax_per_step,
    "PyTorch": torch_dense,
}

SPARSE = {
    "JAX scan, segment_sum": functools.partial(jax_scan, form=_segment_sum),
    "JAX scan, gather": functools.partial(jax_scan, form=_gather),
    "JAX scan, gather both ways": functools.partial(jax_scan, form=_gather_both_ways),
    "JAX scan, BCOO": functools.partial(jax_scan, form=_bcoo),
    "JAX jit per step, gather": functools.partial(jax_per_step, form=_gather),
    "PyTorch embedding_bag": torch_bags,
}
