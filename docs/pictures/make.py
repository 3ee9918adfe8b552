"""Draws the pictures of the manual: `python docs/pictures/make.py`."""

import functools
import operator
from pathlib import Path

import numpy as np

import paralearn as plr
from paralearn import R
from paralearn.circuits import and_, lookup, not_, split
from paralearn.learners import trees
from paralearn.para import activation, add, bias, copy, delayed_trace, dense, scale, tie


def pictures():
    rule = plr.Backprop(error="softmax", optimizer="adam")
    table = trees(8, 4).named("table")
    image = rule(dense(64, 16) >> activation("relu", R(16))).named("image")
    mixed = (table @ image) >> rule(dense(20, 3)).named("head")
    yield "readme", plr.draw(mixed, requests=True)
    yield "closed", plr.draw(mixed.freeze("image"), closed=["image", "head"])

    f = plr.Backprop()(dense(2, 2) >> activation("relu", R(2)) >> dense(2, 1))
    p = f.from_vector([1, 0, 0, -1, 0, 0, 2, 1, 0])
    yield "example", plr.draw(f, [1, 2], [1.5], params=p)

    f = plr.Backprop(error="softmax")(dense(2, 2) >> dense(2, 2))
    p = f.from_vector([1, 0, 0, 1, 0, 0, 2, 0, 0, 2, 0, 0])
    yield "preferred", plr.draw(f, [5, 5], 0, params=p, backward="preferred")

    bagged = plr.learners.bag(plr.Backprop()(dense(8, 16) >> dense(16, 1)))
    yield "blend", plr.draw(plr.learners.blend(bagged, trees(8, 1)))

    buy = plr.learners.solver(lambda costs: costs < 0, R(5), method="spo+")
    guess = plr.Backprop(0.05, optimizer="adam")(dense(3, 5))
    yield "solver", plr.draw(guess >> buy, requests=True)

    homes = {"area": np.linspace(30, 200, 30), "town": ["Bath", "Hull", "York"] * 10}
    encoder = plr.tables.encode(homes)
    whole = encoder >> plr.tables.blend(encoder, homes) >> plr.tables.quantity(homes["area"])
    yield "table", plr.draw(whole)

    gates = split(1, 1) >> (lookup(1) @ not_()) >> and_()
    yield "circuit", plr.draw(gates, [1, 0], [1], params={"lookup": np.uint8([[0], [0]])})

    neuron = (scale() @ scale() @ bias()) >> add(R(1), 3) >> activation("sigmoid", R(1))
    yield "neurons", plr.draw(plr.Backprop()(copy(R(1) @ R(1)) >> (neuron @ neuron)))

    cell = dense(7, 4) >> activation("tanh", R(4)) >> copy(R(4))
    yield "trace", plr.draw(plr.Backprop()(delayed_trace(cell, R(4))))
    yield "tie", plr.draw(plr.Backprop()(tie(dense(8, 4), dense(8, 4)) >> add(R(4))))

    branch = dense(8, 8) >> activation("relu", R(8))
    block = copy(R(8)) >> (branch @ plr.identity(R(8))) >> add(R(8))
    blocks = functools.reduce(operator.rshift, [block] * 4)
    yield "folded", plr.draw(plr.rules.FeedbackAlignment()(blocks))

    net = plr.NNet.layer(2, 2, edges=[(0, 0), (1, 0), (0, 1)]) >> plr.NNet.full(2, 1)
    yield "nnet", plr.draw(net)
    yield "idag", plr.draw(plr.IDAG.of(net))


if __name__ == "__main__":
    for name, picture in pictures():
        picture.save(Path(__file__).with_name(f"{name}.svg"))
