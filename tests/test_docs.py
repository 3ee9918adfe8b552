"""The manual's code runs, and its links and references lead somewhere."""

import importlib
import re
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


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in read(PAGES[0])] == []


def test_the_paper_s_table_names_tests_that_exist():
    cited = re.findall(r"`([\w/]+\.py)(?:::(\w+))?`", read(ROOT / "docs" / "paper.md"))
    assert len(cited) > 20
    for path, name in cited:
        assert f"def {name}" in read(ROOT / "tests" / path), (path, name)


def test_the_api_page_lists_every_public_name():
    listed = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]*)`", read(ROOT / "docs/api.md")))))
    names = set(plr.__all__)
    for name in plr.__all__:
        if isinstance(getattr(plr, name), types.ModuleType):
            names.update(importlib.import_module(f"paralearn.{name}").__all__)
    assert names - listed == set()
