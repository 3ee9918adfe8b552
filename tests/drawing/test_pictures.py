"""What a picture shows of each kind of part, and what `draw` accepts."""

import runpy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from drawing.reading import Reading, beside, box, chain

import paralearn as plr
from paralearn import R
from paralearn.para import (
    activation,
    add,
    copy,
    delayed_trace,
    dense,
    discard,
    dropout,
    factor,
    fixed_point,
    flatten,
    tie,
    zero,
)
from paralearn.protocol import Part

L = plr.Backprop()
# dense gives (1, -2), relu (1, 0), and dense_2 gives 2.
NET = L(dense(2, 2) >> activation("relu", R(2)) >> dense(2, 1))
WEIGHTS = [1, 0, 0, -1, 0, 0, 2, 1, 0]
HOSTILE = '<script>alert(1)<\\script> & "q" \x00\x1b[31m\u202e\ud800\uffff]]>'


def test_wires_show_their_types():
    word = plr.Learner(plr.Set("word"), R(1), implement=lambda p, a: [0.0])
    f = word @ L(flatten(R(28, 28, 1))) @ plr.identity(plr.Seq(R(12)))
    types = ["word", "ℝ", "ℝ^28×28×1", "ℝ^784", "Seq(ℝ¹²)"]
    assert sorted(Reading(plr.draw(f)).texts("type")) == sorted(types)


def test_the_bimonoid_is_dots_with_one_for_each_wire():
    two = R(2) @ R(3)
    picture = Reading(plr.draw(copy(two) >> add(two) >> discard(two) >> zero(R(1))))
    dots = sorted((a.name, a.style) for a in picture.boxes)
    filled = [("copy", "solid")] * 2 + [("discard", "solid")] * 2
    assert dots == [("add", "plain")] * 2 + filled + [("zero", "plain")]
    assert len(picture.find("circle")) == 7 and not picture.texts("name")


@dataclass(frozen=True)
class NearestNeighbour(Part):
    dom = cod = R(2)
    name = "mine"

    def init(self, seed):
        raise AssertionError("drawing must not need a state")


class Memory(NearestNeighbour):
    learns_by = "remembering"


class NoisyHebb(plr.rules.Rule):
    pass


def own(**functions):
    return plr.Learner(R(2), R(2), implement=lambda p, a: a, **functions)


@pytest.mark.parametrize(
    ("f", "style", "words"),
    [
        (dense(2, 2), "gradient", []),
        (L(dense(2, 2)), "gradient", ["backprop"]),
        (L(dense(2, 2)).freeze(), "frozen", ["frozen"]),
        (L(activation("relu", R(2))).freeze(), "plain", []),
        (L(dropout(R(2), 0.5)), "plain", []),
        (plr.rules.FeedbackAlignment()(dense(2, 2)), "rule", ["feedback alignment"]),
        (NoisyHebb()(dense(2, 2)), "rule", ["noisy hebb"]),
        (plr.learners.trees(2, 2), "other", ["boosting"]),
        (plr.learners.black_box(abs, R(2), R(2)), "fixed", ["sampled requests"]),
        (plr.learners.solver(abs, R(2)), "fixed", ["perturbed requests"]),
        (own(init=lambda seed: 0, update=lambda p, a, b: p), "other", ["own rule"]),
        (own(request=lambda p, a, b: b), "fixed", ["lens"]),
        (own(), "fixed", ["fixed"]),
        (plr.Learner.of(NearestNeighbour()), "other", ["nearest neighbour"]),
        (plr.Learner.of(Memory()), "other", ["remembering"]),
    ],
)
def test_each_part_is_marked_with_how_it_learns(f, style, words):
    picture = Reading(plr.draw(f))
    assert ([a.style for a in picture.boxes], picture.texts("note")) == ([style], words)


def test_adapters_say_how_they_learn():
    from sklearn.linear_model import Ridge, SGDRegressor

    f = beside([plr.learners.from_sklearn(kind(), 2, 1) for kind in (SGDRegressor, Ridge)])
    assert Reading(plr.draw(f)).texts("note") == ["partial_fit", "refitting"]


