"""Processes that train together check that they are doing the same thing."""

import re
import zlib
from typing import Any

import jax
import numpy as np

from ..._base.arrays import Tree, leaves
from ..._diagram.graph import Graph
from ..._diagram.parameters import Params
from .devices import OneDevice


def checksum(tree: Tree) -> int:
    """Of the arrays of numbers in a pytree."""
    arrays = (x for x in leaves(tree) if isinstance(x, np.ndarray) and x.dtype != object)
    code = 0
    for array in arrays:
        code = zlib.crc32(array.tobytes(), code)
    return code


def settings_checksum(graph: Graph, params: Params) -> int:
    """Of the wiring and every box's settings, those that an optimiser's functions hide included."""
    described: list[Any] = list(graph.nodes)
    for key, node in graph.owners.items():
        if (function := node.box.trains) is not None:
            part: Any = node.box

            def step(state: Tree, part: Any = part, function: Any = function) -> Tree:
                weights = function.trainable(part.weights(state))
                first = part.optimizer.init(weights, part.step)
                return part.optimizer.update(weights, first, weights, part.step)

            described.append(jax.make_jaxpr(step)(params[key]))
    # Addresses differ from process to process, and so does the order of a set.
    return zlib.crc32(" ".join(sorted(re.findall(r"\b(?!0x)[\w.+-]+", str(described)))).encode())


def refuse_unlike(devices: OneDevice, checksums: dict[str, int]) -> None:
    (first, own), *others = devices.everyones(list(checksums.values())).items()
    for i, what in enumerate(checksums):
        for other, theirs in others:
            if theirs[i] != own[i]:
                raise ValueError(
                    f"processes {first} and {other} have different {what}; each must build the "
                    "same model with the same seed, and give fit the same settings and either all "
                    "the rows or own_share=True"
                )
