"""A PyTorch module as a learner, with its own optimiser and exact requests."""

import copy
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..errors import ErrorLike, as_error
from ..protocol import (
    Array,
    Batch,
    Batches,
    Error,
    Feedback,
    Index,
    Learner,
    Message,
    R,
    Request,
    Slope,
    Space,
    as_dtype,
    as_space,
    floats,
    is_float,
    join,
    join_flat,
    pack,
    read_rows,
    saveable,
    weighted,
    whole_number,
)
from ._support import Unchanging, read_fields, require, sealed

State = dict[str, Any]

# A part borrows its private module for each call, and PyTorch's random generator too.
_BORROWED = threading.RLock()


def _torch() -> Any:
    return require("torch", "from_torch", "'.[torch]'")


def _to_numpy(value: Any) -> Any:
    return sealed(value.detach().to_dense().numpy()) if _torch().is_tensor(value) else value


def _to_torch(value: Any) -> Any:
    return _torch().from_numpy(value.copy()) if isinstance(value, np.ndarray) else value


def _each(convert: Any, items: Any) -> dict[str, Any]:
    return {name: convert(value) for name, value in dict(items).items()}


def _mixes_rows(layer: Any, training: bool) -> bool:
    """Whether it is a normalisation that takes statistics across rows, or keeps running ones."""
    if isinstance(layer, _torch().nn.modules.batchnorm._BatchNorm):
        return training or not layer.track_running_stats
    return training and getattr(layer, "track_running_stats", False)


