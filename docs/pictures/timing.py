"""Times `plr.draw` on diagrams of several shapes: `python docs/pictures/timing.py`."""

import functools
import operator
import time

import paralearn as plr
from paralearn.para import add, copy, dense

A, LAYER = plr.R(8), dense(8, 8)


def chain(parts):
    return functools.reduce(operator.rshift, parts)


SHAPES = {
    "a chain": lambda n: chain([LAYER] * n),
    "side by side": lambda n: functools.reduce(operator.matmul, [LAYER] * n),
    "residual blocks": lambda n: chain([copy(A) >> (LAYER @ plr.identity(A)) >> add(A)] * n),
    "each in a group": lambda n: chain([LAYER.named("block")] * n),
}

if __name__ == "__main__":
    plr.draw(LAYER)
    for name, build in SHAPES.items():
        for n in (1_000, 10_000):
            f = plr.Backprop()(build(n))
            start = time.perf_counter()
            plr.draw(f, requests=True)
            print(f"{name}, {n:,} layers: {time.perf_counter() - start:.2f} s")
