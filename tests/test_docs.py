"""The manual's code runs, and its links and references lead somewhere."""

import importlib
import re
import subprocess
import sys
import types
from pathlib import Path

import pytest

import paralearn as plr

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def read(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(read(p))], ids=lambda p: p.name)
def test_code_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)
    text = read(page)
    for block in BLOCK.finditer(text):
        padding = "\n" * text.count("\n", 0, block.start(1))  # Tracebacks give the page's lines.
        exec(compile(padding + block[1], str(page), "exec"), vars(module))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", read(page), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", read(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_manual_s_front_page_lists_every_page():
    front = read(ROOT / "docs" / "index.md")
    assert [page.name for page in PAGES[1:] if f"({page.name})" not in front] == ["index.md"]


def test_the_paper_s_table_names_files_and_tests_that_exist():
    rows = [line.split(" | ") for line in read(ROOT / "docs" / "paper.md").splitlines()]
    rows = [row for row in rows if len(row) == 4 and ".py" in row[3]]
    assert len(rows) > 20
    for _, _, files, tests in rows:
        for path in re.findall(r"`(.*?)`", files):
            assert (ROOT / "src" / "paralearn" / path).exists(), path
        for path, name in re.findall(r"`([\w/]+\.py)(?:::(\w+))?`", tests):
            assert f"def {name}" in read(ROOT / "tests" / path), (path, name)


@pytest.mark.slow
def test_the_site_builds_strictly_with_the_api_from_the_docstrings(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    for page, name in (("paralearn", "Model.fit"), ("learners", "learners.bag")):
        assert f'id="paralearn.{name}"' in read(tmp_path / "reference" / f"{page}.html")


@pytest.mark.slow
def test_the_kernel_that_the_manual_shows_trains_as_the_sweep_does():
    (kernel,) = re.findall(r"```py\n(.*?)```", read(ROOT / "docs/architecture.md"), re.DOTALL)
    trial = """
import numpy as np
f = plr.Backprop(0.05)(plr.para.dense(2, 3) >> plr.Para.of(Square()))
X, Y = np.hsplit(np.random.default_rng(0).random((8, 5)), [2])
ours, plain = (plr.Model(f, backend=b).fit(X, Y, 2).predict(X) for b in ("native", "sweep"))
assert np.allclose(ours, plain, atol=1e-5) and not np.allclose(ours, plr.Model(f).predict(X))
"""
    # In a process of its own, because a kernel stays registered.
    ran = subprocess.run([sys.executable, "-c", kernel + trial], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


def test_every_public_function_and_class_has_an_example():
    owners = [plr, *(m for n in plr.__all__ if isinstance(m := getattr(plr, n), types.ModuleType))]
    things = {name: getattr(owner, name) for owner in owners for name in owner.__all__}
    lacking = {
        name
        for name, thing in things.items()
        if getattr(thing, "__module__", "").startswith("paralearn")
        and callable(thing)
        and ">>>" not in (thing.__doc__ or "")
    }
    assert lacking == {"fashion_mnist"}  # It needs data that may not be installed.


def test_the_api_page_lists_every_public_name():
    listed = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]*)`", read(ROOT / "docs/api.md")))))
    names = set(plr.__all__)
    for name in plr.__all__:
        if isinstance(getattr(plr, name), types.ModuleType):
            assert (ROOT / "docs" / "reference" / f"{name}.md").exists()
            # The protocol's many small helpers are in its reference page alone.
            own = importlib.import_module(f"paralearn.{name}").__all__
            names.update(() if name == "protocol" else own)
    assert names - listed == set()
