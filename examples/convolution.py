"""A convolutional network on Fashion-MNIST, timed against hand-written JAX.

    python examples/convolution.py [--long] [FOLDER]

FOLDER holds the four IDX files. Without it, they are read from Debian's dataset-fashion-mnist.
"""

import argparse
import sys
import time

import jax
import numpy as np
import optax

import paralearn as plr
from paralearn import R, para

BATCH, PEAK_STEP, DROPOUT, IMAGE = 64, 4e-3, 0.25, R(28, 28, 1)


def network():
    f = plr.identity(IMAGE)
    for channels in (16, 32):
        f >>= para.conv(f.cod, channels, 3)
        f >>= para.max_pool(f.cod, 2)
        f >>= para.activation("relu", f.cod)
    f >>= para.flatten(f.cod)
    hidden = para.dense(f.cod.size, 128) >> para.activation("relu", R(128))
    return f >> hidden >> para.dropout(R(128), DROPOUT) >> para.dense(128, 10)


def model_of(f, steps):
    schedule = plr.schedules.Cosine(PEAK_STEP, steps, warmup=steps // 5)
    return plr.Model(plr.Backprop(schedule, "softmax", optimizer="adamw")(f))


def by_hand(steps):
    """A function that trains the same network for one pass over its rows.

    Each step is one jitted call. A scan over the steps is several times slower on a CPU.
    """
    start = network().init()
    params = [(start[key]["W"], start[key]["b"]) for key in ("conv", "conv_2", "dense", "dense_2")]
    schedule = optax.warmup_cosine_decay_schedule(0, PEAK_STEP, steps // 5, steps)
    adamw = optax.adamw(schedule, weight_decay=0.01)

    def loss(params, key, x, y):
        for w, b in params[:2]:
            layout = "NHWC", "HWIO", "NHWC"
            x = jax.lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=layout) + b
            rows, n, _, channels = x.shape
            x = jax.nn.relu(x.reshape(rows, n // 2, 2, n // 2, 2, channels).max((2, 4)))
        x = jax.nn.relu(x.reshape(len(x), -1) @ params[2][0] + params[2][1])
        x = x * jax.random.bernoulli(key, 1 - DROPOUT, x.shape) / (1 - DROPOUT)
        scores = x @ params[3][0] + params[3][1]
        return optax.softmax_cross_entropy_with_integer_labels(scores, y).mean()

    def step(carry, x, y):
        params, state, key = carry
        key, now = jax.random.split(key)
        updates, state = adamw.update(jax.grad(loss)(params, now, x, y), state, params)
        return optax.apply_updates(params, updates), state, key

    step = jax.jit(step, donate_argnums=0)
    carry, rng = (params, adamw.init(params), jax.random.key(0)), np.random.default_rng(0)

    def fit(x, y):
        nonlocal carry
        for rows in rng.permutation(len(x)).reshape(-1, BATCH):
            carry = step(carry, x[rows], y[rows])
        jax.block_until_ready(carry)

    return fit


def race(x, y, steps=40, passes=9):
    """Each side's seconds to compile, and for a step, from passes that alternate."""
    x, y = x[: steps * BATCH], y[: steps * BATCH]
    model, theirs = model_of(network(), steps * passes), by_hand(steps * passes)
    seconds = np.zeros((2, passes))
    for i in range(passes):
        for side, fit in enumerate((lambda *data: model.fit(*data, 1, BATCH, True, False), theirs)):
            start = time.perf_counter()
            fit(x, y)
            seconds[side, i] = time.perf_counter() - start
    usual = np.median(seconds[:, 1:], axis=1)
    return np.column_stack([seconds[:, 0] - usual, usual / steps])


def load(folder=None):
    images, labels, test_images, test_labels = plr.datasets.fashion_mnist(folder)
    mean, spread = np.float32(images.mean()), np.float32(images[:5000].std())
    x, x_test = ((a[..., None] - mean) / spread for a in (images, test_images))
    return x, labels.astype(np.int32), x_test, test_labels


def run(x, y, x_test, y_test, epochs=3):
    """The test accuracy of the convolutional network, and of a dense one trained the same way."""
    dense = para.dense(784, 256) >> para.activation("relu", R(256)) >> para.dense(256, 10)
    results = {}
    for name, f in (("convolutional", network()), ("dense", para.flatten(IMAGE) >> dense)):
        model = model_of(f, epochs * -(-len(x) // BATCH)).fit(x, y, epochs, BATCH)
        results[name] = np.mean(model.predict(x_test).argmax(axis=1) == y_test)
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", help="the folder with the four IDX files")
    parser.add_argument("--long", action="store_true", help="train for 10 epochs, not 3")
    arguments = parser.parse_args()
    try:
        data = load(arguments.folder)
    except (OSError, ValueError) as error:
        sys.exit(str(error))
    ours, theirs = race(*data[:2])
    for name, (start, step) in (("paralearn", ours), ("hand-written JAX", theirs)):
        print(f"{name:17} {start:.1f} s to compile, then {1000 * step:.1f} ms a step")
    epochs, target = (10, 0.92) if arguments.long else (3, 0.905)
    job = np.array([1, epochs * len(data[0]) / BATCH])
    ratio = (ours @ job) / (theirs @ job)
    print(f"time ratio for {epochs} epochs at that pace: {ratio:.2f}")
    results = run(*data, epochs)
    print(f"convolutional network, {epochs} epochs: {results['convolutional']:.2%}")
    print(f"dense network, 784-256-10: {results['dense']:.2%}")
    sys.exit(int(results["convolutional"] < target or ratio > 1.1))


if __name__ == "__main__":
    main()
