"""A linear model plus trees, trained through a shortest-path solver, beside linear models.

    python examples/decisions.py [--seeds 5] [--first-seed 0]

Five features set the costs of a 5 × 5 grid's 40 edges, through a polynomial of degree 6 with
noise (Elmachtoub and Grigas, 2022). Each model learns from 1,000 grids and routes 2,000 others.
Its regret is what its routes cost beyond the best ones, in per cent.
"""

import argparse
import itertools

import numpy as np
from sklearn.linear_model import LinearRegression

import paralearn as plr
from paralearn.learners import solver, trees

SIDE, FEATURES = 5, 5
EDGES = 2 * SIDE * (SIDE - 1)


def route(downs):
    """1 on each edge of the route from corner to corner that goes down at these moves."""
    edges, row = np.zeros(EDGES), 0
    for move in range(2 * SIDE - 2):
        edges[row * (2 * SIDE - 1) + move - row + (SIDE - 1) * (move in downs)] = 1
        row += move in downs
    return edges


ROUTES = np.array([route(d) for d in itertools.combinations(range(2 * SIDE - 2), SIDE - 1)])


def cheapest(costs):
    return ROUTES[(costs @ ROUTES.T).argmin(axis=1)]


def grids(count, seed):
    rng = np.random.default_rng(seed)
    x, mixing = rng.standard_normal((count, FEATURES)), rng.integers(2, size=(FEATURES, EDGES))
    usual = ((x @ mixing / np.sqrt(FEATURES) + 3) ** 6 + 1) / 3.5**6
    return x, usual * rng.uniform(0.5, 1.5, usual.shape)


def run(seed=0, rows=1000, epochs=20):
    """Each model's regret."""
    (x, x_test), (costs, test_costs) = (np.split(a, [rows]) for a in grids(rows + 2000, seed))
    linear = plr.Backprop(0.01, optimizer="adam")(plr.para.dense(FEATURES, EDGES))
    routes = {"least squares": cheapest(LinearRegression().fit(x, costs).predict(x_test))}
    for method in ("interpolate", "spo+", "fenchel-young"):
        decide = solver(cheapest, linear.cod, method=method, labels="costs")
        model = plr.Model(linear >> decide, seed).fit(x, costs, epochs)
        routes[f"linear >> {method}"] = model.predict(x_test)

    # Trees correct the last of those linear models, which stays as it is. A solver's slopes are
    # noisy, so their leaves are shrunk hard.
    both = linear.freeze() @ trees(FEATURES, EDGES, depth=3, rate=0.5, penalty=100)
    whole = plr.Model(plr.para.copy(linear.dom) >> both >> plr.para.add(linear.cod) >> decide, seed)
    whole.set_states({"dense": model.params["dense"]}).fit(x, costs, 2 * epochs, batch_size=rows)
    routes["linear + trees >> fenchel-young"] = whole.predict(x_test)

    least = (cheapest(test_costs) * test_costs).sum()
    return {name: 100 * ((own * test_costs).sum() / least - 1) for name, own in routes.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    results = [run(options.first_seed + seed) for seed in range(options.seeds)]
    for name in results[0]:
        regrets = [result[name] for result in results]
        each = ", ".join(f"{regret:.2f}" for regret in regrets)
        print(f"{name:32} regret {np.mean(regrets):5.2f}% ({each})")


if __name__ == "__main__":
    main()
