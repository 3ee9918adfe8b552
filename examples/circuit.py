"""Tell two species of iris apart with a Boolean circuit, which holds no real numbers.

Each measurement becomes one bit: is it above the training rows' median? One lookup table reads the
sepal's two bits, another the petal's, and a third reads those two. That is 12 learned bits. The
first two tables have no labels of their own, and learn from the third's requests.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import paralearn as plr
from paralearn.circuits import join, lookup, split

CIRCUIT = (
    split(2, 2)
    >> (lookup(2, name="sepal") @ lookup(2, name="petal"))
    >> join(1, 1)
    >> lookup(2, name="species")
)


def run(species=(0, 1), seeds=range(10)):
    """Each model's accuracy on 30 held-out flowers, for each seed's split and first tables."""
    X, y = load_iris(return_X_y=True)
    X, y = X[np.isin(y, species)], y[np.isin(y, species)] == species[1]
    scores = {}
    for seed in seeds:
        old, new, known, truth = train_test_split(
            X, y, test_size=0.3, random_state=seed, stratify=y
        )
        bits, new_bits = (rows > np.median(old, axis=0) for rows in (old, new))
        model = plr.Model(CIRCUIT, seed)
        untrained = model.predict(new_bits)[:, 0]
        with tempfile.TemporaryDirectory() as folder:
            model.fit(bits, known, epochs=10, batch_size=8).save(path := Path(folder, "circuit"))
            trained = plr.load(path).predict(new_bits)[:, 0]
        answers = {
            "circuit": trained,
            "circuit, untrained": untrained,
            "logistic regression, same bits": LogisticRegression()
            .fit(bits, known)
            .predict(new_bits),
            "logistic regression, centimetres": LogisticRegression().fit(old, known).predict(new),
        }
        for name, answer in answers.items():
            scores.setdefault(name, []).append(np.mean(answer == truth))
    return scores


if __name__ == "__main__":
    results = {"setosa or versicolor": run((0, 1)), "versicolor or virginica": run((1, 2))}
    for title, scores in results.items():
        print(f"{title}: the mean of 10 splits (lowest to highest)")
        for name, each in scores.items():
            print(f"  {name:34}{np.mean(each):7.1%} ({min(each):.1%} to {max(each):.1%})")
    sys.exit(int(np.mean(results["setosa or versicolor"]["circuit"]) < 0.95))
