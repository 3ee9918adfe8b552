"""The Statlog Landsat Satellite data (Ashwin Srinivasan, UCI), from Debian's r-cran-mlbench."""

import warnings
from pathlib import Path

import numpy as np

PATH = Path("/usr/lib/R/site-library/mlbench/data/Satellite.rda")
TRAINING_ROWS = 4435
CLASSES = 6


def load(validation=False):
    """Standardised (X, y) to train on, then (X, y) to score on: the data set's usual split.

    With `validation`, a fifth of the training rows stands in for the test rows.
    """
    if not PATH.exists():
        raise SystemExit(f"{PATH} is missing: install Debian's r-cran-mlbench")
    try:
        import rdata
    except ImportError:
        raise SystemExit("this example needs rdata: run `pip install '.[examples]'`") from None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The file names no text encoding.
        table = rdata.read_rda(PATH)["Satellite"]
    X, y = table.iloc[:, :-1].to_numpy(np.float32), table.iloc[:, -1].cat.codes.to_numpy(int)
    train, test = np.split(np.arange(len(X)), [TRAINING_ROWS])
    if validation:
        test, train = np.split(np.random.default_rng(0).permutation(train), [TRAINING_ROWS // 5])
    X = (X - X[train].mean(0)) / X[train].std(0)
    return X[train], y[train], X[test], y[test]
