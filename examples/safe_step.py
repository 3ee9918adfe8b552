"""Take the provably safe step on many random networks, and see how cautious it is."""

import sys

import jax
import numpy as np

import paralearn as plr

ACTIVATIONS = "sigmoid", "tanh", "softplus", "gelu"


def largest_that_works(loss_after, start, size):
    """The step at which the error first stops being lower, by doubling and then halving."""
    low, high = size, 2 * size
    while loss_after(high) < start:
        low, high = high, 2 * high
    for _ in range(6):
        middle = (low + high) / 2
        low, high = (middle, high) if loss_after(middle) < start else (low, middle)
    return low


def trial(f, rng, rows=16):
    """Whether the guarantee held, whether a step of 1 lowers the error, and the bound's slack."""
    v = f.to_vector(f.init(int(rng.integers(2**31)))).astype(float)
    v = rng.uniform(0.5, 2) * v + rng.normal(0, 0.1, len(v))
    X, Y = rng.normal(size=(rows, f.dom.size)), rng.normal(size=(rows, f.cod.size))
    model = plr.Model(f, params=f.from_vector(v))
    step, start = plr.theory.safe_step(model, X, Y), model.loss(X, Y)
    downhill = (f.to_vector(step.model.params) - v) / step.size

    def loss_after(size):
        return plr.Model(f, params=f.from_vector(v + size * downhill)).loss(X, Y)

    held = step.model.loss(X, Y) <= start - step.decrease and loss_after(step.limit) < start
    return (
        held,
        loss_after(1.0) < start,
        largest_that_works(loss_after, start, step.limit) / step.limit,
    )


def run(depths=(0, 1, 2, 3), activations=ACTIVATIONS, each=25):
    """For each number of hidden layers, one row for each trial. Enable float64 first."""
    rng, results = np.random.default_rng(0), {}
    for depth in depths:
        rows = []
        for name in activations:
            *widths, outputs = rng.choice([4, 16], depth + 2)
            hidden = plr.Implementation(name)(plr.NNet.full(*widths))
            f = plr.Backprop()(hidden >> plr.para.dense(widths[-1], outputs))
            rows += [trial(f, rng) for _ in range(each)]
        results[depth] = np.array(rows)
    return results


if __name__ == "__main__":
    # A safe step can be too short for float32 to show its gain.
    jax.config.update("jax_enable_x64", True)
    results = run()
    print("hidden  networks  fell at the safe step  fell at step 1  largest step / bound")
    for depth, rows in results.items():
        held, naive, slack = rows.T
        spread = f"{np.median(slack):.0f} (from {slack.min():.1f} to {slack.max():.0f})"
        print(f"{depth:6} {len(rows):9} {held.mean():22.0%} {naive.mean():15.0%}  {spread}")
    sys.exit(int(not all(rows[:, 0].all() for rows in results.values())))
