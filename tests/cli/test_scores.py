"""The command's scores and baselines, against scikit-learn's."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge

from paralearn._cli.linear import logistic, ridge
from paralearn._cli.scores import score

rng = np.random.default_rng(0)
X, WEIGHTS = rng.normal(size=(90, 5)) + 1, rng.integers(1, 4, 90) / 2
Y = X[:, 0] + rng.normal(size=90)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_baselines(form):
    wanted = Ridge().fit(X, Y, WEIGHTS).predict(X)
    np.testing.assert_allclose(ridge(form(X), Y, WEIGHTS, form(X)), wanted, atol=2e-3)
    for classes in np.digitize(Y, [1]), np.digitize(Y, [0, 2]):
        wanted = LogisticRegression(tol=1e-8).fit(X, classes, WEIGHTS).predict_proba(X)
        found = logistic(form(X), classes[:, None] == np.unique(classes), WEIGHTS, form(X))
        np.testing.assert_allclose(found, wanted, atol=2e-3)


def test_the_scores_with_weights_and_ties():
    truth, shares = np.digitize(Y, [0, 2]), rng.integers(1, 4, (90, 3))
    shares, options = shares / shares.sum(axis=1, keepdims=True), {"sample_weight": WEIGHTS}
    assert score(truth, shares, WEIGHTS) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(truth, shares.argmax(1), **options),
            "balanced_accuracy": metrics.balanced_accuracy_score(
                truth, shares.argmax(1), **options
            ),
            "log_loss": metrics.log_loss(truth, shares, **options),
            "auc": metrics.roc_auc_score(truth, shares, multi_class="ovr", **options),
        }
    )
    assert score(Y, X[:, 0], WEIGHTS) == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(Y, X[:, 0], **options),
            "mae": metrics.mean_absolute_error(Y, X[:, 0], **options),
            "r2": metrics.r2_score(Y, X[:, 0], **options),
        }
    )
