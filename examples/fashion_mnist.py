"""Three separate learners, composed, train on Fashion-MNIST as fast as hand-written JAX.

    python examples/fashion_mnist.py [FOLDER]

FOLDER holds the four IDX files. Without it, they are read from Debian's dataset-fashion-mnist.
"""

import argparse
import itertools
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import optax

import paralearn as plr

WIDTHS, BATCH, PEAK_STEP = (784, 256, 128, 10), 128, 2e-3


def composite(x, y, x_test, epochs):
    steps = epochs * -(-len(x) // BATCH)
    rule = plr.Backprop(plr.schedules.Cosine(PEAK_STEP, steps), "softmax", optimizer="adam")

    def hidden(n, m):
        return rule(plr.para.dense(n, m) >> plr.para.activation("relu", plr.R(m)))

    learner = hidden(784, 256) >> hidden(256, 128) >> rule(plr.para.dense(128, 10))
    model = plr.Model(learner, seed=0).fit(x, y, epochs=epochs, batch_size=BATCH)
    return model.predict(x_test)


def by_hand(x, y, x_test, epochs):
    """The same job as one jitted scan per epoch, with the smaller last batch inside it."""
    rng = np.random.default_rng(0)
    params = [
        (np.float32(rng.uniform(-1, 1, (n, m)) * np.sqrt(6 / (n + m))), np.zeros(m, np.float32))
        for n, m in itertools.pairwise(WIDTHS)
    ]
    adam = optax.adam(optax.cosine_decay_schedule(PEAK_STEP, epochs * -(-len(x) // BATCH)))

    def forward(params, x):
        for w, b in params[:-1]:
            x = jax.nn.relu(x @ w + b)
        return x @ params[-1][0] + params[-1][1]

    def loss(params, x, y):
        return optax.softmax_cross_entropy_with_integer_labels(forward(params, x), y).mean()

    @jax.jit
    def epoch(carry, x, y, order):
        def step(carry, rows):
            params, state = carry
            updates, state = adam.update(jax.grad(loss)(params, x[rows], y[rows]), state)
            return (optax.apply_updates(params, updates), state), None

        whole = len(order) // BATCH * BATCH
        carry, _ = jax.lax.scan(step, carry, order[:whole].reshape(-1, BATCH))
        return step(carry, order[whole:])[0] if whole < len(order) else carry

    carry = params, jax.jit(adam.init)(params)
    x, y = jax.device_put((x, y.astype(np.int32)))
    for _ in range(epochs):
        carry = epoch(carry, x, y, rng.permutation(len(x)))
    return np.asarray(jax.jit(forward)(carry[0], x_test))


def run(folder=None, epochs=10, rows=None):
    """Each side's test accuracy and seconds, compilation and prediction included."""
    images, labels, test_images, test_labels = plr.datasets.fashion_mnist(folder)
    x, x_test = (a.reshape(len(a), -1) / np.float32(255) for a in (images[:rows], test_images))
    centre = x.mean(axis=0)
    x, x_test = x - centre, x_test - centre
    jnp.zeros(1).block_until_ready()  # JAX starts up here, on neither side's clock.
    results = {}
    for name, train in (("composite of learners", composite), ("hand-written JAX", by_hand)):
        start = time.perf_counter()
        scores = train(x, labels[:rows], x_test, epochs)
        results[name] = np.mean(scores.argmax(axis=1) == test_labels), time.perf_counter() - start
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", help="the folder with the four IDX files")
    try:
        results = run(parser.parse_args().folder)
    except (OSError, ValueError) as error:
        sys.exit(str(error))
    for name, (accuracy, seconds) in results.items():
        print(f"{name:22} test accuracy {accuracy:.2%} in {seconds:.1f} s")
    (accuracy, ours), (_, theirs) = results.values()
    print(f"time ratio {ours / theirs:.2f}")
    sys.exit(int(accuracy < 0.895 or ours > 1.25 * theirs))


if __name__ == "__main__":
    main()
