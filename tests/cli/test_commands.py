"""`train`, `predict` and `show`, from end to end."""

import csv
import json
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import paralearn as plr
from paralearn._cli.dataset import training_set
from paralearn._cli.learners import stock_learner
from paralearn._cli.models import read_card
from paralearn._cli.predict import as_text
from paralearn._cli.recipe import RULES, Recipe
from paralearn._readers.options import Format, Roles

INNER, OUTER = "=1+1 <b>é", "[red]\x1b[2J ring"
TRAIN = "train rings.csv --target ring --epochs 40 --widths 32 --step 0.03"


def write(name, header, rows):
    with open(name, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


def read(name):
    with open(name, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def weights(path):
    model = plr.load(path)
    return model.learner.to_vector(model.params)


@pytest.fixture(scope="module")
def trained(paralearn, tmp_path_factory):
    """A disc inside a ring, which no line separates."""
    folder, rng = tmp_path_factory.mktemp("rings"), np.random.default_rng(0)
    inner = np.arange(282) % 3 == 0
    points = np.where(inner, 1, 3) * np.exp(7j * rng.random(282)) * rng.uniform(0.7, 1.2, 282)
    rows = [
        [i, p.real, 5000 + 100 * p.imag, INNER if inner[i] else OUTER] for i, p in enumerate(points)
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        write("rings.csv", ["id", "x", "y", "ring"], rows)
        return folder, paralearn(f"{TRAIN} --out rings.plr --report rings.html")


@pytest.fixture
def rings(trained):
    shutil.copytree(trained[0], ".", dirs_exist_ok=True)
    return trained[1]


def rows_of(part):
    data = training_set(Path("rings.csv"), Format(), Roles("ring"), Recipe(widths=[32]))
    rows = getattr(data.rows, part)
    return data.x[rows], np.array(data.target.labels)[data.y[rows]]


def test_it_beats_the_linear_baseline_and_prints_both(paralearn, rings):
    scores = paralearn.json("show rings.plr")["scores"]
    (x, y), (x_test, y_test) = rows_of("train"), rows_of("test")
    fitted = make_pipeline(StandardScaler(), LogisticRegression()).fit(x.to_numpy(), y)
    linear, shares = (
        fitted.score(x_test.to_numpy(), y_test),
        fitted.predict_proba(x_test.to_numpy()),
    )
    assert scores["linear"]["log_loss"] == pytest.approx(log_loss(y_test, shares), abs=1e-3)
    shares = plr.load("rings.plr").predict_proba(x_test)
    assert scores["model"]["auc"] == pytest.approx(roc_auc_score(y_test, shares[:, 1]))
    assert scores["model"]["log_loss"] == pytest.approx(log_loss(y_test, shares), abs=1e-6)
    assert scores["linear"]["accuracy"] == pytest.approx(linear)
    assert scores["model"]["accuracy"] > 0.95 > 0.8 > linear
    assert re.search(rf"linear baseline +{linear:.1%}", rings.stdout)
    assert "baseline did better" not in rings.stdout
    assert "epoch 1/40" in rings.stderr
    assert not Path("rings.plr.checkpoint").exists()


def test_the_model_is_that_of_the_best_epoch(rings):
    model = plr.load("rings.plr")
    best = min(record["validation_loss"] for record in model.history)
    assert model.loss(*rows_of("validation")) == pytest.approx(best)


def test_predictions_follow_the_rows_and_match_columns_by_name(paralearn, rings):
    truth = read("rings.csv")[::-1]
    write("new.csv", [" Y ", "other", "X", "id"], [[r["y"], "?", r["x"], r["id"]] for r in truth])
    result = paralearn.json("predict rings.plr new.csv --out p.csv --keep id --verbatim")
    rows = read("p.csv")
    assert result["rows"] == 282
    assert list(rows[0]) == ["id", "prediction", f"probability_{INNER}", f"probability_{OUTER}"]
    assert [row["id"] for row in rows] == [row["id"] for row in truth]
    assert np.mean([a["prediction"] == b["ring"] for a, b in zip(rows, truth, strict=True)]) > 0.97
    for row in rows:
        shares = [float(row[f"probability_{label}"]) for label in (INNER, OUTER)]
        assert sum(shares) == pytest.approx(1, abs=1e-5)
        assert float(row[f"probability_{row['prediction']}"]) == max(shares)


def test_a_users_text_stays_text(paralearn, rings):
    shown = paralearn("show rings.plr --out d.svg").stdout
    for output in (rings.stdout, shown):
        assert "\x1b" not in output and r"[red]\x1b[2J ring" in output
    assert "dense" in shown and "dense" in Path("d.svg").read_text(encoding="utf-8")
    page = Path("rings.html").read_text(encoding="utf-8")
    assert "<b>é" not in page and "&lt;b&gt;é" in page
    printed = paralearn("predict rings.plr rings.csv")
    assert next(csv.DictReader(printed.stdout.splitlines()))["prediction"] == f"'{INNER}"
    assert "--verbatim" in printed.stderr
    assert "\x1b" not in paralearn.refusal("show '\x1b[2J'")


def test_only_what_a_spreadsheet_would_run_is_marked():
    for cell in ("=A1", "+A1", "-1+A1", "@SUM(A1)", " =A1", "\tx"):
        assert as_text(cell) == f"'{cell}"
    for cell in ("-1", "+1", "-2.5e3", "-", "<=50K", "A+"):
        assert as_text(cell) == cell


def test_balance_divides_by_the_training_shares(paralearn, rings):
    paralearn(f"{TRAIN} --balance --out even")
    x, counts = rows_of("test")[0], read_card(Path("even")).target.counts
    wanted = plr.load("rings.plr").predict_proba(x) / counts
    np.testing.assert_allclose(plr.load("even").predict_proba(x), wanted / wanted.sum(1)[:, None])


def test_regression_answers_in_the_users_units(paralearn):
    x = np.random.default_rng(0).uniform(-2, 2, 282)
    y = 1e9 + 1000 * x**2
    write("curve.csv", ["x", "y"], zip(x, y, strict=True))
    result = paralearn.json(
        "train curve.csv --target y --out m --report r.html --epochs 80 --rule backprop"
    )
    assert result["task"] == "regression"
    assert result["scores"]["model"]["r2"] > 0.99 and result["scores"]["linear"]["r2"] < 0.2
    paralearn("predict m curve.csv --out p.csv")
    assert np.abs([float(row["prediction"]) for row in read("p.csv")] - y).mean() < 60


def interrupt(paralearn, monkeypatch, line):
    """Press Ctrl-C in the fifth epoch."""
    fit = plr.Model.fit

    def interrupted(self, *args, callback, **options):
        def tick(model):
            callback(model)
            if len(model.history) == 4:
                raise KeyboardInterrupt

        return fit(self, *args, callback=tick, **options)

    with monkeypatch.context() as patch:
        patch.setattr(plr.Model, "fit", interrupted)
        return paralearn(line, 130)


def test_ctrl_c_then_the_same_command_gives_the_same_model(paralearn, rings, monkeypatch):
    assert "saved m.checkpoint" in interrupt(paralearn, monkeypatch, f"{TRAIN} --out m").stderr
    assert not Path("m").exists()
    assert "other data or other flags" in paralearn.refusal(f"{TRAIN} --out m --seed 1 --resume")
    assert "Resuming from m.checkpoint, in epoch 5" in paralearn(f"{TRAIN} --out m").stdout
    np.testing.assert_array_equal(weights("m"), weights("rings.plr"))


def test_a_checkpoint_is_ignored_if_damaged_or_unwanted(paralearn, rings, monkeypatch):
    Path("m.checkpoint").write_bytes(b"cut")
    assert "Starting afresh" in interrupt(paralearn, monkeypatch, f"{TRAIN} --out m").stdout
    assert "Resuming" not in interrupt(paralearn, monkeypatch, f"{TRAIN} -o m --no-resume").stdout


@pytest.mark.slow
def test_a_killed_run_resumes(paralearn, rings):
    # The child waits after its first checkpoint, so that the kill cannot come too late.
    script = (
        "import time, paralearn as plr, paralearn._cli as cli; save = plr.Model.save\n"
        "plr.Model.save = lambda *args: (save(*args), time.sleep(600)); cli.main()"
    )
    command = [sys.executable, "-c", script, *shlex.split(f"{TRAIN} --out m")]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
        while child.poll() is None and not Path("m.checkpoint").exists():
            time.sleep(0.1)
        child.kill()
    assert "Resuming" in paralearn(f"{TRAIN} --out m --resume").stdout
    np.testing.assert_array_equal(weights("m"), weights("rings.plr"))


def test_a_second_run_with_the_same_out_is_refused(paralearn, rings, monkeypatch):
    refusals = []

    def fit(*_, **__):
        monkeypatch.undo()
        monkeypatch.chdir(folder)
        refusals.append(paralearn.refusal(f"{TRAIN} --out ./rings.plr"))
        raise MemoryError

    folder, before = Path.cwd(), Path("rings.plr").read_bytes()
    monkeypatch.setattr(plr.Model, "fit", fit)
    paralearn(f"{TRAIN} --out rings.plr", 1)
    assert "another run is writing rings.plr" in refusals[0]
    assert Path("rings.plr").read_bytes() == before


def test_a_failed_report_leaves_the_old_model(paralearn, rings, monkeypatch):
    before = Path("rings.plr").read_bytes()
    monkeypatch.setattr("paralearn._cli.report.render", lambda *_, **__: 1 / 0)
    paralearn(f"{TRAIN} --seed 1 --out rings.plr --report r.html", 1)
    assert Path("rings.plr").read_bytes() == before


def test_a_checkpoint_that_cannot_be_written_is_a_warning(paralearn, rings, monkeypatch):
    save = plr.Model.save

    def full(model, path):
        if path.suffix == ".checkpoint":
            raise OSError(28, "No space left on device")
        save(model, path)

    monkeypatch.setattr(plr.Model, "save", full)
    assert paralearn(f"{TRAIN} --out m").stderr.count("warning: cannot write m.checkpoint") == 1
    np.testing.assert_array_equal(weights("m"), weights("rings.plr"))


OWN = """\
import paralearn as plr
print("a line of the user's")

def build(dom, cod):
    squares = plr.Para(dom, dom, implement=lambda p, a: a * a, name="squares")
    return plr.Backprop(0.1, optimizer="adam")(squares >> plr.para.dense(dom.size, cod.size))

def narrow(dom, cod):
    return plr.Backprop()(plr.para.dense(dom.size, 7))

def bare(dom, cod):
    return plr.para.dense(dom.size, cod.size)

def broken(dom, cod):
    return 1 / 0
"""


@pytest.mark.slow
def test_a_learner_of_ones_own(paralearn, rings, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("own.py").write_text(OWN)
    train = "train rings.csv --target ring --out m --epochs 10 --learner own.py"
    assert paralearn.json(f"{train}:build")["scores"]["model"]["accuracy"] > 0.9
    # The file names own.py, but only the user's own flag runs it.
    assert "Give --learner" in paralearn.refusal("predict m rings.csv")
    assert paralearn.json("predict m rings.csv -o p.csv --learner own.py:build")["rows"] == 282
    for function, message in {
        "narrow": "goes from R(2) to R(7), but the data needs R(2) to R(2)",
        "bare": "must return a Learner, not Para",
        "broken": "own.py, line 15: ZeroDivisionError",
        "absent": "own.py has no function 'absent'",
    }.items():
        assert message in paralearn(f"{train}:{function}", 1).stderr


@pytest.mark.parametrize("rule", list(RULES)[1:])
def test_each_rule_is_the_librarys(rule):
    recipe = Recipe(rule=rule).completed("table", 100, (2,), "classification")
    learner = stock_learner(recipe, plr.R(2), plr.R(2), "classification", 100)
    assert type(learner.parts["output"].rule).__name__.lower() == rule.replace("-", "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train absent.csv -t ring -o m", "absent.csv does not exist"),
        ("train rings.csv -o m", "--target: one of 'id', 'x', 'y', 'ring'"),
        ("train rings.csv -t ring -o rings.csv", "would overwrite the data"),
        ("train rings.csv -t ring -o m --report m", "would overwrite the file of --out"),
        ("train rings.csv -t ring -o no/m", "there is no folder no"),
        ("train rings.csv -t ring -o .", "is a folder"),
        ("train rings.csv -t ring -o m --ignore x,z", "has no column 'z'"),
        ("train rings.csv -t ring -o m --ignore ring", "is the target"),
        ("train rings.csv -t ring -o m --task regression", "line 2, column 'ring'"),
        ("train rings.csv -t ring -o m --widths 8,-1", "positive whole numbers"),
        ("train rings.csv -t ring -o m --widths 99999,99999", "weights, past the limit"),
        ("train rings.csv -t ring -o m --channels 8", "is for images"),
        ("train rings.csv -t ring -o m --step nan", "--step must be"),
        ("train rings.csv -t ring -o m --test-size 1", "between 0 and 1"),
        ("train rings.csv -t ring -o m --encoding hex", "not a known text encoding"),
        ("train rings.csv -t ring -o m --learner a.py:f --widths 3", "leave out --widths"),
        ("train rings.csv -t x -o m --balance", "is for classes"),
        ("train rings.csv -t x -o m --widths 0 --optimiser sgd --step 1e30", "diverged"),
        ("train rings.csv -t x -o m --time-column ring", "must hold numbers or dates"),
        ("train rings.csv -t ring -o m --weight-column x", "has the negative weight"),
        ("train rings.csv -t ring -o m --group-column z", "has no column 'z'"),
        ("train rings.csv -t ring -o m --text-encoder any", "has no such column"),
        ("predict rings.csv rings.csv", "not a paralearn model"),
        ("predict rings.plr rings.html", "lacks columns that the model needs: 'x', 'y'"),
        ("predict rings.plr .", "trained on a table"),
        ("predict rings.plr rings.csv -o rings.plr", "would overwrite the model"),
        ("show rings.plr --out d.png", "must end in .svg"),
    ],
)
def test_bad_input_gets_one_message(paralearn, rings, line, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in paralearn.refusal(line)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_failed_prediction_leaves_the_old_file(paralearn, rings):
    write("new.csv", ["x", "y"], [[1, 2], [1, "two"]])
    Path("p.csv").write_text("old")
    result = paralearn("predict rings.plr new.csv --out p.csv --json", 1)
    assert "new.csv, line 3, column 'y': 'two'" in json.loads(result.stdout)["error"]
    assert Path("p.csv").read_text() == "old"


@pytest.mark.parametrize(
    "damage",
    [
        lambda card: card.update(version=3),
        lambda card: card["target"]["counts"].pop(),
        lambda card: card["inputs"]["fields"].pop(),
        lambda card: card["target"]["labels"].append("third"),
    ],
)
def test_a_models_metadata_is_checked(paralearn, rings, damage):
    model = plr.load("rings.plr")
    damage(model.metadata["command"])
    model.save("m")
    assert "is damaged" in paralearn.refusal("predict m rings.csv")


def test_a_model_from_python_can_be_shown(paralearn):
    plr.Model(plr.Backprop()(plr.para.dense(3, 2))).save("m")
    assert paralearn.json("show m")["weights"] == 8
    assert "was not made by" in paralearn.refusal("predict m m")


def test_help_and_version_load_nothing_heavy(paralearn):
    assert paralearn("--version").stdout == f"paralearn {plr.__version__}\n"
    command = [sys.executable, "-X", "importtime", "-m", "paralearn", "train", "--help"]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    assert "The column to predict" in result.stdout
    assert not re.search(r"\| +(jax|numpy|polars|sklearn)\b", result.stderr)
