"""Regret and solves of a linear model trained through a solver, beside PyEPO itself.

    python benchmarks/decisions.py [--seeds 5] [--first-seed 0] [--epochs 10]

The problems come from PyEPO's generators, with 5 features and noise 0.5: the shortest path on a
5 × 5 grid (degree 6), and a knapsack of 16 items with two limits of 20 (degree 4). Both sides
learn from the same 1,000 rows with the same exact solver, by Adam at 0.01 in batches of 32, and
leave all else at its default. Regret is on 1,000 other rows.
"""

import argparse
import itertools
import os

os.environ.setdefault("TQDM_DISABLE", "1")

import numpy as np
import pyepo
import torch

import paralearn as plr

ROWS, FEATURES, BATCH, STEP, NOISE = 1000, 5, 32, 0.01, 0.5
# The share of PyEPO's solves that are real, with its pool.
SOLVE_RATIO = 0.02


class Exact:
    """Finds the best of a list of every decision that can be best, and counts its solves."""

    def __init__(self, decisions, maximize):
        self.decisions, self.maximize, self.solves = np.float32(decisions), maximize, 0

    def __call__(self, costs):
        self.solves += len(costs)
        totals = np.float32(costs) @ self.decisions.T
        return self.decisions[totals.argmax(axis=1) if self.maximize else totals.argmin(axis=1)]

    def regret(self, decisions, costs):
        """In per cent of the best decisions' total."""
        best = (self(costs) * costs).sum(axis=1)
        return 100 * np.abs((decisions * costs).sum(axis=1) - best).sum() / np.abs(best).sum()


def shortest_path(seed, side=5):
    x, costs = pyepo.data.shortestpath.genData(2 * ROWS, FEATURES, (side, side), 6, NOISE, seed)
    paths = []
    for downs in itertools.combinations(range(2 * side - 2), side - 1):
        path, row = np.zeros(costs.shape[1]), 0
        for move in range(2 * side - 2):
            # Each row's edges to the right come first, and then its edges down.
            path[row * (2 * side - 1) + move - row + (side - 1) * (move in downs)] = 1
            row += move in downs
        paths.append(path)
    return np.float32(x), costs, Exact(paths, maximize=False)


def knapsack(seed, items=16):
    sizes, x, values = pyepo.data.knapsack.genData(2 * ROWS, FEATURES, items, 2, 4, NOISE, seed)
    subsets = np.array(list(itertools.product((0, 1), repeat=items)))
    return np.float32(x), values, Exact(subsets[(subsets @ sizes.T <= 20).all(axis=1)], True)


def ours(x, costs, solve, method, pool, epochs, seed):
    linear = plr.Backprop(STEP, optimizer="adam")(plr.para.dense(FEATURES, costs.shape[1]))
    decide = plr.learners.solver(
        solve, linear.cod, method=method, maximize=solve.maximize, pool=pool
    )
    labels = costs if method == "spo+" else solve(costs)
    return plr.Model(linear >> decide, seed).fit(x, labels, epochs, BATCH).predict


def theirs(x, costs, solve, method, pool, epochs, seed):
    sense = pyepo.EPO.MAXIMIZE if solve.maximize else pyepo.EPO.MINIMIZE

    class Problem(pyepo.model.opt.optModel):
        modelSense = sense

        def _getModel(self):
            return None, list(range(costs.shape[1]))

        def setObj(self, c):
            self.costs = np.asarray(c)

        def solve(self):
            decision = solve(self.costs[None])[0]
            return decision, float(decision @ self.costs)

    torch.manual_seed(seed)
    problem = Problem()
    data = pyepo.data.dataset.optDataset(problem, x, costs)
    kind = {
        "interpolate": pyepo.func.blackboxOpt,
        "fenchel-young": pyepo.func.perturbedFenchelYoung,
        "spo+": pyepo.func.SPOPlus,
    }[method]
    layer = kind(problem, **({"solve_ratio": SOLVE_RATIO, "dataset": data} if pool else {}))
    linear = torch.nn.Linear(FEATURES, costs.shape[1])
    optimizer = torch.optim.Adam(linear.parameters(), STEP)
    for _ in range(epochs):
        for rows in torch.randperm(len(x)).split(BATCH):
            features, true, best, total = data[rows]
            guess = linear(features)
            if method == "interpolate":
                loss = ((layer(guess) - best) ** 2).sum(1).mean() / 2
            else:
                loss = layer(guess, true, best, total) if method == "spo+" else layer(guess, best)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    return lambda x: solve(linear(torch.tensor(x)).detach().numpy())


def measure(train, problems, *settings):
    """Each seed's regret, and the mean number of solves, counting those that make the labels."""
    regrets, solves = [], []
    for seed, (x, costs, solve) in problems.items():
        solve.solves = 0
        predict = train(x[:ROWS], costs[:ROWS], solve, *settings, seed)
        solves.append(solve.solves)
        regrets.append(solve.regret(predict(x[ROWS:]), costs[ROWS:]))
    return np.array(regrets), np.mean(solves)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--epochs", type=int, default=10)
    options = parser.parse_args()
    torch.set_num_threads(1)
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    print("| Problem | Method | Regret, % | PyEPO's | Ratio (range) | Solves | PyEPO's |")
    print("| --- " * 7 + "|")
    for make in (shortest_path, knapsack):
        problems = {seed: make(seed) for seed in seeds}
        for method, pool in itertools.product(("spo+", "fenchel-young", "interpolate"), (0, 1)):
            settings = method, bool(pool), options.epochs
            (own, solves), (peer, others) = (
                measure(f, problems, *settings) for f in (ours, theirs)
            )
            ratios = own / peer
            print(
                f"| {make.__name__.replace('_', ' ')} | {method}{', pool' * pool} "
                f"| {own.mean():.2f} | {peer.mean():.2f} | {own.mean() / peer.mean():.2f} "
                f"({ratios.min():.2f} to {ratios.max():.2f}) | {solves:,.0f} | {others:,.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
