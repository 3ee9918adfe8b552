"""Networks that are not plain chains, and convolutions, on shapes drawn at random.

python benchmarks/graphs.py [--seed 0] [--shapes 5] [--rows 1 32 256] [NAME ...]
"""

import argparse
import statistics

import numpy as np
from harness import duration, race
from twins import Job, compare, in_jax, in_torch

import paralearn as plr
from paralearn import Index, R, para


def relu_layer(n, m):
    return para.dense(n, m) >> para.activation("relu", R(m))


# Each gives a network from R(n) to R(m), with hidden widths a and b, and the same by hand.


def dropout(n, a, b, m):
    f = relu_layer(n, a) >> para.dropout(R(a), 0.2) >> relu_layer(a, b) >> para.dropout(R(b), 0.2)

    def by_hand(L, p, x):
        x = L.drop("dropout", L.relu(L.dense(p["dense"], x)), 0.2)
        return L.dense(p["dense_3"], L.drop("dropout_2", L.relu(L.dense(p["dense_2"], x)), 0.2))

    return f >> para.dense(b, m), by_hand


def residual(n, a, b, m):
    def by_hand(L, p, x):
        x = L.dense(p["dense"], x)
        return L.dense(p["dense_4"], x + L.dense(p["dense_3"], L.relu(L.dense(p["dense_2"], x))))

    block = para.residual(relu_layer(a, b) >> para.dense(b, a))
    return para.dense(n, a) >> block >> para.dense(a, m), by_hand


def layer_norm(n, a, b, m):
    def by_hand(L, p, x):
        x = L.dense(p["dense"], x)
        x = x + L.relu(L.dense(p["dense_2"], L.norm(p["layer_norm"], x)))
        return L.dense(p["dense_3"], L.norm(p["layer_norm_2"], x))

    block = para.residual(para.layer_norm(R(a)) >> relu_layer(a, a))
    return para.dense(n, a) >> block >> para.layer_norm(R(a)) >> para.dense(a, m), by_hand


def branches(n, a, b, m):
    def by_hand(L, p, x):
        both = [L.relu(L.dense(p[name], x)) for name in ("dense", "dense_2")]
        return L.dense(p["dense_3"], L.join(both))

    return para.copy(R(n)) >> relu_layer(n, a) @ relu_layer(n, b) >> para.dense(a + b, m), by_hand


def ties(n, a, b, m):
    def by_hand(L, p, x):
        x = L.relu(L.dense(p["dense_2"], L.relu(L.dense(p["dense"], x))))
        return L.dense(p["dense_4"], L.relu(L.dense(p["dense_2"], x)))

    f = relu_layer(n, a) >> relu_layer(a, a) >> relu_layer(a, a) >> para.dense(a, m)
    return f.tie("dense_2", "dense_3"), by_hand


def embedding(n, a, b, m):
    def by_hand(L, p, x):
        return L.dense(p["dense_2"], L.relu(L.dense(p["dense"], L.embed(p["embedding"], x))))

    table = para.embedding(Index(8 * b, 2 + n % 7), 4 + n // 4)
    return table >> para.flatten(table.cod) >> relu_layer(table.cod.size, a) >> para.dense(
        a, m
    ), by_hand


def sizes(rng):
    return rng.integers([8, 24, 24, 2], [101, 201, 201, 11]).tolist()


def rows_for(rng, f, batch_size, steps):
    rows = batch_size * steps + int(rng.integers(batch_size > 1, max(1, batch_size)))
    return f.dom.sample(rng, rows, np.float32), rng.integers(f.cod.size, size=rows), batch_size


def network(make):
    def ratio(rng, batch_size):
        f, by_hand = make(*sizes(rng))
        job = Job(f, by_hand, *rows_for(rng, f, batch_size, {1: 1500, 32: 300}.get(batch_size, 60)))
        return compare(job, {"JAX scan": in_jax, "PyTorch": in_torch})

    return ratio


def convolution(rng, batch_size):
    side, colours = int(rng.integers(28, 101)), int(rng.choice([1, 3]))
    f = plr.identity(R(side, side, colours))
    for channels in rng.choice([8, 16, 24, 32]), rng.choice([16, 32, 48, 64]):
        f >>= para.conv(f.cod, int(channels), 3)
        f >>= para.activation("relu", f.cod) >> para.max_pool(f.cod, 2)
    f >>= para.flatten(f.cod) >> para.dense(f.cod.size, 10)

    def by_hand(L, p, x):
        x = L.block(p["conv_2"], L.block(p["conv"], x.permute(0, 3, 1, 2)))
        return L.dense(p["dense"], x.permute(0, 2, 3, 1).flatten(1))

    job = Job(f, by_hand, *rows_for(rng, f, batch_size, max(3, 12_000 // side**2)))
    return compare(job, {"PyTorch": in_torch}, 3)


def rule(kind):
    """Against the same network under `Backprop`, so here a ratio of 1 is level."""

    def ratio(rng, batch_size):
        n, a, b, m = sizes(rng)
        f = relu_layer(n, a) >> relu_layer(a, b) >> para.dense(b, m)
        X, Y, _ = rows_for(rng, f, batch_size, steps := {1: 1500, 32: 300}.get(batch_size, 60))
        models = [
            plr.Model(own(1e-4, "softmax", optimizer="adam")(f)) for own in (kind, plr.Backprop)
        ]
        runs = {
            i: lambda m=m: m.fit(X, Y, 1, batch_size, progress=False) for i, m in enumerate(models)
        }
        times = race(runs, 5)
        return times[0] / steps, "Backprop", times[1] / steps

    return ratio


NETWORKS = {
    make.__name__: make for make in (dropout, residual, layer_norm, branches, embedding, ties)
}
RULES = plr.rules.FeedbackAlignment, plr.rules.SignSymmetry, plr.rules.DirectFeedback
WORK = {name: network(make) for name, make in NETWORKS.items()} | {"convolution": convolution}
WORK |= {kind.__name__: rule(kind) for kind in RULES}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(WORK))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--shapes", type=int, default=5)
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 32, 256])
    options, everything = parser.parse_args(), []
    print("| Work | Rows | A step | Fastest peer | Peer's time over ours | Range |")
    print("| --- | ---: | ---: | --- | ---: | ---: |")
    for name in options.names or WORK:
        for rows in [32] if name == "convolution" else options.rows:
            rng = np.random.default_rng([options.seed, rows, *name.encode()])
            ours, peers, theirs = zip(
                *(WORK[name](rng, rows) for _ in range(options.shapes)), strict=True
            )
            ratios = np.divide(theirs, ours).tolist()
            everything += ratios * (name in NETWORKS)
            step, mean = duration(statistics.median(ours)), statistics.geometric_mean(ratios)
            spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
            who = ", ".join(sorted(set(peers)))
            print(f"| {name} | {rows} | {step} | {who} | {mean:.2f} | {spread} |", flush=True)
    if everything:
        mean, spread = statistics.geometric_mean(everything), (min(everything), max(everything))
        print(f"| All dense networks | | | | {mean:.2f} | {spread[0]:.2f} to {spread[1]:.2f} |")


if __name__ == "__main__":
    main()
