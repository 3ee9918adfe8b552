"""The package works as users install it, outside the checkout."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXTRAS = ["discopy", "equinox", "flax", "lightgbm", "matplotlib", "networkx", "torch", "xgboost"]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs_the_demo_with_no_extras(tmp_path, source):
    pip = sys.executable, "-m", "pip"
    options = "--quiet", "--no-deps", "--no-build-isolation"
    if source == "wheel":
        run(*pip, "wheel", *options, "--wheel-dir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("not a git checkout")
    site = tmp_path / "site"
    run(*pip, "install", *options, "--target", site, package)
    assert (site / "paralearn" / "py.typed").exists()
    for extra in EXTRAS:
        (site / f"{extra}.py").write_text("raise ModuleNotFoundError(__name__, name=__name__)")
    where = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(site)}}
    assert str(site) in run(
        sys.executable, "-c", "import paralearn as p; print(p.__file__)", **where
    )
    output = run(site / "bin" / "paralearn", "demo", **where)
    assert float(re.search(r"Test accuracy: ([\d.]+)%", output)[1]) > 94


@pytest.mark.slow
def test_importing_the_core_is_light_and_changes_no_jax_setting():
    heavy = [*EXTRAS, "numba", "optax", "polars", "sklearn", "typer"]
    program = f"""
import sys, jax
before = dict(jax.config.values)
import paralearn as plr
plr.Model(plr.Backprop()(plr.para.dense(2, 1))).fit([[1, 2]], [3])
changed = [key for key, value in before.items() if jax.config.values[key] != value]
print(changed + [name for name in {heavy} if name in sys.modules])
"""
    assert run(sys.executable, "-c", program).strip() == "[]"