def test_uses_of_one_parameter_wear_one_tag():
    f = tie(dense(2, 2), dense(2, 2)) @ dense(2, 2) @ tie(dense(3, 3), dense(3, 3))
    picture = Reading(plr.draw(f))
    worn = {}
    for e in picture.find("text", "reversed"):
        for area in picture.boxes:
            if area.holds(float(e.get("x")), float(e.get("y"))):
                worn[area.name] = e.text
    assert worn == {"dense": "p1", "dense_2": "p1", "dense_4": "p2", "dense_5": "p2"}
    assert "tied: one parameter, dense_4" in picture.texts("note")


@pytest.mark.parametrize(
    ("trace", "words"), [(delayed_trace, "to the next step"), (fixed_point, "until it settles")]
)
def test_a_trace_feeds_its_last_wire_back(trace, words):
    f = trace(box("cell", 2, 2), R(2), name="loop")
    picture = Reading(plr.draw(f))
    cell = "loop/cell"
    assert picture.links() == {
        ((None, 0), (cell, 0)),
        ((cell, 0), (None, 0)),
        ((cell, 1), (cell, 1)),
    }
    assert picture.texts("note") == [words] and picture.crossings() == 0
    assert list(Reading(plr.draw(f, closed="loop")).named) == ["loop"]


def test_the_parts_of_a_trace_learn_as_it_does():
    f = L(delayed_trace((dense(4, 2) >> copy(R(2))).named("cell"), R(2), name="loop"))
    assert Reading(plr.draw(f)).named["loop/cell/dense"].tip.endswith("backprop")
    assert Reading(plr.draw(f.freeze())).named["loop/cell/dense"].style == "frozen"
    assert "loop/cell" in Reading(plr.draw(f, closed=["loop/cell"])).named


def test_a_body_that_is_no_trace_stays_shut():
    assert list(Reading(plr.draw(factor(dense(2, 3))[1])).named) == ["function"]


def test_groups_close_by_name():
    inner = L(dense(2, 2) >> dense(2, 2)).named("inner")
    f = (inner >> plr.learners.trees(2, 2)).named("outer") >> L(dense(2, 1))
    assert list(Reading(plr.draw(f)).frames) == ["outer", "outer/inner"]
    picture = Reading(plr.draw(f, closed=["outer/inner"]))
    assert sorted(picture.named) == ["dense", "outer/inner", "outer/trees"]
    picture = Reading(plr.draw(f, closed=True))
    assert picture.named["outer"].tip == "outer: 3 parts, backprop, boosting"
    assert not picture.frames
    with pytest.raises(ValueError, match=r"no group 'inner' to close; .* 'outer', 'outer/inner'"):
        plr.draw(f, closed="inner")


def from_left(picture, style):
    xs = [float(e.get("x")) for e in picture.find("text", style)]
    return [text for _, text in sorted(zip(xs, picture.texts(style), strict=True))]


def test_an_example_puts_values_and_requests_on_the_wires():
    p = NET.from_vector(WEIGHTS)
    picture = Reading(plr.draw(NET, [1, 2], [1.5], params=p))
    assert from_left(picture, "value") == ["[1, 2]", "[1, −2]", "[1, 0]", "2"]
    # The slopes are (1, 0), (1, 0), (1, ½) and ½, and a request is the value less its slope.
    assert from_left(picture, "asked") == ["[0, 2]", "[0, −2]", "[0, −0.5]", "1.5"]
    assert (
        plr.draw(plr.Model(NET, params=p), [1, 2], [1.5]).svg
        == plr.draw(NET, [1, 2], [1.5], params=p).svg
    )
    forward = Reading(plr.draw(NET, [1, 2], params=p))
    assert from_left(forward, "value")[-1] == "2" and not forward.find("path", "request")


def test_a_hidden_wire_under_softmax_offers_its_slope_and_a_preferred_value():
    f = plr.Backprop(error="softmax")(dense(2, 2) >> dense(2, 2))
    p, a = f.from_vector([1, 0, 0, 1, 0, 0, 2, 0, 0, 2, 0, 0]), [5, 5]
    # The output is (10, 10), so its slope is (-½, ½), and the hidden wire's is twice that.
    expected = {"request": [1.5, -0.5], "slope": [-1, 1], "preferred": [6, 4]}
    first, second = f.local_data(p, a, 0).values()
    given, request = first
    np.testing.assert_allclose([request, first.slope, first.preferred_output], [*expected.values()])
    np.testing.assert_allclose([given, first.output, first.preferred_input], [a, a, [6, 4]])
    np.testing.assert_allclose([second.input_slope, second.slope], [[-1, 1], [-0.5, 0.5]])
    for backward, numbers in expected.items():
        picture = Reading(plr.draw(f, a, 0, params=p, backward=backward))
        assert from_left(picture, "asked")[1] == str(numbers).replace("-", "−")
        assert picture.texts("note")[-1].startswith(backward)


