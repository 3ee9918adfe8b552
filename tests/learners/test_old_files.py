"""The adapters and black boxes that version 0.1.0 saved still predict the same, and train on."""

import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest

import paralearn as plr

FOLDER = Path(__file__).parent / "released"
WRITER = runpy.run_path(str(FOLDER / "write.py"))
X, Y = WRITER["X"], WRITER["Y"]
FILES = sorted([*FOLDER.glob("*.pickle"), *FOLDER.glob("*.safetensors")])


@pytest.mark.slow
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_it_predicts_what_it_did_and_trains_on(path):
    pytest.importorskip({"with_torch": "torch", "with_nnx": "flax"}.get(path.stem, "sklearn"))
    if path.suffix == ".pickle":
        model = pickle.loads(path.read_bytes())
    else:
        model = plr.load(path, WRITER["LEARNERS"][path.stem]())
    np.testing.assert_allclose(model.predict(X), np.load(FOLDER / "outputs.npz")[path.stem], 1e-5)
    history = model.fit(X, 2 * Y, epochs=5).history
    assert history[-1]["loss"] < history[1]["loss"]
