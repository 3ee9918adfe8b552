"""A PyTorch module as a learner, with its own optimiser and exact requests."""

import copy
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..protocol import (
    Array,
    Batch,
    Batches,
    Error,
    ErrorLike,
    Feedback,
    Learner,
    Message,
    R,
    Slope,
    Space,
    as_dtype,
    as_error,
    as_space,
    floats,
    join,
    join_flat,
    pack,
    read_rows,
    whole_number,
)
from ._support import Unchanging, read_fields, require, sealed

State = dict[str, Any]

# A part borrows its private module for each call, and PyTorch's random generator too.
_BORROWED = threading.RLock()


def _torch() -> Any:
    return require("torch", "from_torch", "'.[torch]'")


def _to_numpy(value: Any) -> Any:
    return sealed(value.detach().numpy()) if _torch().is_tensor(value) else value


def _to_torch(value: Any) -> Any:
    return _torch().from_numpy(value.copy()) if isinstance(value, np.ndarray) else value


def _each(convert: Any, items: Any) -> dict[str, Any]:
    return {name: convert(value) for name, value in dict(items).items()}


@dataclass(frozen=True, eq=False)
class Torch(Unchanging):
    """Its state holds `weights`, `buffers` and the `optimizer`'s state, as arrays by name.

    `module` and `optimizer` are private copies that supply the code and the first state.
    """

    module: Any
    optimizer: Any
    dom: Space
    cod: Space
    reads: Error
    name: str = "torch"
    _trained: dict[str, Any] = field(init=False, repr=False)
    _first: State = field(init=False, repr=False)

    def __post_init__(self) -> None:
        wires = *as_space(self.dom, "dom"), *as_space(self.cod, "cod")
        if not all(isinstance(wire, R) for wire in wires):
            raise TypeError(f"a PyTorch module needs real wires; got {self.dom} -> {self.cod}")
        named = dict(self.module.named_parameters())
        groups = self.optimizer.param_groups if self.optimizer else ()
        held = {id(weight) for group in groups for weight in group["params"]}
        if not held <= set(map(id, named.values())):
            raise ValueError("the optimiser holds parameters that are not this module's")
        if any(group.get("fused") for group in groups):
            # Its kernels do not check the sizes of a state, which may come from a file.
            raise ValueError("a fused optimiser is not supported; leave `fused` out")
        trained = {k: w for k, w in named.items() if id(w) in held and w.requires_grad}
        object.__setattr__(self, "error", self.reads)
        object.__setattr__(self, "_trained", trained)
        first = {
            "weights": _each(_to_numpy, named),
            "buffers": _each(_to_numpy, self.module.named_buffers()),
            "optimizer": self._optimizer_state(),
        }
        object.__setattr__(self, "_first", first)

    def _optimizer_state(self) -> State:
        return {k: _each(_to_numpy, self.optimizer.state[w]) for k, w in self._trained.items()}

    def init(self, seed: int) -> State:
        return {**self.snapshot(self._first), "seed": seed, "steps": 0}

    def to_vector(self, state: State) -> Array:
        return join_flat([state["weights"][name] for name in self._trained])

    def from_vector(self, state: State, vector: Array) -> State:
        weights, buffers = as_dtype((state["weights"], state["buffers"]), vector.dtype)
        start = 0
        for name in self._trained:
            old = weights[name]
            weights[name] = sealed(vector[start : start + old.size].reshape(old.shape))
            start += old.size
        return {**state, "weights": weights, "buffers": buffers}

    def _run(self, state: State, inputs: Batches, batch: Batch, keep: bool) -> tuple[Batches, Any]:
        torch = _torch()
        tensors = _each(_to_torch, {**state["weights"], **state["buffers"]})
        dtype = next((w.dtype for w in floats(state["weights"])), batch.dtype)
        xs = [_to_torch(np.asarray(x, dtype)).requires_grad_(keep) for x in inputs]
        weights = [tensors[name].requires_grad_(keep) for name in self._trained]
        seed = np.random.default_rng([state["seed"], state["steps"]]).integers(2**63)
        with _BORROWED, torch.random.fork_rng(devices=[]), torch.set_grad_enabled(keep):
            torch.default_generator.manual_seed(int(seed))
            self.module.train(batch.training)
            # Clones, because a layer may work in place.
            found = torch.func.functional_call(self.module, tensors, tuple(x.clone() for x in xs))
        ys = tuple(found) if isinstance(found, tuple | list) else (found,)
        if not all(map(torch.is_tensor, ys)):
            raise ValueError(f"its module must return tensors; got a {type(found).__name__}")
        rows = pack([_to_numpy(y) for y in ys])
        outputs = read_rows(self.cod, rows, batch.dtype, "its output")
        return outputs, (xs, weights, ys, {name: tensors[name] for name in state["buffers"]})

    def implement(self, state: State, inputs: Batches, batch: Batch) -> Batches:
        return self._run(state, inputs, batch, keep=False)[0]

    def forward(self, state: State, inputs: Batches, batch: Batch) -> tuple[Batches, Any]:
        return self._run(state, inputs, batch, keep=True)

    def backward(
        self, state: State, residual: Any, feedback: Feedback
    ) -> tuple[State, Sequence[Message] | None]:
        torch, (xs, weights, ys, buffers) = _torch(), residual
        slopes = [np.asarray(slope) for slope in feedback.slopes]
        if len(ys) != len(slopes):  # One flat tensor stood for several vector wires.
            slopes = [join(slopes)]
        xs, weights = (
            xs if feedback.wants_request else [],
            weights if feedback.wants_update else [],
        )
        live = [(y, d) for y, d in zip(ys, slopes, strict=True) if y.requires_grad]
        gradients = [None] * (len(xs) + len(weights))
        if live and gradients:
            seeds = [_to_torch(d).to(y.dtype).reshape(y.shape) for y, d in live]
            gradients = torch.autograd.grad(
                [y for y, _ in live], [*xs, *weights], seeds, allow_unused=True, retain_graph=True
            )
        messages = [
            Slope(np.zeros(x.shape) if g is None else _to_numpy(g), self.reads.on_input())
            for x, g in zip(xs, gradients, strict=False)
        ]
        if feedback.wants_update:
            means = [None if g is None else g / feedback.rows for g in gradients[len(xs) :]]
            state = {**state, "buffers": _each(_to_numpy, buffers), "steps": state["steps"] + 1}
            state.update(self._descend(state, means) if weights else {})
        return state, messages

    def _descend(self, state: State, gradients: Sequence[Any]) -> State:
        with _BORROWED:
            for (name, weight), gradient in zip(self._trained.items(), gradients, strict=True):
                weight.data = _to_torch(state["weights"][name])
                weight.grad = gradient
                self.optimizer.state[weight] = _each(_to_torch, state["optimizer"][name])
            self.optimizer.step()
            weights = {**state["weights"], **_each(_to_numpy, self._trained)}
            return {"weights": weights, "optimizer": self._optimizer_state()}

    def restore(self, data: Any) -> State:
        names = "weights", "buffers", "optimizer", "seed", "steps"
        weights, buffers, optimizer, seed, steps = read_fields(data, *names)
        state: State = {"weights": {}, "buffers": {}}
        for kind, saved in (("weights", weights), ("buffers", buffers)):
            first = self._first[kind]
            for name, array in zip(first, read_fields(saved, *first), strict=True):
                like = first[name]
                same = isinstance(array, np.ndarray) and array.dtype.kind == like.dtype.kind
                if not same or array.shape != like.shape:
                    raise ValueError(f"{name} must be an array of {like.dtype}, {like.shape}")
                state[kind][name] = sealed(array)
        for name, own in zip(self._trained, read_fields(optimizer, *self._trained), strict=True):
            if not isinstance(own, dict):
                raise ValueError(f"the optimiser's state for {name} must be a mapping")
        counts = {"seed": whole_number(seed, "the seed"), "steps": whole_number(steps, "the steps")}
        return {**state, "optimizer": optimizer, **counts}