def test_wires_with_no_slope_or_with_lengths_are_read_too():
    word = plr.Set("word")
    shout = plr.Learner(word, word, implement=lambda p, a: a.upper(), request=lambda p, a, b: "hi")
    (pair,) = shout.local_data({}, "cat", "HI").values()
    assert (pair.slope, pair.preferred_output, pair.preferred_input) == (None, "HI", "hi")
    f = L(plr.para.each(plr.para.scale()))
    (pair,) = f.local_data(f.from_vector([2]), [[1], [2]], [[3], [3]]).values()
    np.testing.assert_allclose([pair.slope, pair.preferred_input], [[[-1], [1]], [[3], [0]]])


def test_there_are_enough_digits_to_tell_a_request_from_its_value():
    picture = Reading(plr.draw(plr.identity(R(2) @ R(1)), ([1, 20], [3]), ([1, 20.001], [3])))
    assert sorted(picture.texts("value")) == ["3", "[1, 20]"]
    assert sorted(picture.texts("asked")) == ["3", "[1, 20.001]"]


def test_a_box_that_holds_learners_opens():
    members = plr.learners.bag(L(dense(2, 1)), 3), plr.learners.trees(2, 1)
    f = plr.learners.blend(*members)
    picture = Reading(plr.draw(f))
    links = {(a, b) for (a, _), (b, _) in picture.links()}
    assert links == {
        (None, "blend"),
        *(("blend", member) for member in ("blend/bag/dense", "blend/trees")),
        *((member, "blend") for member in ("blend/bag/dense", "blend/trees")),
        ("blend", None),
    }
    assert sorted(picture.texts("note")) == ["3 copies", "backprop", "blending", "boosting"]
    assert {area.style for area in Reading(plr.draw(f.freeze())).boxes} == {"frozen", "solid"}


def test_each_wire_has_a_request_beside_it():
    f = L(copy(R(2)) >> (chain([dense(2, 2)] * 9) @ dense(2, 2).named("g")) >> add(R(2)))
    picture = Reading(plr.draw(f, requests=True, width=500))
    lines = picture.find("path", "wire"), picture.find("path", "request")
    assert len(lines[0]) == len(lines[1]) > len(f.graph.wires)
    assert not Reading(plr.draw(f)).find("path", "request")


def test_values_may_be_any_objects():
    shout = plr.Learner(
        plr.Set("word"),
        plr.Set("word"),
        implement=lambda p, a: a.upper(),
        request=lambda p, a, b: b.lower(),
    )
    picture = Reading(plr.draw(shout, "<cat>", "DOG"))
    assert from_left(picture, "value") == ["'<cat>'", "'<CAT>'"]
    assert from_left(picture, "asked") == ["'dog'", "'DOG'"]


def test_whole_numbers_are_exact():
    f = plr.identity(plr.para.embedding(2_000_000, 1).dom)
    assert Reading(plr.draw(f, 1234567)).texts("value") == ["1234567"]


def test_an_error_with_no_inverse_sends_only_a_slope():
    f = plr.Backprop(error=lambda x, y: abs(x - y))(dense(1, 1) >> dense(1, 1))
    picture = Reading(plr.draw(f, [1], [5], params=f.from_vector([2, 0, 1, 0])))
    assert from_left(picture, "asked") == ["3", "slope only", "5"]


def test_names_stay_text(tmp_path):
    f = plr.Learner(plr.Set(HOSTILE), R(1), implement=lambda p, a: [0.0], name=HOSTILE)
    plr.draw(f.named(HOSTILE), HOSTILE, [1.0]).save(tmp_path / "f.svg")
    picture = Reading((tmp_path / "f.svg").read_text(encoding="utf-8"))
    tags = {e.tag.partition("}")[2] for e in picture.root.iter()}
    assert tags <= {"svg", "style", "rect", "circle", "path", "text", "tspan", "title"}
    spelled = '<script>alert(1)<\\script> & "q" \\x00\\x1b[31m\\u202e\\ud800\\uffff]]>'
    assert picture.boxes[0].name == f"{spelled}/{spelled}"


