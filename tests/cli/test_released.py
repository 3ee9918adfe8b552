"""The command still reads the models that its releases wrote."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import samples

import paralearn as plr

MODELS = sorted((Path(__file__).parents[1] / "data").glob("format-*/command-*.safetensors"))


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_released_model_predicts_what_it_did(paralearn, path):
    data = Path("table.csv" if path.stem == "command-table" else "images")
    data.write_text(samples.TABLE) if data.suffix else samples.write_images(data)
    paralearn(f"predict {path} {data} --out answers.csv")
    expected = pd.read_csv(path.with_suffix(".csv"))
    pd.testing.assert_frame_equal(pd.read_csv("answers.csv"), expected, atol=1e-5)


def test_a_model_of_format_1_predicts_on_a_dataframe():
    path = MODELS[0].parents[1] / "format-1" / "command-table.safetensors"
    model, expected = plr.load(path), pd.read_csv(path.with_suffix(".csv"))
    table = pd.read_csv(io.StringIO(samples.TABLE)).iloc[:, ::-1]
    assert model.predict(table).tolist() == expected["prediction"].tolist()
    np.testing.assert_allclose(model.predict_proba(table), expected.iloc[:, 1:], atol=1e-5)


@pytest.mark.parametrize("name", ["table", "images"])
def test_a_model_of_format_1_trains_on_with_encoded_rows_and_a_new_schedule(name):
    model = plr.load(MODELS[0].parents[1] / "format-1" / f"command-{name}.safetensors")
    x = np.random.default_rng(0).random((8, *model.learner.dom.shape))
    with pytest.warns(UserWarning, match="schedule has ended"):
        model.fit(x, np.arange(8) % 2)
    assert len(model.history) == 4
