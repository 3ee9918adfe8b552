"""A network learns to read digits from nothing but the cheapest paths through grids of them.

    python examples/shortest_path.py [--validation]

Each cell of a 6 × 6 grid shows one of scikit-learn's digits (Alpaydin and Kaynak, UCI), and costs
that digit. A grid's only label is its cheapest path, going right or down from corner to corner.
"""

import argparse
import sys

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from sklearn.datasets import load_digits

import paralearn as plr
from paralearn.para import activation, dense

BATCH = 50


def cheapest_paths(costs):
    """For each grid of costs, 1 on the cells of its cheapest path. One call solves them all."""
    cells = np.arange(costs.size).reshape(costs.shape)
    tails = np.r_[cells[:, :, :-1].ravel(), cells[:, :-1].ravel()]
    heads = np.r_[cells[:, :, 1:].ravel(), cells[:, 1:].ravel()]
    # All paths have the same length, so a shift that makes the costs positive changes none.
    weights = (costs - costs.min() + 1).ravel()[heads]
    graph = csr_array((weights, (tails, heads)), shape=(costs.size, costs.size))
    _, before, _ = dijkstra(graph, indices=cells[:, 0, 0], min_only=True, return_predecessors=True)
    paths, at = np.zeros(costs.size), cells[:, -1, -1]
    for _ in range(sum(costs.shape[1:]) - 1):
        paths[at], at = 1, before[at]
    return paths.reshape(costs.shape)


def grids(count, side, validation):
    """(images, costs) to train on and to score on, which share no digit image."""
    digits, rng = load_digits(), np.random.default_rng(0)
    images = np.float32(digits.data - digits.data.mean(axis=0)) / 8
    test, held, train = np.split(rng.permutation(len(images)), [360, 540])
    for pool, size in ((train, count), (held if validation else test, 1000)):
        chosen = rng.choice(pool, (size, side, side))
        yield images[chosen], digits.target[chosen].astype(float)


def reader(side):
    """One small network, which gives each cell a cost."""

    def init(key):
        first, second = jax.random.split(key)
        hidden = jax.random.normal(first, (64, 128)) / 8
        return {"W": hidden, "b": jnp.zeros(128), "v": jax.random.normal(second, (128,)) / 12}

    def implement(p, cells):
        return jax.nn.relu(cells @ p["W"] + p["b"]) @ p["v"]

    return plr.Para(plr.R(side, side, 64), plr.R(side, side), init, implement, name="reader")


def run(count=5000, side=6, epochs=10, validation=False):
    """The share of grids for which each model gives an optimal path."""
    (x, costs), (x_test, test_costs) = grids(count, side, validation)
    grid, cells = plr.R(side, side), side * side
    step = plr.schedules.Cosine(2e-2, epochs * -(-count // BATCH))
    least = (cheapest_paths(test_costs) * test_costs).sum(axis=(1, 2))

    def optimal(learner, read):
        model = plr.Model(learner).fit(x, cheapest_paths(costs), epochs=epochs, batch_size=BATCH)
        found = read(model.predict(x_test))
        # Marked cells are a path only if they are the cheapest one when they alone are free.
        is_path = (cheapest_paths(1.0 - found) == found).all(axis=(1, 2))
        return np.mean(is_path & ((found * test_costs).sum(axis=(1, 2)) == least))

    solver = plr.learners.solver(cheapest_paths, grid)
    # The same reader, with two dense layers where the solver was.
    network = (
        reader(side)
        >> plr.para.flatten(grid)
        >> dense(cells, 256)
        >> activation("relu", plr.R(256))
        >> dense(256, cells)
        >> plr.para.reshape(plr.R(cells), grid)
    )
    return {
        "network >> shortest path": optimal(
            plr.Backprop(step, optimizer="adam")(reader(side)) >> solver, lambda paths: paths
        ),
        "a network alone": optimal(
            plr.Backprop(step, "logistic", optimizer="adam")(network), lambda logits: logits > 0
        ),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--validation", action="store_true", help="score on other held-out digits")
    results = run(validation=parser.parse_args().validation)
    for name, share in results.items():
        print(f"{name:25} {share:.1%} of paths optimal")
    whole, alone = results.values()
    print("target: 50%, and 3 times a network alone")
    sys.exit(int(whole < 0.5 or whole < 3 * alone))


if __name__ == "__main__":
    main()
