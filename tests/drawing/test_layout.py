"""The picture says what the diagram says, with nothing on top of anything else."""

import cProfile
import itertools
import pstats

import numpy as np
import pytest
from drawing.reading import Reading, beside, box, chain

import paralearn as plr
from paralearn.para import add, copy, dense

WIRE = plr.R(2)


def tangle(seed, size=14):
    """Boxes that read any wires, in nested groups, with constants and dead ends among them."""
    rng, names = np.random.default_rng(seed), itertools.count()

    def build(n, size, depth):
        wiring = plr.Wiring(WIRE**n)
        live = list(wiring.inputs)
        for _ in range(size):
            rng.shuffle(live)
            k = int(rng.integers(0, min(3, len(live)) + 1))
            if depth < 2 and rng.random() < 0.2:
                part = build(k, 3, depth + 1).named(f"g{next(names)}")
            else:
                part = box(f"b{next(names)}", k, int(rng.integers(0, 4 if len(live) < 5 else 2)))
            live = live[k:] + list(wiring.add(part, *live[:k]))
        return wiring.finish(*live)

    return build(int(rng.integers(0, 4)), size, 0)


def planar(seed):
    """Boxes on adjacent wires, so that no wires need cross."""
    rng = np.random.default_rng(seed)
    f = plr.identity(WIRE**2)
    for i in range(16):
        n = len(f.cod)
        k = int(rng.integers(0, min(3, n) + 1))
        above = int(rng.integers(0, n - k + 1))
        part = box(f"b{i}", k, int(rng.integers(1, 4 if n < 5 else 2)))
        part = part.named(f"g{i}") if rng.random() < 0.2 else part
        f >>= plr.identity(WIRE**above) @ part @ plr.identity(WIRE ** (n - k - above))
    return f


def links_of(f):
    graph = f.graph
    starts = {w: (None, i) for i, w in enumerate(graph.inputs)}
    ends = {w: (None, i) for i, w in enumerate(graph.outputs)}
    for name, node in zip(graph.names, graph.nodes, strict=True):
        starts.update({w: (name, i) for i, w in enumerate(node.outputs)})
        ends.update({w: (name, i) for i, w in enumerate(node.inputs)})
    return {(starts[w], ends[w]) for w in starts}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(30))
def test_any_diagram_can_be_read_back_from_its_picture(seed):
    f = tangle(seed)
    picture = Reading(plr.draw(f, width=400 if seed % 2 else 5000))
    assert picture.links() == links_of(f)
    assert sorted(picture.named) == sorted(f.parts)
    for first, second in itertools.combinations(picture.boxes, 2):
        assert not first.overlaps(second)
    for wire in picture.wires():
        assert (wire > 0).all() and (wire < (picture.width, picture.height)).all()
        for area in picture.boxes:
            assert not area.holds(*wire.T, margin=-4.2).any(), f"a wire runs through {area.name}"
    for (name, frame), area in itertools.product(picture.frames.items(), picture.boxes):
        if area.name.startswith(f"{name}/"):
            assert frame.holds(area.left, area.top) and frame.holds(area.right, area.bottom)
        else:
            assert not frame.overlaps(area)


@pytest.mark.parametrize("seed", range(20))
def test_wires_that_need_not_cross_do_not(seed):
    assert Reading(plr.draw(planar(seed), width=5000)).crossings() == 0


def test_a_swap_is_one_crossing_and_two_are_none():
    swap = plr.swap(WIRE, WIRE)
    assert Reading(plr.draw(swap)).crossings() == 1
    assert Reading(plr.draw(box("f", 1, 2) >> swap >> box("g", 2, 1))).crossings() == 1
    assert Reading(plr.draw(box("f", 1, 2) >> swap >> swap >> box("g", 2, 1))).crossings() == 0


@pytest.mark.parametrize("place", range(3))
def test_a_dead_end_stays_on_its_own_side(place):
    parts = [box("a") >> box("b") >> box("c"), box("d") >> box("e")]
    parts.insert(place, box("dying") >> box("dead", 1, 0))
    assert Reading(plr.draw(box("f", 1, 3) >> beside(parts))).crossings() == 0


def test_a_chain_is_straight():
    picture = Reading(plr.draw(box("a") >> box("b\n" * 40).named("g") >> box("c")))
    assert len({round(y) for wire in picture.wires() for y in wire[:, 1]}) == 1


@pytest.mark.parametrize("grouped", [False, True])
def test_a_long_chain_folds_to_the_width(grouped):
    f = chain([box(f"b{i}") for i in range(40)])
    f = f.named("all") if grouped else f
    picture = Reading(plr.draw(f, width=600))
    assert 400 < picture.width <= 600
    assert picture.links() == links_of(f)
    assert sorted(picture.named, key=lambda name: picture.named[name][1::-1]) == list(f.parts)


def test_a_fold_leaves_no_box_alone_on_the_last_row():
    for n in range(8, 16):
        tops = [area.top for area in Reading(plr.draw(chain([box("f")] * n), width=600)).boxes]
        assert tops.count(max(tops)) > 2


def test_a_fold_avoids_skip_connections():
    block = copy(WIRE) >> ((box("f") >> box("g")) @ plr.identity(WIRE)) >> add(WIRE)
    picture = Reading(plr.draw(chain([block] * 12), width=800))
    rows = {area.top for area in picture.boxes if area.name.startswith("f")}
    turns = [e for e in picture.find("path", "wire") if "Q" in e.get("d")]
    assert len(turns) == len(rows) - 1 > 1


def test_brackets_do_not_change_the_picture():
    f, g, h = dense(2, 3), dense(3, 4), dense(4, 1)
    assert plr.draw((f >> g) >> h).svg == plr.draw(f >> (plr.identity(plr.R(3)) >> g >> h)).svg


SHAPES = {
    "chain": lambda n: chain([box("f")] * n),
    "tensor": lambda n: beside([box("f")] * n),
    "long wires": lambda n: chain([box("f")] * n) @ plr.identity(WIRE**n),
    "fan": lambda n: copy(WIRE, n) >> beside([box("f")] * n) >> add(WIRE, n),
    "groups": lambda n: chain([box("f").named("g")] * n),
}


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_the_work_is_linear(shape):
    def work(n):
        f = SHAPES[shape](n)
        with cProfile.Profile() as profile:
            svg = plr.draw(f).svg
        return np.array([pstats.Stats(profile).total_calls, len(svg)])

    assert (work(400) < 4.4 * work(100)).all()


def test_groups_may_be_nested_past_the_recursion_limit():
    f = box("f")
    for _ in range(1100):
        f = f.named("g")
    assert len(Reading(plr.draw(f)).frames) == 1100
    assert Reading(plr.draw(f, closed=True)).texts("name") == ["g"]