def test_a_long_name_wraps_and_keeps_its_end():
    picture = Reading(plr.draw(beside([dense(2, 2, name="word " * 2000 + "end")] * 2)))
    assert picture.width < 300 and picture.texts("name")[-1].endswith("end_2")
    assert Reading(plr.draw(box("the encoder of the left eye"))).texts("name") == [
        "the encoder of the",
        "left eye",
    ]


def test_a_network_shows_its_connections():
    edges = [(0, 0), (2, 0), (1, 1)]
    picture = Reading(plr.draw(plr.NNet.layer(3, 2, edges)))
    (path,) = picture.find("path", "edge")
    ends = np.array(path.get("d").replace("M", " ").replace("L", " ").split(), float)
    found = [int(picture.box_at(point).tip.split()[-1]) for point in ends.reshape(-1, 2)]
    assert sorted(zip(found[::2], found[1::2], strict=True)) == sorted(edges)


def test_a_large_network_is_abridged_and_says_so():
    picture = Reading(plr.draw(plr.NNet.full(10**6, *[50] * 20, 3)))
    assert picture.width <= 960 and len(picture.boxes) < 400
    assert "1,000,000" in picture.texts("name")
    assert picture.texts("note")[-1].startswith("50,047,650 connections; only those")


def test_an_idag_shows_its_nodes_and_counts_its_edges():
    idag = plr.IDAG(1, 1, "λβσ", [(0, 1), (1, 3), (2, 3), (3, 4), (0, 4), (0, 4)])
    picture = Reading(plr.draw(idag))
    assert {(a, b) for (a, _), (b, _) in picture.links()} == {
        (None, "input 0"),
        ("input 0", "vertex 1"),
        ("vertex 1", "vertex 3"),
        ("vertex 2", "vertex 3"),
        ("vertex 3", "output 0"),
        ("input 0", "output 0"),
        ("output 0", None),
    }
    assert sorted(picture.texts("name")) == sorted("λβσ") and picture.texts("value") == ["×2"]


def test_a_large_idag_shows_its_neurons():
    picture = Reading(plr.draw(plr.IDAG.of(plr.NNet.full(20, 30, 5))))
    assert len(picture.find("circle", "right")) == 35
    assert sum(e.get("d").count("M") for e in picture.find("path")) == 20 * 30 + 30 * 5 + 5


@pytest.mark.parametrize(
    "f", [plr.identity(R(0)), plr.NNet.identity(0), plr.NNet.full(2, 0, 2), plr.IDAG.identity(0)]
)
def test_empty_things_draw(f):
    assert 0 < Reading(plr.draw(f)).height < 200


def test_notebooks_show_diagrams_unless_they_are_huge():
    for f in (NET, dense(2, 2), plr.NNet.full(2, 2), plr.IDAG.copy(2)):
        assert f._repr_svg_() == plr.draw(f)._repr_svg_() == plr.draw(f).svg
    assert chain([box("f")] * 2001)._repr_svg_() is None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plr.draw([1]), "draw takes a Learner, Para, Model, NNet or IDAG; got list"),
        (lambda: plr.draw(dense(2, 2), requests=True), "a Para makes no requests"),
        (lambda: plr.draw(NET, b=[1.0]), "without an input"),
        (lambda: plr.draw(NET, [1, 2, 3]), r"the input has shape \(3,\)"),
        (lambda: plr.draw(plr.NNet.full(2, 2), [1, 2]), "an NNet has no values"),
        (lambda: plr.draw(NET, backward="gradient"), "use one of request, slope, preferred"),
        (lambda: plr.draw(NET, width=10), "width"),
        (lambda: plr.draw(NET, closed=3), "closed must be"),
        (lambda: plr.draw(NET).save("f.png"), "must end in .svg"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_the_pictures_in_the_docs_are_current():
    folder = Path(__file__).parents[2] / "docs" / "pictures"
    drawn = {name: p.svg for name, p in runpy.run_path(str(folder / "make.py"))["pictures"]()}
    kept = {path.stem: path.read_text(encoding="utf-8") for path in folder.glob("*.svg")}
    assert kept == drawn, "run docs/pictures/make.py, and look at what changed"
