"""Learn two noisy angles that cross the wrap-around, with geodesic and with quadratic error.

Both models are the same network. Only the output wire differs: a torus, or the plane.
"""

import sys

import numpy as np

import paralearn as plr
from paralearn.manifolds import Torus, wrap

NOISE = 0.3


def wrapped(angles):
    return (angles + np.pi) % (2 * np.pi) - np.pi


def truth(X):
    """A heading and a phase, which hover around ±π."""
    return wrapped(np.pi + np.stack([0.8 * np.sin(2 * X[:, 0]), X[:, 0] * X[:, 1]], axis=1))


def run(epochs=60, rows=2048):
    """Each model's mean distance from the noiseless angles, in radians, on new inputs."""
    rng = np.random.default_rng(0)
    X, new = rng.uniform(-1, 1, (2, rows, 2))
    Y = wrapped(truth(X) + rng.normal(0, NOISE, X.shape))
    net = plr.Implementation("tanh")(plr.NNet.full(2, 32)) >> plr.para.dense(32, 2)
    mean, predictions = np.angle(np.exp(1j * Y).mean(0)), {}
    for name, para in (("geodesic", net >> wrap(Torus(2))), ("quadratic", net)):
        f = plr.Backprop(0.01, optimizer="adam")(para)
        # Both start at the mean. From its antipode, rows would set off both ways round.
        p = f.init()
        p["dense_2"]["weights"]["b"][:] = mean
        predictions[name] = plr.Model(f, params=p).fit(X, Y, epochs, batch_size=64).predict(new)
    predictions["circular mean"] = mean
    return {name: abs(wrapped(each - truth(new))).mean() for name, each in predictions.items()}


if __name__ == "__main__":
    errors = run()
    for name, error in errors.items():
        print(f"{name:14} {error:.3f} radians from the truth")
    print(f"The target for geodesic error is 0.1, with labels whose noise is {NOISE}")
    sys.exit(int(not errors["geodesic"] < min(0.1, errors["quadratic"] / 3)))
