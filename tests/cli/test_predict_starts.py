"""`paralearn predict` starts quickly, because a small job imports no more than it needs."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from paralearn.learners._trees import forest, walks

PROGRAM = """
import atexit, gc, sys
atexit.register(lambda: print(gc.isenabled(), *sys.modules))
from paralearn._cli import main
main()
"""
HEAVY = "numba", "scipy", "sklearn", "xgboost", "PIL", "chardet", "paralearn.theory"


@pytest.mark.slow
def test_a_fresh_process_predicts_the_same_with_no_heavy_import(paralearn):
    rng = np.random.default_rng(0)
    words = ["red", "green", "blue", "cheap", "dear", "good", "bad", "fast", "slow"]
    rows = [
        f"{x:.2f},{'uvw'[i % 3]},2024-01-{1 + i % 28:02},{' '.join(rng.choice(words, 8))},{x > 0}"
        for i, x in enumerate(rng.normal(size=80))
    ]
    Path("rows.csv").write_text("\n".join(["x,kind,day,note,label", *rows]))
    paralearn("train rows.csv --target label --text note --epochs 1 --out m")
    paralearn("predict m rows.csv --out here.csv")
    command = [sys.executable, "-c", PROGRAM, "predict", "m", "rows.csv", "--out", "there.csv"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    collects, *modules = done.stdout.splitlines()[-1].split()
    assert collects == "True" and "jax" in modules and not set(HEAVY) & set(modules)
    assert "as UTF-8" in done.stdout
    assert Path("there.csv").read_text() == Path("here.csv").read_text()


@pytest.mark.parametrize(("rows", "depth", "m"), [(0, 2, 1), (1, 1, 1), (300, 6, 3), (20000, 3, 1)])
def test_numpy_walks_a_forest_to_the_same_bits_as_numba(rows, depth, m, monkeypatch):
    rng = np.random.default_rng(rows)
    trees = np.concatenate([forest.random_tree(rng, 5, m, depth) for _ in range(70)])
    x = rng.normal(size=(rows, 5)).astype(np.float32)
    x[rng.random(x.shape) < 0.1 * (m > 1)] = np.nan
    trees["threshold"][0, 1] = x[0, trees["column"][0, 1]] if rows else 0
    wanted = np.zeros((rows, m))
    walks.add_trees(*forest.fields(trees), x, wanted, np.zeros(rows, np.int32))
    forest.kernels.cache_clear()
    monkeypatch.setattr(forest, "_steps_left", 10**9)
    np.testing.assert_array_equal(forest.total(trees, x), wanted)
    assert not forest.kernels.cache_info().currsize
    monkeypatch.setattr(forest, "_steps_left", 0)
    np.testing.assert_array_equal(forest.total(trees, x), wanted)
    assert forest.kernels.cache_info().currsize
