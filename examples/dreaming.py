"""Turn a digit into each other class by iterating the request, and save the picture.

The classifier is dreamt through twice: by its gradient, and as a black box that only answers
queries. A support vector machine, which took no part in the dreaming, judges the results too.
"""

import sys

import numpy as np
from sklearn.datasets import load_digits
from sklearn.svm import SVC

import paralearn as plr


def run(iterations=300, epochs=30, rows=100):
    """Shares of the dreams that show the class asked for, and one row of pictures per method."""
    X, y = load_digits(return_X_y=True)
    X = (X / 16).astype(np.float32)
    train, held_out = np.split(np.random.default_rng(0).permutation(len(X)), [1400])
    net = plr.Implementation("tanh")(plr.NNet.full(64, 64)) >> plr.para.dense(64, 10)
    model = plr.Model(plr.Backprop(3e-3, "softmax", optimizer="adam")(net))
    model.fit(X[train], y[train], epochs)
    box = plr.learners.black_box(model.predict, plr.R(64), plr.R(10), error="softmax")
    judge = SVC().fit(X[train], y[train])

    # Each digit is asked to become each of the nine other classes.
    digits = np.repeat(held_out[:rows], 9)
    start, wanted = X[digits], (y[digits] + np.tile(np.arange(1, 10), rows)) % 10
    inks = 0, X.max(0)  # No pixel gets darker than it is in any digit.
    dreams = {
        name: plr.theory.dream(each, start, wanted, iterations, step, bounds=inks)
        # An estimated slope is noisy, so it gets shorter steps.
        for name, each, step in (("gradient", model, 0.25), ("black box", plr.Model(box), 0.05))
    }
    noise = np.random.default_rng(0).normal(size=start.shape)
    length = np.linalg.norm(dreams["gradient"] - start, axis=1, keepdims=True)
    noise *= length / np.linalg.norm(noise, axis=1, keepdims=True)
    images = {**dreams, "noise of that length": np.clip(start + noise, 0, 1), "unchanged": start}
    shares = {
        name: (np.mean(model.predict(x).argmax(1) == wanted), np.mean(judge.predict(x) == wanted))
        for name, x in images.items()
    }
    return shares, {name: np.vstack([start[:1], x[:9]]) for name, x in dreams.items()}, wanted[:9]


def save(pictures, wanted, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 2.6), layout="constrained")
    for axes, (name, images) in zip(figure.subplots(2, 10), pictures.items(), strict=True):
        axes[0].set_ylabel(name)
        titles = ["start", *(f"as {digit}" for digit in wanted)]
        for each, image, title in zip(axes, images, titles, strict=True):
            each.imshow(image.reshape(8, 8), cmap="gray_r", vmin=0, vmax=1)
            each.set(title=title, xticks=[], yticks=[])
    figure.savefig(path)


if __name__ == "__main__":
    shares, pictures, wanted = run()
    print(f"{'Seen as the class asked for':28} by the model  by an SVM")
    for name, (own, judged) in shares.items():
        print(f"{name:28} {own:12.1%} {judged:10.1%}")
    save(pictures, wanted, "dreaming.png")
    print("The target is 95% by the model. Saved dreaming.png")
    sys.exit(int(min(shares["gradient"][0], shares["black box"][0]) < 0.95))
