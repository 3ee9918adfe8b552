"""An equilibrium model learns scikit-learn's digits, and its gradient matches long unrolling.

python examples/fixed_point.py
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import paralearn as plr
from paralearn import R, para

TARGET, MOST_GAP, UNROLLED = 0.95, 1e-3, (1, 3, 10, 300)


def network(width):
    """s = tanh(a U + s W + b), with W starting at zero, and then a linear readout."""
    S = R(width)
    sums = para.dense(64, width, name="input") @ para.dense(width, width, init="zeros", name="loop")
    layer = sums >> para.add(S) >> para.activation("tanh", S) >> para.copy(S)
    return para.fixed_point(layer, S) >> para.dense(width, 10)


@jax.jit
@jax.grad
def unrolled_gradient(p, x, y, steps):
    """Backpropagation through the first `steps` iterations, in plain JAX."""
    U, W = p["fixed_point"]["input"], p["fixed_point"]["loop"]
    drive = x @ U["W"] + U["b"] + W["b"]

    def iterate(s, t):
        return jnp.where(t < steps, jnp.tanh(drive + s @ W["W"]), s), None

    s, _ = jax.lax.scan(iterate, jnp.zeros_like(drive), jnp.arange(max(UNROLLED)))
    scores = s @ p["dense"]["W"] + p["dense"]["b"]
    return optax.softmax_cross_entropy_with_integer_labels(scores, y).mean()


def gradient_gaps(f, p, x, y):
    """How far each unrolled gradient is from the implicit one, relative to its size."""
    # One step of size ε reveals the gradient. A large ε keeps it clear of rounding.
    step, start = 1e4, f.to_vector(p)
    learner = plr.Backprop(step, "softmax")(f)
    model = plr.Model(learner, params=learner.from_vector(start)).fit(x, y, 1, len(x), False, False)
    implicit = (start - learner.to_vector(model.params)) / step
    gaps = {n: f.to_vector(unrolled_gradient(p, x, y, n)) - implicit for n in UNROLLED}
    return {n: np.linalg.norm(gap) / np.linalg.norm(implicit) for n, gap in gaps.items()}


def run(width=64, epochs=30):
    """The test accuracy, a linear model's, and the gradient's gaps at the trained weights."""
    X, y = load_digits(return_X_y=True)
    x, x_test, y, y_test = train_test_split(X / 8 - 1, y, stratify=y, random_state=0)
    f = network(width)
    # Nothing forces the loop to keep contracting; if it stopped, fit would raise.
    step = plr.schedules.Cosine(3e-3, epochs * -(-len(x) // 32))
    learner = plr.Backprop(step, "softmax", optimizer="adamw")(f)
    model = plr.Model(learner).fit(x, y, epochs)
    accuracy = np.mean(model.predict(x_test).argmax(axis=1) == y_test)
    baseline = LogisticRegression(max_iter=500).fit(x, y).score(x_test, y_test)
    p = f.from_vector(learner.to_vector(model.params))
    return accuracy, baseline, gradient_gaps(f, p, x[:64], y[:64])


def main():
    accuracy, baseline, gaps = run()
    print(f"equilibrium model    {accuracy:.1%} (target: {TARGET:.0%})")
    print(f"logistic regression  {baseline:.1%}")
    print(f"relative gap to the implicit gradient (target: under {MOST_GAP:g} at the longest)")
    for steps, gap in gaps.items():
        print(f"  unrolled {steps:3} times  {gap:.1e}")
    sys.exit(int(accuracy < TARGET or not gaps[max(UNROLLED)] < MOST_GAP))


if __name__ == "__main__":
    main()
