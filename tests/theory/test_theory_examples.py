"""Small versions of the examples."""

import cournot
import dreaming
import growth
import lenses
import numpy as np
import pytest
import rotation
import safe_step
import torus

pytestmark = pytest.mark.slow


def test_dreaming(tmp_path):
    shares, pictures, wanted = dreaming.run(iterations=100, epochs=10, rows=2)
    assert min(shares["gradient"][0], shares["black box"][0]) > 0.8 > 0.2 > shares["unchanged"][0]
    dreaming.save(pictures, wanted, tmp_path / "dreaming.png")
    assert (tmp_path / "dreaming.png").read_bytes().startswith(b"\x89PNG")


def test_lenses():
    gap, travelled = lenses.span_gap(steps=5)
    assert gap < 1e-5 < 0.01 < travelled
    found = lenses.wine(epochs=5)
    assert found["laws"]
    assert min(found["accuracy"], found["edited"]) > 0.8 > found["majority"]


def test_cournot():
    assert cournot.dilemma() == [("defect", "defect")]
    quantities, settled = cournot.duopoly(rounds=120)
    np.testing.assert_allclose(quantities, (12 - 3) / 3, atol=1e-3)
    assert settled
    assert not cournot.duopoly(rounds=5)[1]


def test_growth():
    drifts, steps, (small, grown) = growth.run(epochs=10, rounds=1)
    assert max(drift for _, drift in drifts.values()) < 1e-4
    assert steps[1]["parameters"] > steps[0]["parameters"]
    assert grown > small


def test_torus():
    errors = torus.run(epochs=30, rows=512)
    assert errors["geodesic"] < 0.2 < errors["circular mean"] < errors["quadratic"]


def test_rotation():
    gaps = rotation.run(steps=300)
    assert max(gaps["SO(3)"]) < 1e-5 < 1e-3 < min(gaps["any matrix"])


def test_safe_step(x64):
    (rows,) = safe_step.run(depths=[2], activations=["tanh"], each=10).values()
    assert rows[:, 0].all()
    assert rows[:, 2].min() > 1
