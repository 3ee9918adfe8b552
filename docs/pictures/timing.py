"""Times `plr.draw` on diagrams of several shapes: `python docs/pictures/timing.py`."""

import functools
import operator
import time

import paralearn as plr
from paralearn.para import dense, residual

LAYER = dense(8, 8)


def chain(parts):
    return functools.reduce(operator.rshift, parts)


SHAPES = {
    "a chain": lambda n: chain([LAYER] * n),
    "side by side": lambda n: functools.reduce(operator.matmul, [LAYER] * n),
    "residual blocks": lambda n: chain([residual(LAYER)] * (n // 3)),
    "each in a group": lambda n: chain([LAYER.named("block")] * n),
}

if __name__ == "__main__":
    plr.draw(LAYER)
    for name, build in SHAPES.items():
        for n in (1_000, 4_000):
            f = plr.Backprop()(build(n))
            start = time.process_time()
            plr.draw(f, requests=True)
            print(f"{name}, {n:,} boxes: {time.process_time() - start:.2f} s of CPU")
