"""Diagrams as text, and in DisCoPy."""

import sys

import numpy as np
import pytest
from drawing.reading import chain

import paralearn as plr
from paralearn import R
from paralearn._drawing.text import number
from paralearn.manifolds import Sphere, rotation
from paralearn.para import activation, add, bias, copy, dense, discard, tie


def test_str_is_a_table_of_the_parts():
    rule = plr.Backprop(error="softmax", optimizer="adam")
    image = rule(dense(64, 16) >> activation("relu", R(16))).named("image").freeze()
    f = (plr.learners.trees(8, 4) @ image) >> rule(dense(20, 3))
    assert str(f).splitlines() == [
        "Learner R(8) @ R(64) -> R(3): 4 parts, 63 trainable numbers",
        "  part         type            reads              numbers  learns by",
        "  trees        R(8) -> R(4)    input 1                     boosting",
        "  image/dense  R(64) -> R(16)  input 2              1,040  frozen",
        "  image/relu   R(16) -> R(16)  image/dense",
        "  dense        R(20) -> R(3)   trees, image/relu       63  backprop, adam 0.001, softmax error",  # noqa: E501
    ]
    assert repr(f) == "<Learner R(8) @ R(64) -> R(3): trees, image/dense, image/relu, dense>"


def test_a_tie_is_counted_once():
    f = tie(dense(2, 3), dense(2, 3))
    heading, *_, last = str(f).splitlines()
    assert heading.endswith(f"2 parts, {len(f.to_vector(f.init()))} trainable numbers")
    assert last.endswith("tied to dense")


def test_the_error_shown_is_the_one_that_the_wire_reads():
    f = plr.Backprop()(rotation(Sphere(2)))
    assert str(f).endswith("geodesic error")


def test_a_long_table_shows_its_ends():
    lines = str(chain([dense(2, 2)] * 500)).splitlines()
    assert len(lines) == 63 and lines[32] == "  ... 440 more parts" and "dense_500" in lines[-1]


def test_control_characters_do_not_reach_the_terminal():
    text = str(dense(2, 2, name="red\x1b[31m\nline"))
    assert "red\\x1b[31m\\nline" in text and all(map(str.isprintable, text.split("\n")))


@pytest.mark.parametrize(
    ("value", "text"),
    [(-0.0, "0"), (-0.25, "−0.25"), (999.7, "1,000"), (12345.6, "12,346"), (3e-7, "3e−7"),
     (2e10, "2e10"), (np.nan, "nan")],
)  # fmt: skip
def test_numbers_are_short(value, text):
    assert number(value) == text


def test_discopy_computes_the_same_function():
    pytest.importorskip("discopy")
    from discopy import markov, python

    A, B = R(2), R(3)
    f = (
        copy(A @ B)
        >> plr.permute(A @ B @ A @ B, [3, 0, 2, 1])
        >> (dense(3, 2) @ bias() @ add(A) @ discard(B))
        >> (dense(3, 3).named("g") @ dense(2, 1))
        >> plr.swap(B, R(1))
    )
    p = f.from_vector(np.random.default_rng(0).normal(size=len(f.to_vector(f.init()))))

    def meaning(box):
        state = p.get(box.name)
        if "dense" in box.name:
            return lambda x: x @ state["W"] + state["b"]
        known = {"bias": lambda: state, "add": np.add, "regroup": lambda *xs: np.concatenate(xs)}
        return known[box.name]

    exported = f.to_discopy()
    assert (exported.dom, exported.cod) == (markov.Ty("R(2)", "R(3)"), markov.Ty("R(1)", "R(3)"))
    run = markov.Functor(
        lambda _: np.ndarray, meaning, cod=markov.Category(python.Ty, python.Function)
    )(exported)
    a = np.array([1.0, -2.0]), np.array([0.5, 3.0, -1.0])
    for theirs, ours in zip(run(*a), f.implement(p, a), strict=True):
        np.testing.assert_allclose(theirs, ours, rtol=1e-5)


def test_exporting_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "discopy", None)
    with pytest.raises(ImportError, match=r"pip install '\.\[discopy\]'"):
        dense(2, 2).to_discopy()
