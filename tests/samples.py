"""Writes the sample files of a release: `python tests/samples.py tests/data/format-N`.

Run it once for each format. Each sample has its rows beside it, with what the model predicted
and what it predicted after one more epoch. `training/test_released.py` reads them.
"""

import importlib
import pickle
import subprocess
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import optax
from PIL import Image

import paralearn as plr
from paralearn import R, manifolds, para, rules, schedules

ROWS = 12
RNG = np.random.default_rng(0)
X = RNG.normal(size=(ROWS, 2)).astype(np.float32)
CLASSES = (X[:, 0] > 0).astype(int)
SIGNALS = RNG.normal(size=(ROWS, 6, 1)).astype(np.float32)
WORDS = RNG.integers(5, size=(ROWS, 3))
RECORDS = [{"size": row.tolist()} for row in X]
PETS = [{"size": float(x), "kind": "ab"[c]} for x, c in zip(X[:, 1], CLASSES, strict=True)]
TABLE = "size,colour,day,kind\n" + "".join(
    f"{i * 7 % 11 / 4},{'rgb'[i % 3]},2020-0{1 + i % 9}-1{i % 7},{'ab'[i * 7 % 11 > 5]}\n"
    for i in range(60)
)


def layers():
    space = R(6, 1)
    front = para.conv(space, 2, 3) >> para.max_pool(R(6, 2), 2) >> para.flatten(R(3, 2))
    inner = para.layer_norm(R(6)) >> para.dropout(R(6), 0.2) >> para.activation("gelu", R(6))
    f = front >> para.residual(inner) >> para.dense(6, 2)
    return plr.Backprop(schedules.Cosine(0.1, 40), "softmax", optimizer="adamw")(f)


def sequences():
    words = para.each(para.embedding(5, 2))
    cell = para.delayed_trace(para.gru(2, 2), R(2)) >> para.last(plr.Seq(R(2)))
    loop = para.dense(4, 2) >> para.linear(0.2 * np.eye(2)) >> para.copy(R(2))
    f = words >> cell >> para.fixed_point(loop, R(2)) >> para.dense(2, 1)
    return plr.Backprop(schedules.Linear(0.1, 40), "logistic", optimizer="momentum")(f)


def neurons():
    sparse = plr.Implementation("tanh")(plr.NNet.layer(2, 2, [(0, 0), (1, 0), (1, 1)]))
    graph = plr.IDAG.from_edges([(0, 2), (1, 2), (2, 3), (0, 3)], [0, 1], [3])
    constant, function = para.factor(para.dense(2, 2))
    neuron = para.scale() @ para.bias() >> para.add(R(1)) >> para.activation("sigmoid", R(1))
    f = constant @ sparse >> function >> plr.Implementation("tanh")(graph) >> neuron
    return plr.Backprop(schedules.Exponential(0.1, 0.9), "binary_cross_entropy", "mean")(f)


def ruled():
    pair = para.dense(2, 2) >> para.activation("tanh", R(2)) >> para.dense(2, 2)
    return (
        rules.FeedbackAlignment(0.1)(pair >> para.dropout(R(2), 0.1))
        >> rules.SignSymmetry(schedules.Piecewise([0.1, 0.01], [4]))(para.dense(2, 2))
        >> rules.TargetPropagation(0.1)(para.dense(2, 2))
        >> rules.DirectFeedback(0.01, "product")(pair)
    )


def curved():
    torus, sphere = manifolds.Torus(2), manifolds.Sphere(3)
    angles = manifolds.wrap(torus) >> manifolds.embed(torus) >> manifolds.project(sphere)
    turned = angles >> manifolds.rotation(sphere) >> manifolds.embed(sphere)
    point = manifolds.point(manifolds.Sphere(1)) >> manifolds.embed(manifolds.Sphere(1))
    f = turned @ point >> para.dense(6, 1) >> manifolds.wrap(manifolds.Circle())
    return plr.Backprop(0.1, manifolds.Geodesic())(f)


def turned():
    f = manifolds.point(manifolds.SO(2)) @ plr.identity(R(2))
    return plr.Backprop(0.1)(f >> para.flatten(R(2, 2)) @ plr.identity(R(2)) >> para.dense(6, 1))


def forest():
    field = plr.theory.field(plr.Set("house"), "size", R(2))
    trees = plr.learners.trees(2, 2, depth=2, every=8)
    return field >> trees >> plr.Backprop(0.1)(para.dense(2, 1))


def start(seed):
    return np.ones(2, np.float32)


def times(p, a):
    return p * a


def nudge(p, a, b):
    return p + 0.1 * a * (b - p * a)


def cheapest(costs):
    return np.eye(2)[costs.argmin(axis=1)]


