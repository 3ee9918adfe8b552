"""How soon work is done in a new process, and how the first step grows with the diagram.

    python benchmarks/starts.py [NAME ...]

Fashion-MNIST needs the data that `examples/fashion_mnist.py` needs.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
from harness import clock, duration, race

import paralearn as plr
from paralearn import R, para

EXAMPLES = Path(__file__).parents[1] / "examples"

FASHION = """
import sys, time, jax, numpy as np, optax, paralearn as plr
import fashion_mnist as example

def under_optax(x, y, x_test, epochs):
    steps = epochs * -(-len(x) // example.BATCH)
    adam = optax.adam(optax.cosine_decay_schedule(example.PEAK_STEP, steps))
    f = plr.Implementation("relu")(plr.NNet.full(784, 256, 128)) >> plr.para.dense(128, 10)
    model = plr.Model(plr.Backprop(error="softmax", optimizer=adam)(f))
    return model.fit(x, y, epochs=epochs, batch_size=example.BATCH).predict(x_test)

train = {"named": example.composite, "optax": under_optax, "hand": example.by_hand}[sys.argv[1]]
images, labels, tests, answers = plr.datasets.fashion_mnist()
x, x_test = (a.reshape(len(a), -1) / np.float32(255) for a in (images, tests))
start = time.perf_counter()
right = np.mean(train(x, labels, x_test, 10).argmax(axis=1) == answers)
print(time.perf_counter() - start)
assert right > 0.88, right
"""


def python(*arguments, **environment):
    """Run a new process, with no cache of JAX's own."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith("JAX_")}
    options = {"cwd": EXAMPLES, "env": kept | environment, "check": True, "capture_output": True}
    return subprocess.run([sys.executable, *map(str, arguments)], **options).stdout


def fashion():
    """Ten epochs, with compiling and predicting, and with an empty cache of kernels."""
    times = {}
    for side in ("hand", "named", "optax") * 2:
        with tempfile.TemporaryDirectory() as cache:
            seconds = float(python("-c", FASHION, side, NUMBA_CACHE_DIR=cache))
        times[side] = min(seconds, times.get(side, seconds))
    for side, name in ("named", '`"adam"`'), ("optax", "Optax"):
        yield f"Fashion-MNIST under {name}", times[side], times["hand"], "hand-written JAX"


def predict():
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        table, model, out = (Path(folder, name) for name in ("rows.csv", "rows.plr", "out.csv"))
        rows = [
            f"{a:.3f},{b:.3f},{'uvw'[int(b) % 3]},{a > b}" for a, b in rng.normal(size=(300, 2))
        ]
        table.write_text("\n".join(["a,b,c,label", *rows]))
        python("-m", "paralearn", "train", table, "--target", "label", "--out", model)
        runs = {
            "ours": lambda: python("-m", "paralearn", "predict", model, table, "--out", out),
            "JAX": lambda: python("-c", "import jax"),
        }
        yield "`paralearn predict` on 300 rows", *race(runs, 3).values(), "importing JAX"


def boxes():
    class Own(plr.rules.FeedbackAlignment):
        """A rule that has no kernels."""

    def first_step(rule, count):
        jax.clear_caches()
        widths = np.random.default_rng(count).integers(4, 7, count // 2 + 1).tolist()
        f = plr.identity(R(widths[0]))
        for m in widths[1:]:
            f >>= para.dense(f.cod.size, m) >> para.activation("tanh", R(m))
        rows = [np.ones((32, n), np.float32) for n in (widths[0], widths[-1])]
        return clock(lambda: plr.Model(rule(1e-3)(f)).fit(*rows, progress=False))

    for rule, name in (plr.Backprop, "`Backprop`"), (Own, "a rule of one's own"):
        first_step(rule, 30)
        times = {count: first_step(rule, count) for count in (30, 300, 3000)}
        for count in (300, 3000):
            work = f"The first step of {count:,} unlike boxes, under {name}"
            yield work, times[count], times[count // 10], f"{count // 10} boxes"


BENCHMARKS = {"fashion": fashion, "predict": predict, "boxes": boxes}

if __name__ == "__main__":
    print("| Work | Time | Against | Our time over that |\n| --- | ---: | --- | ---: |")
    for chosen in sys.argv[1:] or BENCHMARKS:
        for work, ours, theirs, what in BENCHMARKS[chosen]():
            against = f"{duration(theirs)} ({what})"
            print(f"| {work} | {duration(ours)} | {against} | {ours / theirs:.2f} |", flush=True)
