"""What a release saved still opens, predicts the same, and trains on."""

import json
import pickle
import pickletools
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors
import samples

import paralearn as plr

DATA = Path(__file__).parents[1] / "data"
FILES = sorted(p for p in DATA.glob("format-*/*.*") if p.stem in samples.SAMPLES)
# A later release may draw other samples, and grow other trees.
RANDOM = {"forest", "coded"}


def label(path):
    return f"{path.parent.name}/{path.name}"


def opened(path):
    if path.suffix == ".pickle":
        return pickle.loads(path.read_bytes())
    return plr.load(path, samples.coupled() if path.stem == "coupled" else None)


def private_modules(value):
    texts = (text for _, text, _ in pickletools.genops(pickle.dumps(value)))
    return {text for text in texts if isinstance(text, str) and re.match(r"paralearn\.", text)}


@pytest.mark.slow
@pytest.mark.parametrize("path", FILES, ids=label)
def test_a_sample_predicts_what_it_did_and_trains_on(path):
    _, x, y = samples.SAMPLES[path.stem]
    model, outputs = opened(path), np.load(path.with_name("outputs.npz"))
    np.testing.assert_allclose(model.predict(x), outputs[path.stem], atol=1e-5)
    later = model.fit(x, y, batch_size=4).predict(x)
    assert [record["epoch"] for record in model.history] == [1, 2, 3]
    if path.stem in RANDOM:
        assert np.isfinite(later).all() and not np.allclose(later, outputs[path.stem])
    else:
        # Target propagation now draws other nudges for its inverses.
        tolerance = 5e-4 if path.stem == "ruled" else 1e-5
        np.testing.assert_allclose(later, outputs[f"{path.stem} trained on"], atol=tolerance)


@pytest.mark.parametrize("path", [p for p in FILES if p.suffix != ".pickle"], ids=label)
def test_a_sample_fits_the_learner_that_its_program_builds_today(path):
    model = plr.load(path, samples.SAMPLES[path.stem][0]())
    assert len(model.history) == 2


@pytest.mark.parametrize("path", sorted(DATA.glob("format-*/*.pickle")), ids=label)
def test_a_new_pickle_names_no_module_that_could_move(path):
    value = opened(path)
    assert private_modules(value) == set()
    assert type(pickle.loads(pickle.dumps(value))) is type(value)


@pytest.mark.parametrize("path", sorted(DATA.glob("format-*/*r.pickle")), ids=label)
def test_a_pickled_estimator_predicts_what_it_did_and_trains_on(path):
    estimator, expected = opened(path), np.load(path.with_name("outputs.npz"))[path.stem]
    answer = getattr(estimator, "predict_proba", estimator.predict)
    np.testing.assert_allclose(answer(samples.X), expected, atol=1e-5)
    y = samples.X[:, 0] if path.stem == "regressor" else estimator.classes_[samples.CLASSES]
    estimator.partial_fit(samples.X, y)
    assert not np.array_equal(answer(samples.X), expected)


def test_pickled_morphisms_and_functors_are_what_they_were():
    net, graph, backprop, relu, space, swap, dense, rule = opened(DATA / "format-1/values.pickle")
    assert net == plr.NNet.full(2, 3)
    assert graph == plr.IDAG.from_edges([(0, 2), (1, 2)], [0, 1], [2])
    assert (backprop.step, relu, rule) == (
        0.5,
        plr.Implementation("relu"),
        plr.rules.SignSymmetry(0.5),
    )
    assert space == plr.R(2) @ plr.R(3)
    assert (swap >> plr.identity(plr.R(3))).cod == plr.R(3)
    assert backprop(dense).init()["dense"]["weights"]["W"].shape == (2, 3)


def test_the_samples_of_format_1_hold_all_of_its_61_tags():
    tags = set()
    for path in DATA.glob("format-1/*.safetensors"):
        with safetensors.safe_open(path, "np") as file:
            text = json.dumps(json.loads(file.metadata()["model"]))
        tags.update(re.findall(r'"object": \["([\w.]+)"', text))
    assert len(tags) == 61


def test_a_fresh_process_knows_every_tag_that_the_source_has():
    sources = (path.read_text("utf-8") for path in Path(plr.__file__).parent.rglob("*.py"))
    tags = [tag for text in sources for tag in re.findall(r'(?m)^@saveable\("(.*)"\)', text)]
    program = (
        "import sys; from paralearn._base import registry; registry.import_stock('');"
        "print(*sorted(set(sys.argv[1:]) - set(registry.CLASSES)))"
    )
    done = subprocess.run([sys.executable, "-c", program, *tags], capture_output=True, text=True)
    assert len(tags) > 61 and (done.returncode, done.stdout.split()) == (0, [])
