"""Wrote the files beside it, with version 0.1.0: adapters and black boxes, trained a little."""

import pickle
from pathlib import Path

import numpy as np

import paralearn as plr
from paralearn.learners import black_box, from_flax, from_sklearn, from_torch

HERE, R = Path(__file__).parent, plr.R
X, Y = np.random.default_rng(0).standard_normal((2, 20, 2)).astype(np.float32)


def with_torch():
    import torch

    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
    return from_torch(module, R(2), R(2))


def with_nnx():
    from flax import nnx

    norm = nnx.BatchNorm(2, rngs=nnx.Rngs(0))
    return plr.Backprop(0.1, optimizer="adam")(from_flax(norm, R(2), R(2)))


def refitted():
    from sklearn.linear_model import Ridge

    return from_sklearn(Ridge(), 2, 2)


def evolving():
    return black_box(np.multiply, R(2), R(2), params=[1.0, 2.0])


LEARNERS = {f.__name__: f for f in (with_torch, with_nnx, refitted, evolving)}

if __name__ == "__main__":
    outputs = {}
    for name, build in LEARNERS.items():
        model = plr.Model(build()).fit(X, Y, batch_size=8)
        outputs[name] = model.predict(X)
        model.save(HERE / f"{name}.safetensors")
        if name != "with_nnx":  # It could not pickle that.
            (HERE / f"{name}.pickle").write_bytes(pickle.dumps(model))
    np.savez(HERE / "outputs.npz", **outputs)
