"""A network learns to sort handwritten digits, through SciPy's assignment solver.

    python examples/assignment.py

A hand is five of scikit-learn's digits (Alpaydin and Kaynak, UCI), all different, and its only
label is the order that sorts it. The network gives each image a cost for each place.
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.datasets import load_digits

import paralearn as plr

HAND = 5
PLACES = plr.R(HAND, HAND)


def assign(costs):
    """For each matrix of costs, the permutation matrix with the least total."""
    return np.eye(HAND)[[linear_sum_assignment(matrix)[1] for matrix in costs]]


def hands(count):
    """(images, sorting permutations) to train on and to score on, which share no digit image."""
    digits, rng = load_digits(), np.random.default_rng(0)
    images = np.float32(digits.data - digits.data.mean(axis=0)) / 8
    test, train = np.split(rng.permutation(len(images)), [360])
    for pool, size in ((train, count), (test, 1000)):
        values = rng.random((size, 10)).argsort(axis=1)[:, :HAND]
        showing = np.stack([rng.choice(pool[digits.target[pool] == d], size) for d in range(10)], 1)
        chosen = np.take_along_axis(showing, values, axis=1)
        yield images[chosen], np.eye(HAND)[values.argsort(axis=1).argsort(axis=1)]


def init(key):
    hidden = jax.random.normal(key, (64, 128)) / 8
    return {"W": hidden, "b": jnp.zeros(128), "V": jnp.zeros((128, HAND))}


def costs(p, images):
    return jax.nn.relu(images @ p["W"] + p["b"]) @ p["V"]


def run(count=4000, epochs=10):
    """The share of hands that each model sorts without a mistake."""
    (x, y), (x_test, y_test) = hands(count)
    reader = plr.Para(plr.R(HAND, 64), PLACES, init, costs, name="reader")
    step = plr.schedules.Cosine(1e-2, epochs * -(-count // 50))

    def predict(learner):
        return plr.Model(learner).fit(x, y, epochs=epochs, batch_size=50).predict(x_test)

    through = plr.Backprop(step, optimizer="adam")(reader) >> plr.learners.solver(assign, PLACES)
    logits = predict(plr.Backprop(step, "logistic", optimizer="adam")(reader))
    found = {
        "network >> assignment": predict(through),
        "a network alone": np.eye(HAND)[logits.argmax(axis=2)],
        "solver added after training": assign(-logits),
    }
    return {name: (orders == y_test).all(axis=(1, 2)).mean() for name, orders in found.items()}


def main():
    results = run()
    for name, share in results.items():
        print(f"{name:28} {share:.1%} of hands sorted")
    whole, alone, _ = results.values()
    print("target: 3 times a network alone")
    sys.exit(int(whole < 3 * alone))


if __name__ == "__main__":
    main()
