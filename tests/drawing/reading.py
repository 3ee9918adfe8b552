"""Reads a picture back from its SVG alone, as a person would."""

import functools
import itertools
import operator
import re
import xml.etree.ElementTree as ET
from typing import NamedTuple

import numpy as np

import paralearn as plr

BOXES = {"plain", "gradient", "rule", "other", "fixed", "mixed", "frozen", "solid"}


def chain(parts):
    return functools.reduce(operator.rshift, parts)


def beside(parts):
    return functools.reduce(operator.matmul, parts)


def box(name, n=1, m=1):
    """A Para with n wires in and m out, for drawing only."""
    return plr.Para(plr.R(2) ** n, plr.R(2) ** m, implement=lambda p, a: a, name=name)


class Area(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float
    style: str
    tip: str

    @property
    def name(self):
        return self.tip.partition(":")[0]

    def holds(self, x, y, margin=0.0):
        across = (self.left - margin <= x) & (x <= self.right + margin)
        return across & (self.top - margin <= y) & (y <= self.bottom + margin)

    def overlaps(self, other):
        across = self.left < other.right and other.left < self.right
        return across and self.top < other.bottom and other.top < self.bottom


class Reading:
    def __init__(self, svg):
        self.root = ET.fromstring(getattr(svg, "svg", svg))
        self.width, self.height = (float(self.root.get(key)) for key in ("width", "height"))
        self.areas = [area(e) for e in self.find("rect") + self.find("circle")]
        self.boxes = [a for a in self.areas if a.tip and a.style in BOXES]
        self.frames = {a.name: a for a in self.areas if a.style in ("frame", "inner")}
        self.named = {a.name: a for a in self.boxes}

    def find(self, tag, style=None):
        found = self.root.iterfind(f"{{*}}{tag}")
        return [e for e in found if style is None or f"p-{style}" in e.get("class").split()]

    def texts(self, style=None):
        """The visible text, with a superscript after a caret."""
        found = []
        for e in self.find("text", style):
            tip, raised = e.find("{*}title"), e.find("{*}tspan")
            text = (e.text if tip is None else tip.tail) or ""
            found.append(text if raised is None else f"{text}^{raised.text}")
        return found

    def wires(self, style="wire"):
        """Each wire as an array of points, its pieces joined where one ends and the next begins."""
        pieces = [points(e.get("d")) for e in self.find("path", style)]
        starts, following = np.array([piece[0] for piece in pieces]), {}
        for i, piece in enumerate(pieces):
            dx, dy = (piece[-1] - starts).T
            for j in np.flatnonzero((dx > -0.2) & (dx < 4.2) & (abs(dy) < 0.2)):
                if j != i and not self.box_at(piece[-1]):
                    following[i] = j
        wires = []
        for i in set(range(len(pieces))) - set(following.values()):
            run = [pieces[i]]
            while (i := following.get(i)) is not None:
                run.append(pieces[i])
            wires.append(np.concatenate(run))
        return wires

    def box_at(self, point):
        return next((a for a in self.boxes if a.holds(*point, margin=0.2)), None)

    def links(self):
        """Each wire's ends, as (box or None for the margin, which port from the top)."""
        wires = self.wires()
        ends = []
        for side in (0, -1):
            found = [(getattr(self.box_at(w[side]), "name", None), w[side][1]) for w in wires]
            ends.append([(n, sum(m == n and z < y for m, z in found)) for n, y in found])
        return set(zip(*ends, strict=True))

    def crossings(self):
        def side(a, b, c):
            u, v = b - a, c - a
            return np.sign(u[..., 0] * v[..., 1] - u[..., 1] * v[..., 0] + 1e-9)

        wires, total = self.wires(), 0
        for i, first in enumerate(wires):
            a, b = first[:-1, None], first[1:, None]
            for second in wires[:i]:
                c, d = second[None, :-1], second[None, 1:]
                total += ((side(a, b, c) != side(a, b, d)) & (side(c, d, a) != side(c, d, b))).any()
        return total


def area(e):
    n = {key: float(e.get(key, 0)) for key in ("x", "y", "width", "height", "cx", "cy", "r")}
    left, top = n["x"] + n["cx"] - n["r"], n["y"] + n["cy"] - n["r"]
    right, bottom = left + n["width"] + 2 * n["r"], top + n["height"] + 2 * n["r"]
    return Area(left, top, right, bottom, e.get("class")[2:], e.findtext("{*}title", ""))


def points(d):
    found = []
    for letter, numbers in re.findall(r"([MLQC])([^MLQC]*)", d):
        given = np.array(numbers.split(), float).reshape(-1, 2)
        if letter == "M":
            found += list(given)
            continue
        curve = [found[-1], *given]
        count = max(6, int(np.abs(curve[-1] - curve[0]).max() / 12))
        t = np.linspace(0, 1, count)[1:, None]
        while len(curve) > 1:  # De Casteljau.
            curve = [(1 - t) * a + t * b for a, b in itertools.pairwise(curve)]
        found += list(curve[0])
    return np.array(found)