def cubic(x, y):
    return (x - y) ** 2 + jnp.abs(x - y) ** 3


def coded():
    """Parts that hold code, which only pickle can carry."""
    from sklearn.linear_model import SGDRegressor

    own = plr.Para(R(2), R(2), start, times)
    return (
        plr.learners.from_sklearn(SGDRegressor(random_state=0), 2, 2)
        >> plr.Learner(R(2), R(2), start, times, nudge)
        >> plr.learners.black_box(times, R(2), R(2), params=[1.0, 2.0])
        >> plr.learners.black_box(np.tanh, R(2), R(2))
        >> plr.learners.solver(cheapest, R(2))
        >> plr.Backprop(0.01, cubic)(own >> para.dense(2, 1))
    )


def coupled():
    """Its file needs the learner, because Optax is code."""
    clipped = optax.chain(optax.clip_by_global_norm(1), optax.adam(0.1))
    return plr.Backprop(optimizer=clipped)(para.dense(2, 2) >> para.dense(2, 1))


def attentive():
    space = R(6, 2)
    front = para.dense(R(6, 1), 2) >> para.attention(space, 2, causal=True)
    f = front >> para.batch_norm(space) >> para.flatten(space) >> para.dense(12, 1, bias=False)
    return plr.Backprop(0.1, "poisson")(f)


def blended():
    encoder = plr.tables.encode(PETS)
    line = plr.Backprop(0.1)(para.dense(encoder.cod.size, 1))
    mixture = plr.learners.blend(plr.learners.bag(line, 2), line)
    return encoder >> mixture >> plr.tables.quantity(X[:, 0])


def streaming():
    return plr.tables.arriving(3) >> plr.Backprop(0.1, plr.errors.Huber())(para.dense(3, 1))


SAMPLES = {
    "layers": (layers, SIGNALS, CLASSES),
    "sequences": (sequences, WORDS, CLASSES),
    "neurons": (neurons, X, CLASSES),
    "ruled": (ruled, X, X / 4),
    "curved": (curved, X, X[:, :1]),
    "turned": (turned, X, X[:, 0]),
    "forest": (forest, RECORDS, X[:, 0]),
    "attentive": (attentive, SIGNALS, CLASSES),
    "blended": (blended, PETS, X[:, 0]),
    "streaming": (streaming, PETS, X[:, 0]),
    "coded": (coded, X, X[:, 0]),
    "coupled": (coupled, X, X[:, 0]),
}


def write_images(folder):
    for i in range(24):
        (folder / "ab"[i % 2]).mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(i).integers(100, size=(8, 8)) + 100 * (i % 2)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / "ab"[i % 2] / f"{i}.png")


def main(folder):
    import tempfile

    outputs = {}
    for name, (build, x, y) in SAMPLES.items():
        model = plr.Model(build(), seed=3).fit(x, y, epochs=2, batch_size=4)
        if name != "coded":
            model.save(folder / f"{name}.safetensors")
        if name != "coupled":
            (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
        outputs[name] = model.predict(x)
        outputs[f"{name} trained on"] = model.fit(x, y, batch_size=4).predict(x)

    labels = np.array(["no", "yes"])[CLASSES]
    for name, estimator, y in (
        ("classifier", plr.Classifier(hidden=(3,), epochs=3), labels),
        ("regressor", plr.Regressor(hidden=(3,), epochs=3), X[:, 0]),
    ):
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(estimator.fit(X, y)))
        outputs[name] = getattr(estimator, "predict_proba", estimator.predict)(X)
    graph = plr.IDAG.from_edges([(0, 2), (1, 2)], [0, 1], [2])
    values = [plr.NNet.full(2, 3), graph, plr.Backprop(0.5), plr.Implementation("relu")]
    values += [R(2) @ R(3), plr.swap(R(1), R(2)), para.dense(2, 3), rules.SignSymmetry(0.5)]
    (folder / "values.pickle").write_bytes(pickle.dumps(values))
    np.savez(folder / "outputs.npz", **outputs)

    with tempfile.TemporaryDirectory() as scratch:
        table, images = Path(scratch, "table.csv"), Path(scratch, "images")
        table.write_text(TABLE)
        write_images(images)
        for data, options in ((table, "--target kind"), (images, "--size 8 --channels 2")):
            model = folder / f"command-{data.stem}.safetensors"
            command = [sys.executable, "-m", "paralearn"]
            flags = f"{options} --widths 4 --epochs 3".split()
            subprocess.run([*command, "train", data, "--out", model, *flags], check=True)
            answers = model.with_suffix(".csv")
            subprocess.run([*command, "predict", model, data, "--out", answers], check=True)


if __name__ == "__main__":
    # By its name, so that the pickles can find its functions.
    importlib.import_module("samples").main(Path(sys.argv[1]))
