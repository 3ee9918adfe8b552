"""What the examples that are compared with PyTorch share."""

import tempfile
from pathlib import Path

import torch

import paralearn as plr


def start_from(network, seed, modules):
    """Give PyTorch's modules and parameters, in the order of a Para's parts, its first weights."""
    numbers = torch.tensor(network.to_vector(network.init(seed)))
    arrays = [p for m in modules for p in ([m] if torch.is_tensor(m) else m.parameters())]
    for array, own in zip(arrays, numbers.split([a.numel() for a in arrays]), strict=True):
        # A kernel's numbers are listed with the channels last.
        place = array.detach().movedim(1, -1) if array.ndim > 2 else array.detach()
        place.copy_(own.reshape(place.shape))


def reloaded(model):
    """The model as it comes back from its file, with no code to help."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder) / "model.safetensors")
        return plr.load(Path(folder) / "model.safetensors")
