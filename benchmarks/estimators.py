"""`plr.Classifier` and `plr.Regressor` beside scikit-learn's MLPs, all with their defaults.

    python benchmarks/estimators.py [--validation] [NAME ...]

The MLPs get standardised features and targets, as ours make for themselves. With --validation,
the scores come from a quarter of the training rows, for choosing defaults.
"""

import argparse
import time
import warnings
from pathlib import Path

import jax
import numpy as np
import rdata
from sklearn import datasets
from sklearn.base import is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.datasets import fair, randhie

import paralearn as plr
from paralearn._training import estimator_base

MLBENCH = Path("/usr/lib/R/site-library/mlbench/data")  # Debian's r-cran-mlbench


def mlbench(name, target):
    table = rdata.read_rda(MLBENCH / f"{name}.rda")[name]
    return table.drop(columns=target).astype(float).to_numpy(), np.asarray(table[target])


def statsmodels(module):
    data = module.load_pandas()
    return data.exog.to_numpy(), data.endog.to_numpy()


def fashion():
    images, labels, _, _ = plr.datasets.fashion_mnist()
    return images[:16_000].reshape(-1, 784).astype(np.float32), labels[:16_000]


DATA = {
    "wine": (plr.Classifier, lambda: datasets.load_wine(return_X_y=True)),
    "breast cancer": (plr.Classifier, lambda: datasets.load_breast_cancer(return_X_y=True)),
    "vehicle": (plr.Classifier, lambda: mlbench("Vehicle", "Class")),
    "digits": (plr.Classifier, lambda: datasets.load_digits(return_X_y=True)),
    "satellite": (plr.Classifier, lambda: mlbench("Satellite", "classes")),
    "fashion": (plr.Classifier, fashion),
    "letter": (plr.Classifier, lambda: mlbench("LetterRecognition", "lettr")),
    "shuttle": (plr.Classifier, lambda: mlbench("Shuttle", "Class")),
    "diabetes": (plr.Regressor, lambda: datasets.load_diabetes(return_X_y=True)),
    "boston": (plr.Regressor, lambda: mlbench("BostonHousing", "medv")),
    "fair": (plr.Regressor, lambda: statsmodels(fair)),
    "randhie": (plr.Regressor, lambda: statsmodels(randhie)),
}


def peer(ours, seed):
    if is_classifier(ours):
        return make_pipeline(StandardScaler(), MLPClassifier(random_state=seed))
    network = make_pipeline(StandardScaler(), MLPRegressor(random_state=seed))
    return TransformedTargetRegressor(network, transformer=StandardScaler())


def measure(name, validation):
    """Mean score and seconds over several splits: ours, then the MLP's."""
    kind, load = DATA[name]
    X, y = load()
    results = []
    for seed in range(5 if len(X) < 2000 else 2):
        x, x_test, t, t_test = train_test_split(X, y, random_state=seed)
        if validation:
            x, x_test, t, t_test = train_test_split(x, t, random_state=seed)
        else:  # Each fit pays for its own compilation.
            estimator_base._learner.cache_clear()
            jax.clear_caches()
        ours, row = kind(random_state=seed), []
        for estimator in (ours, peer(ours, seed)):
            start = time.perf_counter()
            row += [estimator.fit(x, t).score(x_test, t_test), time.perf_counter() - start]
        results.append(row)
    return len(x), "accuracy" if is_classifier(ours) else "R²", np.mean(results, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(DATA)}")
    parser.add_argument("--validation", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Data | Training rows | Score | paralearn | MLP | paralearn, s | MLP, s |")
    print("| --- | --: | --- | --: | --: | --: | --: |")
    for name in arguments.names or DATA:
        rows, score, (ours, our_time, theirs, their_time) = measure(name, arguments.validation)
        cells = f"{ours:.4f} | {theirs:.4f} | {our_time:.1f} | {their_time:.1f}"
        print(f"| {name} | {rows:,} | {score} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
