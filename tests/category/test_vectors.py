"""The values in data/paper.json, which were derived symbolically from the definitions."""

import functools
import json
import operator
from pathlib import Path

import numpy as np
import pytest

import paralearn as plr
from paralearn import R, para

pytestmark = pytest.mark.usefixtures("x64")

CASES = json.loads((Path(__file__).parents[1] / "data" / "paper.json").read_text())
networks = pytest.mark.parametrize("case", CASES["networks"], ids=lambda case: case["name"])

GENERATORS = {
    "add": para.add(R(1)),
    "zero": para.zero(R(1)),
    "copy": para.copy(R(1)),
    "discard": para.discard(R(1)),
    "swap": plr.swap(R(1), R(1)),
    "scale": para.scale(),
    "bias": para.bias(),
    "sigmoid": para.activation("sigmoid", R(1)),
    "two scales, tied": para.tie(para.scale(), para.scale()),
}


def functor(case):
    return plr.Backprop(step=case["step"], error=case["error"], alpha=case["alpha"])


def layers(case):
    return [plr.NNet.layer(c["inputs"], c["outputs"], c["edges"]) for c in case["layers"]]


def flat(value):
    return np.concatenate([np.zeros(0), *value]) if isinstance(value, tuple) else value


def assert_matches(f, case, order=slice(None)):
    p, a, b = f.from_vector(np.array(case["p"])[order]), np.array(case["a"]), np.array(case["b"])
    close = functools.partial(np.testing.assert_allclose, rtol=0, atol=1e-12, strict=True)
    close(flat(f.implement(p, a)), np.array(case["implement"]))
    close(f.to_vector(f.update(p, a, b)).astype(float), np.array(case["update"])[order])
    close(flat(f.request(p, a, b)), np.array(case["request"]))
    trained = plr.Model(f, params=p).learn_one(a, b)
    close(f.to_vector(trained.params).astype(float), np.array(case["update"])[order])


@pytest.mark.slow
@networks
def test_whole_network(case):
    net = functools.reduce(operator.rshift, layers(case))
    assert_matches(functor(case)(plr.Implementation(case["activation"])(net)), case)


@networks
def test_layer_by_layer(case):
    learners = [functor(case)(plr.Implementation(case["activation"])(c)) for c in layers(case)]
    assert_matches(functools.reduce(operator.rshift, learners), case)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES["generators"], ids=lambda c: f"{c['name']}, {c['error']}")
def test_generator(case):
    assert_matches(functor(case)(GENERATORS[case["name"]]), case)


@pytest.mark.parametrize("separately", [False, True])
def test_section_6_wired_from_generators(separately):
    case = CASES["networks"][0]
    rule = functor(case)
    each, whole = (rule, lambda f: f) if separately else (lambda f: f, rule)
    lam, beta, sigma, mu, delta = (
        each(GENERATORS[name]) for name in ("scale", "bias", "sigmoid", "add", "copy")
    )
    wire = plr.identity(R(1))
    two_inputs = (lam @ lam @ beta) >> (mu @ wire) >> mu >> sigma
    one_input = (lam @ beta) >> mu >> sigma
    fan_out = (delta @ wire) >> (wire @ plr.swap(R(1), R(1)))
    network = whole(fan_out >> (two_inputs @ one_input) >> two_inputs)
    # Written neuron by neuron, the first bias comes before the second neuron's weight.
    assert_matches(network, case, [0, 1, 3, 2, 4, 5, 6, 7])
