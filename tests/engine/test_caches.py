"""Compiled code on disk is used when it is whole, and replaced when it is not."""

import importlib.util

import numba
import pytest

SOURCE = """
from paralearn.protocol import compiled

@compiled
def double(x):
    return {factor} * x
"""


def fresh(folder, factor=2):
    """The function as a new process would see it."""
    (folder / "loops.py").write_text(SOURCE.format(factor=factor))
    spec = importlib.util.spec_from_file_location("loops", folder / "loops.py")
    module = importlib.util.module_from_spec(spec)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(importlib.sys.modules, "loops", module)
        spec.loader.exec_module(module)
        return module.double(21), sum(module.double.stats.cache_hits.values())


@pytest.mark.slow
def test_a_damaged_or_stale_numba_function_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    assert [fresh(tmp_path), fresh(tmp_path)] == [(42, 0), (42, 1)]
    (file,) = (tmp_path / "cache").rglob("*.nbc")
    whole = file.read_bytes()
    for damaged in (whole[:512] + bytes(512) + whole[1024:], whole[:100], b""):
        file.write_bytes(damaged)
        assert [fresh(tmp_path), fresh(tmp_path)] == [(42, 0), (42, 1)]
    assert fresh(tmp_path, factor=10) == (210, 0)
