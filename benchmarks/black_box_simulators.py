"""Small simulators for benchmarks/black_boxes.py, each with its rows and its natural bounds.

The black box's defaults were chosen on `TUNED`. `FRESH` only confirms them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numba
import numpy as np


class Simulator(NamedTuple):
    function: Callable
    rows: np.ndarray
    bounds: np.ndarray


TUNED, FRESH = {}, {}


def simulator(shelf, rows, *bounds):
    def register(function):
        table = np.reshape(rows, (len(rows), -1))
        shelf[function.__name__] = Simulator(function, table, np.array(bounds, float).T)
        return function

    return register


def uniform(low, high, *shape):
    return np.random.default_rng(0).uniform(low, high, shape)


@numba.njit
def _seir(contact, onset, recovery, first):
    well, exposed, ill, found = 1e5, first, 0.0, np.empty(120)
    for day in range(120):
        caught, sick = well * (1 - np.exp(-contact * ill / 1e5)), onset * exposed
        well, exposed, ill = well - caught, exposed + caught - sick, ill + sick - recovery * ill
        found[day] = ill
    return found


@simulator(TUNED, np.arange(120.0), (0.2, 1.0), (0.1, 0.6), (0.03, 0.2), (1, 200))
def epidemic(p, days):
    return _seir(*p)[days.astype(int)]


@simulator(TUNED, np.linspace(0, 4, 100), (0.01, 0.2), (1, 15), (0, 2), (-3, 3), (-0.05, 0.05))
def spring(p, t):
    return p[0] * np.exp(-p[2] * t) * np.cos(p[1] * t + p[3]) + p[4]


@simulator(
    TUNED,
    np.geomspace(0.1, 48, 80),
    (50, 2000),
    (0.5, 4),
    (10, 500),
    (0.01, 0.3),
    (4, 20),
    (0, 0.5),
)
def drug(p, hours):
    t = np.maximum(hours - p[5], 0)
    return p[0] * np.exp(-p[1] * t) + p[2] * np.exp(-p[3] * t) - (p[0] + p[2]) * np.exp(-p[4] * t)


@simulator(
    TUNED, uniform(0, 3000, 150), (0, 50), *[(0.05, 0.6)] * 4, (100, 800), (800, 1600), (1600, 2800)
)
def tariff(p, used):
    edges = np.r_[0, p[5:], np.inf]
    return p[0] + (used.clip(edges[:-1], edges[1:]) - edges[:-1]) @ p[1:5]


@simulator(
    TUNED,
    np.linspace(400, 700, 150),
    *[b for c in (450, 520, 590, 650) for b in ((100, 5000), (c - 50, c + 50), (4, 30))],
)
def spectrum(p, nanometres):
    return np.exp(-(((nanometres - p[1::3]) / p[2::3]) ** 2) / 2) @ p[::3]


@simulator(
    TUNED,
    10 ** uniform(-9, -5, 200, 6),
    *[(5, 100), (1e-8, 2e-6), (0.5, 3)] * 6,
    (0, 20),
    (0, 3e-3),
)
def doses(p, molar):
    effects = p[:18:3] / (1 + (p[1:18:3] / molar) ** p[2:18:3])
    return p[18] + effects.sum(axis=1) - p[19] * effects[:, 0] * effects[:, 1]


@simulator(FRESH, uniform([10, 0.2], [60, 1.3], 60, 2), (1e-3, 0.03), (-8, 8), (0.8, 1.2), (0, 3))
def projectile(p, throws):
    speed, angle = throws.T
    x, y, across, up = 0, p[3], p[2] * speed * np.cos(angle), p[2] * speed * np.sin(angle)
    for _ in range(10):
        drag = 0.2 * p[0] * np.hypot(across - p[1], up)
        across, up = across - drag * (across - p[1]), up - drag * up - 0.2 * 9.81
        x, y = x + 0.2 * across, y + 0.2 * up
    return np.column_stack([x, y])


@numba.njit
def _hares(birth, eaten, gain, death, hares, lynx):
    found = np.empty((60, 2))
    for step in range(600):
        hares *= np.exp(0.025 * (birth - eaten * lynx))
        lynx *= np.exp(0.025 * (gain * hares - death))
        found[step // 10] = hares, lynx
    return found


@simulator(
    FRESH, np.arange(60.0), (0.3, 1.2), (0.01, 0.06), (0.01, 0.05), (0.4, 1.2), (10, 60), (2, 20)
)
def predators(p, quarters):
    return _hares(*p)[quarters[:, 0].astype(int)]


RAIN = np.random.default_rng(0).exponential(12, 200) * (uniform(0, 1, 200) < 0.35)


@numba.njit
def _buckets(capacity, shape, evaporation, split, quick, slow, stored):
    soil, surface, flow = capacity / 2, 0.0, np.empty(200)
    for day in range(200):
        runoff = RAIN[day] * min(soil / capacity, 1.0) ** shape
        soil += RAIN[day] - runoff - evaporation * soil / capacity
        surface, stored = surface + split * runoff, stored + (1 - split) * runoff
        flow[day] = quick * surface + slow * stored
        surface, stored = surface * (1 - quick), stored * (1 - slow)
    return flow


@simulator(
    FRESH,
    np.arange(200.0),
    (50, 600),
    (0.5, 5),
    (0.5, 6),
    (0.1, 0.9),
    (0.1, 0.9),
    (1e-3, 0.08),
    (0, 300),
)
def river(p, days):
    return _buckets(*p)[days.astype(int)]


@simulator(
    FRESH,
    np.geomspace(0.1, 1e5, 80),
    (1, 50),
    *[b for t in (1e-4, 3e-3, 0.1) for b in ((10, 300), (t / 5, t * 5), (0.6, 1))],
)
def battery(p, hertz):
    ohms = p[0] + (p[1::3] / (1 + (2j * np.pi * hertz * p[2::3]) ** p[3::3])).sum(axis=1)
    return np.column_stack([ohms.real, ohms.imag])


@simulator(
    FRESH,
    uniform([-10, 0], [38, 24], 200, 2),
    (200, 2000),
    (8, 18),
    (10, 120),
    (19, 28),
    (10, 200),
    *[b for h in (7, 13, 19) for b in ((50, 900), (h - 3, h + 3), (0.7, 3))],
)
def demand(p, rows):
    degrees, hour = rows[:, 0], rows[:, 1:]
    weather = p[2] * np.maximum(p[1] - degrees, 0) + p[4] * np.maximum(degrees - p[3], 0)
    return p[0] + weather + (1 / (1 + ((hour - p[6::3]) / p[7::3]) ** 2)) @ p[5::3]


@simulator(FRESH, uniform(0, 1000, 200, 2), *[(1e3, 1e5), (0, 1000), (0, 1000), (80, 400)] * 5)
def plumes(p, metres):
    squares = (metres[:, :1] - p[1::4]) ** 2 + (metres[:, 1:] - p[2::4]) ** 2
    return (1 / (squares + p[3::4] ** 2) ** 0.5) @ p[::4]
