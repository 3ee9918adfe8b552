"""`update` is a function like any other, so JAX can differentiate through learning.

First, the gradient through one update of a linear model is compared with its closed form. Then a
network learns a start from which ten updates fit a new sine wave (Finn, Abbeel and Levine, 2017).
The baseline starts from the network that best fits all the waves at once.
"""

import sys
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import paralearn as plr
from paralearn import R, para

STEP, SHOTS = 0.005, 10
NETWORK = plr.Implementation("relu")(plr.NNet.full(1, 40, 40)) >> para.dense(40, 1)
INNER = plr.Backprop(STEP)(NETWORK)


def gap_to_the_closed_form(seed=0):
    """Learn from (a, b), measure the error at (c, d), and differentiate by the first weights."""
    line, rng = plr.Backprop(STEP)(para.dense(3, 1)), np.random.default_rng(seed)
    (v, a, c), (b, d) = rng.normal(size=(3, 4)), rng.normal(size=(2, 1))
    a[-1] = c[-1] = 1  # The input that the bias multiplies.

    def later_error(v):
        learned = line.update(line.from_vector(v), a[:-1], b)
        return jnp.sum((line.implement(learned, c[:-1]) - d) ** 2) / 2

    learned = v - STEP * (v @ a - b) * a
    closed_form = (np.eye(4) - STEP * np.outer(a, a)) @ c * (learned @ c - d)
    return float(abs(jax.grad(later_error)(jnp.asarray(v)) - closed_form).max())


def waves(count, seed):
    """For each wave, points to learn from, their values, points to ask at, and theirs."""
    rng = np.random.default_rng(seed)
    height, phase = rng.uniform((0.1, 0), (5, np.pi), (count, 1, 1, 2)).transpose(3, 0, 1, 2)
    shown, asked = rng.uniform(-5, 5, (2, count, SHOTS, 1))
    return shown, height * np.sin(shown + phase), asked, height * np.sin(asked + phase)


def learn_then_answer(start, wave):
    shown, values, asked = wave
    p = INNER.from_vector(start)
    p, _ = jax.lax.scan(lambda p, row: (INNER.update(p, *row), None), p, (shown, values))
    return jax.vmap(lambda a: INNER.implement(p, a))(asked)


def starts(count, seed=0):
    """The baseline's first parameter, and the learned one."""
    shown, values, asked, answers = waves(count, seed)
    rule = plr.Backprop(plr.schedules.Cosine(3e-3, count // 16), optimizer="adam")
    pooled = plr.Model(rule(NETWORK), seed)
    pooled.fit(shown.reshape(-1, 1), values.reshape(-1, 1), batch_size=16 * SHOTS, progress=False)
    # Learning a wave is itself a Para, whose parameter is the start.
    first, points = INNER.to_vector(INNER.init(seed)), R(SHOTS, 1)
    learning = plr.Para(points**3, points, lambda key: first, learn_then_answer)
    outer = plr.Model(rule(learning))
    outer.fit((shown, values, asked), answers, batch_size=16, progress=False)
    models = {"fitted to all waves": pooled, "learned": outer}
    return {name: INNER.from_vector(m.learner.to_vector(m.params)) for name, m in models.items()}


def error_on_new_waves(start, count):
    """The mean squared error after ten updates, by models opened from the start's file."""
    errors = []
    with tempfile.TemporaryDirectory() as folder:
        plr.Model(INNER, params=start).save(Path(folder, "start.safetensors"))
        saved = plr.load(Path(folder, "start.safetensors"))
    for shown, values, asked, answers in zip(*waves(count, seed=1000), strict=True):
        model = plr.Model(saved.learner, params=saved.params)
        model.fit(shown, values, batch_size=1, shuffle=False, progress=False)
        errors.append(np.mean((model.predict(asked) - answers) ** 2))
    return float(np.mean(errors))


def run(training_waves=80_000, new_waves=200):
    return {name: error_on_new_waves(p, new_waves) for name, p in starts(training_waves).items()}


def main():
    gap, errors = gap_to_the_closed_form(), run()
    print(f"The gradient through an update is within {gap:.0e} of its closed form.")
    print(f"Mean squared error on new waves, after {SHOTS} updates from a start:")
    for name, error in errors.items():
        print(f"  {name:20}{error:6.2f}")
    return int(gap > 1e-5 or errors["learned"] > errors["fitted to all waves"] / 2)


if __name__ == "__main__":
    sys.exit(main())