def from_torch(
    module: Any,
    dom: Space,
    cod: Space,
    *,
    optimizer: Any = None,
    error: ErrorLike = "quadratic",
    name: str = "torch",
) -> Learner:
    """A PyTorch module, on the CPU, which takes rows with an argument for each wire.

    It starts from the module's weights, and trains a copy: the module itself never changes.

    Args:
        optimizer: A `torch.optim` optimiser of this module, or a function that makes one from
            its parameters. The default is Adam.
        error: The error that reads requests, as for `Backprop`.
    """
    torch = _torch()
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"from_torch takes an instance of torch.nn.Module; got {module!r}")
    for label, tensor in (*module.named_parameters(), *module.named_buffers()):
        if torch.nn.parameter.is_lazy(tensor):
            raise ValueError(f"{label} has no shape yet; call the module once first")
        if tensor.device.type != "cpu" or tensor.dtype == torch.bfloat16:
            raise ValueError(
                f"{label} is {tensor.dtype} on {tensor.device}; pass module.cpu().float()"
            )
    if isinstance(optimizer, torch.optim.Optimizer):
        module, optimizer = copy.deepcopy((module, optimizer))
    elif optimizer is None or callable(optimizer):
        module = copy.deepcopy(module)
        weights = list(module.parameters())
        optimizer = (optimizer or torch.optim.Adam)(weights) if weights else None
    if not isinstance(optimizer, torch.optim.Optimizer | None):
        raise TypeError(f"optimizer must be from torch.optim, or make one; got {optimizer!r}")
    module.zero_grad()
    return Learner.of(Torch(module, optimizer, dom, cod, as_error(error), name))