@saveable("learners.torch")
@dataclass(frozen=True, eq=False)
class Torch(Unchanging):
    """Its state holds `weights`, `buffers` and the `optimizer`'s state, as arrays by name.

    `module` and `optimizer` are private copies that supply the code. Steps write to them, so the
    first state is kept apart.
    """

    module: Any
    optimizer: Any
    dom: Space
    cod: Space
    reads: Error
    name: str = "torch"
    #: The submodules that stay in evaluation mode while it learns.
    resting: tuple[str, ...] = ()
    _first: State = field(default_factory=dict, repr=False)
    learns_by = "PyTorch"
    _trained: dict[str, Any] = field(init=False, repr=False)

    def derive(self) -> dict[str, Any]:
        takes = all(isinstance(wire, R | Index) for wire in as_space(self.dom, "dom"))
        if not takes or not all(isinstance(wire, R) for wire in as_space(self.cod, "cod")):
            raise TypeError(
                f"a PyTorch module needs real wires, or Index wires as inputs; "
                f"got {self.dom} -> {self.cod}"
            )
        named = dict(self.module.named_parameters())
        groups = self.optimizer.param_groups if self.optimizer else ()
        held = {id(weight) for group in groups for weight in group["params"]}
        if not held <= set(map(id, named.values())):
            raise ValueError("the optimiser holds parameters that are not this module's")
        if any(group.get("fused") for group in groups):
            # Its kernels do not check the sizes of a state, which may come from a file.
            raise ValueError("a fused optimiser is not supported; leave `fused` out")
        trained = {k: w for k, w in named.items() if id(w) in held and w.requires_grad}
        first = self._first or {
            "weights": _each(_to_numpy, named),
            "buffers": _each(_to_numpy, self.module.named_buffers()),
            "optimizer": self._optimizer_state(trained),
        }
        layers = self.module.named_modules()
        mixes = any(_mixes_rows(layer, name not in self.resting) for name, layer in layers)
        return {
            "error": self.reads,
            "uses_weights": not mixes,
            "_trained": trained,
            "_first": first,
        }

    def _optimizer_state(self, trained: dict[str, Any]) -> State:
        return {name: _each(_to_numpy, self.optimizer.state[w]) for name, w in trained.items()}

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

    def _set_mode(self, module: Any, training: bool) -> None:
        module.train(training)
        for name in self.resting:
            module.get_submodule(name).training = False

    def _borrowing(
        self, state: State, tensors: dict[str, Any], training: bool, job: Callable[[], Any]
    ) -> Any:
        """Do a job while the module holds `tensors`, which take up any that it replaces.

        The backward pass needs this too, because checkpointing runs the module again there.
        """
        torch = _torch()
        holder = torch.nn.ModuleDict({"own": self.module})
        holder.forward = job
        lent = {f"own.{name}": tensor for name, tensor in tensors.items()}
        seed = np.random.default_rng([state["seed"], state["steps"]]).integers(2**63)
        with _BORROWED, torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(seed))
            self._set_mode(self.module, training)
            result = torch.func.functional_call(holder, lent)
        tensors.update({name: lent[f"own.{name}"] for name in state["buffers"]})
        return result

    def _run(self, state: State, inputs: Batches, batch: Batch, keep: bool) -> tuple[Batches, Any]:
        torch = _torch()
        tensors = _each(_to_torch, {**state["weights"], **state["buffers"]})
        dtype = next((w.dtype for w in floats(state["weights"])), batch.dtype)
        xs = [_to_torch(np.asarray(x, dtype if is_float(x) else np.int64)) for x in inputs]
        for leaf in (
            *(x for x in xs if x.is_floating_point()),
            *(tensors[k] for k in self._trained),
        ):
            leaf.requires_grad_(keep)
        with torch.set_grad_enabled(keep):
            # Clones, because a layer may work in place.
            found = self._borrowing(
                state, tensors, batch.training, lambda: self.module(*(x.clone() for x in xs))
            )
        ys = tuple(found) if isinstance(found, tuple | list) else (found,)
        if not all(map(torch.is_tensor, ys)):
            raise ValueError(f"its module must return tensors; got a {type(found).__name__}")
        rows = pack([_to_numpy(y) for y in ys])
        outputs = read_rows(self.cod, rows, batch.dtype, "its output")
        return outputs, (xs, tensors, ys, batch.training)

    def implement(self, state: State, inputs: Batches, batch: Batch) -> Batches:
        return self._run(state, inputs, batch, keep=False)[0]

    def forward(self, state: State, inputs: Batches, batch: Batch) -> tuple[Batches, Any]:
        return self._run(state, inputs, batch, keep=True)

    def _gradients(self, state: State, residual: Any, slopes: Batches) -> tuple[Batches, Batches]:
        """The slopes on the inputs and on the trained weights, with None for one that is unused."""
        xs, tensors, ys, training = residual
        if len(ys) != len(slopes):  # One flat tensor stood for several vector wires.
            slopes = (join(slopes),)
        live = [(y, d) for y, d in zip(ys, slopes, strict=True) if y.requires_grad]
        seeds = [_to_torch(np.asarray(d)).to(y.dtype).reshape(y.shape) for y, d in live]
        weights = [tensors[name] for name in self._trained]
        for leaf in (*xs, *weights):
            leaf.grad = None

        def go_back() -> None:  # Re-entrant checkpoints do not allow `autograd.grad`.
            _torch().autograd.backward([y for y, _ in live], seeds, retain_graph=True)

        if live:
            self._borrowing(state, tensors, training, go_back)
        return tuple(x.grad for x in xs), tuple(weight.grad for weight in weights)

    def backward(
        self, state: State, residual: Any, feedback: Feedback
    ) -> tuple[State, Sequence[Message] | None]:
        xs, tensors, *_ = residual
        new, back, messages = state, None, None
        if feedback.wants_update:
            slopes = weighted(feedback.slopes, feedback.weights)
            back, total = self._gradients(state, residual, slopes)
            buffers = {name: _to_numpy(tensors[name]) for name in state["buffers"]}
            new = {**state, "buffers": buffers, "steps": state["steps"] + 1}
            means = [None if g is None else g / feedback.rows for g in total]
            new.update(self._descend(state, means) if means else {})
        if feedback.wants_request:
            if back is None or feedback.weights is not None:  # Weights never scale a request.
                back, _ = self._gradients(state, residual, feedback.slopes)
            messages = [
                Slope(np.zeros(x.shape) if g is None else _to_numpy(g), self.reads.on_input())
                if x.is_floating_point()
                else Request(_to_numpy(x))
                for x, g in zip(xs, back, strict=True)
            ]
        return new, messages

    def _descend(self, state: State, gradients: Sequence[Any]) -> State:
        with _BORROWED:
            for (name, weight), gradient in zip(self._trained.items(), gradients, strict=True):
                weight.data = _to_torch(state["weights"][name])
                weight.grad = gradient
                self.optimizer.state[weight] = _each(_to_torch, state["optimizer"][name])
            self.optimizer.step()
            weights = {**state["weights"], **_each(_to_numpy, self._trained)}
            return {"weights": weights, "optimizer": self._optimizer_state(self._trained)}

    def trained(self, state: State) -> Any:
        """A copy of the module with this state."""
        with _BORROWED:
            module = copy.deepcopy(self.module)
        arrays = {**state["weights"], **state["buffers"]}
        for name, tensor in (*module.named_parameters(), *module.named_buffers()):
            tensor.data = _to_torch(np.asarray(arrays[name]))
        module.zero_grad()
        self._set_mode(module, True)
        return module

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
    """A PyTorch module, on the CPU, as a learner with its own optimiser and exact requests.

    It starts from the module's weights, and trains a copy: the module itself never changes. It
    learns in the mode that each submodule is in now, and predicts in evaluation mode.

    Args:
        module: Takes rows, with an argument for each wire of `dom`, and returns a tensor or a
            tuple of them. An `Index` wire arrives as `torch.int64`, as embeddings need.
        dom, cod: The spaces of one example and of one result.
        optimizer: A `torch.optim` optimiser of this module, or a function that makes one from
            its parameters. The default is Adam.
        error: The error that reads requests, as for `Backprop`.
        name: The part's name.

    Returns:
        A learner from `dom` to `cod`. `to_module` gives the trained module back.

    Raises:
        TypeError: `module`, `optimizer` or a wire is of the wrong kind.
        ValueError: The module is lazy or not on the CPU, or the optimiser is another module's.

    Examples:
        >>> import torch, paralearn as plr
        >>> f = plr.learners.from_torch(torch.nn.Embedding(10, 2), plr.Index(10), plr.R(2))
        >>> plr.Model(f).fit([3, 7], [[0, 1], [1, 0]]).predict([3]).shape
        (1, 2)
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
    resting = tuple(label for label, layer in module.named_modules() if not layer.training)
    return Learner.of(Torch(module, optimizer, dom, cod, as_error(error), name, resting))
