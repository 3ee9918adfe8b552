"""The examples, at a small size. Those on installed data sets score on validation rows."""

import itertools
from pathlib import Path

import _satellite
import assignment
import decisions
import drift
import numpy as np
import pytest
import shortest_path
import table_and_image
import trees_in_the_middle

needs_satellite = pytest.mark.skipif(not _satellite.PATH.exists(), reason="needs r-cran-mlbench")
needs_fashion = pytest.mark.skipif(
    not Path("/usr/share/datasets/fashion-mnist").exists(), reason="needs dataset-fashion-mnist"
)


@pytest.mark.slow
@needs_satellite
def test_trees_then_network():
    pytest.importorskip("lightgbm")
    import trees_then_network

    results = trees_then_network.run(epochs=15, rows=1024, validation=True)
    whole, frozen, lightgbm = results.values()
    assert whole > max(lightgbm - 0.04, frozen)


@pytest.mark.slow
@needs_fashion
def test_trees_in_the_middle():
    results = trees_in_the_middle.run(rows=1000, seeds=1, epochs=10, validation=True)
    (whole,), (frozen,), _ = results.values()
    assert whole > max(0.65, frozen + 0.25)


@pytest.mark.slow
@needs_fashion
def test_table_and_image():
    results = table_and_image.run(rows=2000, epochs=6, validation=True)
    whole, table, image, _ = results.values()
    assert whole > max(table, image) + 0.1


@pytest.mark.slow
@needs_satellite
def test_drift():
    results = drift.run(trees=10, epochs=10, rows=1024, validation=True)
    before, after, adapted, _ = results.values()
    assert before - after > 0.05
    assert adapted - after > 0.7 * (before - after)


def test_the_paths_are_the_cheapest_of_all_even_with_negative_costs():
    costs = np.random.default_rng(0).standard_normal((20, 3, 4))
    paths = np.zeros((10, 3, 4))
    for path, downs in zip(paths, itertools.combinations(range(1, 6), 2), strict=True):
        rows = np.cumsum(np.isin(np.arange(6), downs))
        path[rows, np.arange(6) - rows] = 1
    best = np.einsum("gij,pij->gp", costs, paths).argmin(1)
    np.testing.assert_array_equal(shortest_path.cheapest_paths(costs), paths[best])


@pytest.mark.slow
def test_shortest_path():
    results = shortest_path.run(count=500, side=5, epochs=6, validation=True)
    whole, alone = results.values()
    assert whole > max(0.4, 2 * alone)


@pytest.mark.slow
def test_assignment():
    results = assignment.run(count=500, epochs=6)
    whole, alone, _ = results.values()
    assert whole > max(0.4, 3 * alone)


@pytest.mark.slow
def test_trees_improve_on_every_linear_model_of_the_shortest_path():
    *linear, whole = decisions.run().values()
    assert whole < min(linear)
