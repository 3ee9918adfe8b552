"""Recover a rotation of space from noisy pairs of points, by gradient descent on SO(3)."""

import sys

import numpy as np

import paralearn as plr
from paralearn.manifolds import SO, rotation


def kabsch(X, Y):
    """The rotation Q with the least |XQ - Y|, in closed form (Kabsch, 1976)."""
    u, _, vt = np.linalg.svd(X.T @ Y)
    return u @ np.diag([1, 1, np.linalg.det(u @ vt)]) @ vt


def run(steps=1000, rows=200):
    """For each way to learn Q: its largest gap from Kabsch's, and that of QᵀQ from the identity."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    Y = X @ SO(3).sample(rng, 1, float)[0] + rng.normal(0, 0.2, X.shape)
    free = plr.Para(plr.R(3), plr.R(3), lambda key: np.eye(3), lambda q, a: a @ q)
    learners = {
        "SO(3)": plr.Backprop(0.1)(rotation(plr.R(3))),
        "SO(3), Adam": plr.Backprop(0.02, optimizer="adam")(rotation(plr.R(3))),
        "any matrix": plr.Backprop(0.1)(free),
    }
    gaps = {}
    for name, f in learners.items():
        model = plr.Model(f).fit(X, Y, epochs=steps, batch_size=rows)
        q = f.to_vector(model.params).reshape(3, 3).astype(float)
        gaps[name] = abs(q - kabsch(X, Y)).max(), abs(q.T @ q - np.eye(3)).max()
    return gaps


if __name__ == "__main__":
    gaps = run()
    print(f"{'':12} from Kabsch  from orthogonal")
    for name, (apart, skew) in gaps.items():
        print(f"{name:12} {apart:11.1e} {skew:16.1e}")
    print("The target on SO(3) is 1e-5 from orthogonal, and from Kabsch")
    sys.exit(int(not max(*gaps["SO(3)"], *gaps["SO(3), Adam"]) < 1e-5))
