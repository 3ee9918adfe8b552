"""How well a black box calibrates simulators within a budget of calls, beside the cma package.

    python benchmarks/black_boxes.py [--seeds 5] [--first-seed 0] [--set tuned|fresh]

Each seed draws true parameters and a start within the bounds. A "smooth" simulator is fitted to
its true outputs plus 2% noise. A "rounded" one has its outputs rounded to a tenth of their spread,
and is fitted to its true outputs with that noise, rounded. Both sides get the bounds, and all the
rows in each call. cma works in the unit box from a step of 0.25, restarts with twice the population
whenever it stops, and is judged by the best point that it has called.
"""

import argparse
import itertools

import cma
import numpy as np
from black_box_simulators import FRESH, TUNED

import paralearn as plr

BUDGETS = 500, 2000


def problem(simulator, rounded, seed, noise=0.02):
    """The function to fit, its labels, and the parameters to start from."""
    rng, (low, high) = np.random.default_rng(seed), simulator.bounds
    truth, start = low + (high - low) * rng.uniform(0.05, 0.95, (2, len(low)))
    clean = simulator.function(truth, simulator.rows).reshape(len(simulator.rows), -1)
    unit = clean.std() / 10

    def shown(outputs):
        return np.round(outputs / unit) * unit if rounded else outputs

    def function(p, rows):
        return shown(simulator.function(p, rows).reshape(len(rows), -1))

    return function, shown(clean + noise * clean.std() * rng.normal(size=clean.shape)), start


def rmse(outputs, labels):
    return np.sqrt(np.mean((outputs - labels) ** 2))


def ours(simulator, function, labels, start, seed):
    """The error at each budget."""
    rows, calls = simulator.rows, []
    spaces = plr.R(rows.shape[1]), plr.R(labels.shape[1])

    def counted(p, rows):
        calls.append(p)
        return function(p, rows)

    box = plr.learners.black_box(counted, *spaces, params=start, bounds=tuple(simulator.bounds))
    model = plr.Model(box, seed).fit(rows, labels, batch_size=len(rows))
    each = len(calls)
    for budget in BUDGETS:
        model.fit(rows, labels, (budget - len(calls)) // each, batch_size=len(rows))
        assert len(calls) <= budget
        yield rmse(function(box.to_vector(model.params), rows), labels)


def theirs(simulator, function, labels, start, seed):
    (low, high), errors = simulator.bounds, []

    def loss(unit):
        errors.append(rmse(function(low + (high - low) * unit, simulator.rows), labels))
        return errors[-1]

    options = {"bounds": [0, 1], "maxfevals": BUDGETS[-1], "seed": seed + 1, "verbose": -9}
    cma.fmin2(loss, (start - low) / (high - low), 0.25, options, restarts=9)
    return [min(errors[:budget]) for budget in BUDGETS]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--set", choices=["tuned", "fresh"], default="fresh")
    options = parser.parse_args()
    simulators = TUNED if options.set == "tuned" else FRESH
    print("Our RMSE over cma's: the median over seeds, and the range.\n")
    print("| Simulator | Parameters | Outputs | 500 calls | 2,000 calls |\n" + "| --- " * 5 + "|")
    every = []
    for (name, simulator), rounded in itertools.product(simulators.items(), (False, True)):
        ratios = []
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            job = simulator, *problem(simulator, rounded, seed), seed
            ratios.append(np.divide(list(ours(*job)), theirs(*job)))
        every += ratios
        cells = (f"{np.median(r):.2f} ({r.min():.2f} to {r.max():.2f})" for r in np.array(ratios).T)
        kind = "rounded" if rounded else "smooth"
        size = simulator.bounds.shape[1]
        print(f"| {name} | {size} | {kind} | {' | '.join(cells)} |", flush=True)
    within = " and ".join(str(count) for count in (np.array(every) <= 1.1).sum(axis=0))
    print(f"\nOf {len(every)} runs, {within} are within 10% of cma's error, or better.")


if __name__ == "__main__":
    main()
