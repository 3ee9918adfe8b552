"""The public protocols for boxes: `Function` in Para, and `Part` in Learn.

Boxes are immutable and hold no state. Their methods work on batches, one per wire, and never
change their arguments. Equal boxes share compiled code, so frozen dataclasses suit them best.
"""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from .._base.arrays import Array, Tree, floats, is_float, join_flat, map_leaves
from .._base.registry import saveable
from .._base.settings import Settings
from .._base.states import conform_state, consensus, filled
from .error import Error
from .messages import Feedback, Message
from .spaces import Space
from .values import Batches, join, split

if TYPE_CHECKING:
    from .diagram import Diagram


class Batch(NamedTuple):
    """What a box is told about the batch it is given. It is a pytree, so a residual may hold it.

    Examples:
        >>> import numpy as np
        >>> from paralearn import para
        >>> from paralearn.protocol import Batch
        >>> box, x = para.dense(2, 3).parts["dense"], np.ones((5, 2), np.float32)
        >>> box.implement(box.init(0), (x,), Batch(5, np.float32))[0].shape
        (5, 3)
    """

    rows: int
    dtype: Any
    training: bool = False
    #: For a host part, how many requests it has made before from this same state, as in dreaming.
    repeat: int = 0
    #: For a box that `uses_weights`, each row's share of the update. None is 1 for every row.
    weights: Array | None = None
    #: For a box that `uses_numbers`, each row's number in the data of `fit`, or in the data that a
    #: loss is measured on. It is None in a stream, in `learn_one` and in `predict`.
    numbers: Array | None = None
    #: For a host part that `uses_numbers`, how many rows that data has, and a number that mostly
    #: differs between data sets. It comes from a sample, so check a row before reusing work on it.
    data_rows: int | None = None
    data_mark: int | None = None

    def told(self, box: "Box") -> "Batch":
        """Only what `box` asks for, so that it is compiled for nothing else."""
        numbered = box.uses_numbers and not box.traceable
        return Batch(
            self.rows,
            self.dtype,
            self.training,
            0 if box.traceable else self.repeat,
            self.weights if box.uses_weights else None,
            self.numbers if box.uses_numbers else None,
            self.data_rows if numbered else None,
            self.data_mark if numbered else None,
        )


jax.tree_util.register_pytree_node(
    Batch,
    lambda batch: ((batch.weights, batch.numbers), batch._replace(weights=None, numbers=None)[:]),
    lambda fixed, rows: Batch(*fixed)._replace(weights=rows[0], numbers=rows[1]),
)


class Inside(NamedTuple):
    """The diagram that a box holds.

    Examples:
        >>> from paralearn import R, para
        >>> trace = para.delayed_trace(para.elman(2, 3), R(3))
        >>> [box.diagram_inside().loops for box in trace.parts.values()]
        [1]
    """

    diagram: "Diagram"
    #: How many of its last outputs feed its last inputs.
    loops: int = 0
    #: A few words for a picture, such as when the loop is taken.
    words: str = ""


class Box(Settings):
    """What the boxes of Para and of Learn have in common.

    In their methods, `state` is the box's share of the parameter. `inputs` is a tuple with an array
    for each wire of `dom`, whose first axis is the rows, and outputs are the same for `cod`.
    `batch` is a `Batch`.

    Examples:
        >>> from paralearn import para
        >>> box = para.dense(2, 3).parts["dense"]
        >>> box.cod, box.traceable, len(box.to_vector(box.init(0)))
        (R(3), True, 9)
    """

    dom: Space
    cod: Space
    name: str
    #: Whether P is trivial. Such a box has no entry in the parameters, and its state is None.
    stateless: bool = False
    #: Whether JAX can trace every method that takes a batch. The state is then a pytree of arrays
    #: whose shapes never change.
    traceable: bool = False
    #: Whether NaN on its inputs means a missing value.
    accepts_missing: bool = False
    #: Whether, on the host, it takes float64 in a float32 model, where its input is that precise.
    accepts_float64: bool = True
    #: The error that it reads on its outputs; None is each wire's own, quadratic on R(n).
    error: Error | None = None
    #: Whether it is told the rows' weights. A part that learns must be, or weights are refused.
    #: A function needs them only if it mixes rows, or keeps statistics of them.
    uses_weights: bool = False
    #: Whether it is told the rows' numbers.
    uses_numbers: bool = False
    #: Whether, while it does not learn, its output depends on the row alone. In front of a model it
    #: then runs once for each row, and not once an epoch.
    encodes: bool = False
    #: Whether it is a stateless part on one wire, whose request depends only on the request that it
    #: gets. At the end of a model it then turns the targets once, and the loss is taken before it.
    decodes: bool = False
    #: The keys of its state, a dictionary, that hold buffers: numbers that the forward pass moves.
    buffer_keys: tuple[str, ...] = ()
    #: Whether it has no output, and its one input, an R(1), is added to each row's error.
    is_penalty: bool = False
    #: How it learns, in a few words for tables and pictures, such as "boosting".
    learns_by: str | None = None
    #: Its symbol in pictures: "copy" or "add" for a dot, "bar" for a join, or a character or two.
    drawn_as: str | None = None
    #: False if it has a state, yet learns nothing: the state only draws random numbers, say.
    improves: bool = True
    #: Whether it is a whole diagram in one box. Alone, it starts as that diagram does for a seed.
    is_whole: bool = False
    #: For a gradient learner, the function that it trains. Its parameter is `weights(state)`.
    trains: "Function | None" = None
    #: Whether it is plain backpropagation: its change is the error's own gradient.
    backpropagates: bool = False
    #: Whether it may send slopes that stand for requests in whatever error the part in front reads.
    infers_input_error: bool = True

    def init(self, seed: int) -> Any:
        """The first state."""
        if not self.stateless:
            raise NotImplementedError("a box with a state must define init")

    def implement(self, state: Any, inputs: Batches, batch: Batch) -> Batches:
        """The paper's I, on a batch."""
        raise NotImplementedError

    def error_on(self, index: int) -> Error:
        """The error that reads requests on one of its output wires."""
        return self.cod.wires[index].reads(self.error)

    def trainable(self, state: Any) -> Tree:
        """The state, with None for each leaf that is a buffer or is not a float."""
        if self.buffer_keys:
            buffers = {k: jax.tree.map(lambda _: None, state[k]) for k in self.buffer_keys}
            state = {**state, **buffers}
        return map_leaves(lambda leaf: leaf if is_float(leaf) else None, state)

    def with_trainable(self, state: Any, numbers: Tree) -> Any:
        """The inverse of `trainable`: `numbers`, with the leaves of `state` where it has None."""
        return filled(state, numbers)

    def next_buffers(self, state: Any, inputs: Batches, batch: Batch) -> Tree:
        """What one use of a box with `buffer_keys` proposes, to be given to `with_buffers`."""
        raise NotImplementedError

    def with_buffers(self, state: Any, proposals: Sequence[Tree]) -> Any:
        """The state with its buffers moved on, to the mean of what its tied uses propose."""

        def settle(own: Array, trained: Array | None, *proposed: Array) -> Array:
            return consensus(own, proposed) if trained is None else own

        return jax.tree.map(settle, state, self.trainable(state), *proposals)

    def diagram_inside(self) -> Inside | None:
        """The diagram that it holds, if it holds one."""
        return None

    def connections(self) -> Sequence[int]:
        """Checksums of any wiring inside it, which a learner passed to `load` must share."""
        return ()

    def row_cost(self) -> int:
        """How many numbers it holds for each row during a pass, besides those on its wires."""
        return 0

    def to_vector(self, state: Any) -> Array:
        """The trainable numbers, flat. By default these are the floats that are not buffers."""
        return join_flat(floats(self.trainable(state) if self.buffer_keys else state))

    def from_vector(self, state: Any, vector: Array) -> Any:
        """`state` with other trainable numbers, in the precision of `vector`."""
        start = 0

        def fill(leaf: Any) -> Any:
            nonlocal start
            if not is_float(leaf):
                return leaf
            start += np.size(leaf)
            return vector[start - np.size(leaf) : start].reshape(np.shape(leaf))[()]

        if not len(vector):
            return state
        if self.buffer_keys:
            return filled(state, map_leaves(fill, self.trainable(state)))
        return map_leaves(fill, state)

    def template(self) -> Tree:
        """A traceable box's state, of which only the shapes and dtypes matter.

        Override it, returning `jax.ShapeDtypeStruct`s, so that a model file's claims are checked
        before any memory is spent on them.
        """
        return self.init(0)

    def flaw(self, state: Any) -> str | None:
        """Why a state of the right shape is not in P, as a phrase to follow "has"."""
        return None

    def snapshot(self, state: Any) -> Any:
        """A copy of the state that later steps cannot reach. An immutable state is its own."""
        return copy.deepcopy(state)

    def export(self, state: Any) -> Any:
        """A host box's state as plain data: arrays, numbers, text, bytes and containers."""
        return state

    def restore(self, data: Any) -> Any:
        """The inverse of `export`. The data comes from a file, so check it."""
        return data

    def upgrade(self, state: Any) -> Any:
        """A state from a pickle of version 0.1.0, for a box whose states have changed form."""
        return state


class Function(Box):
    """A differentiable parametrised function I: P × A → B, in `jax.numpy` (Definition 3.1).

    Its state is its parameter: a pytree whose float leaves are trained. Define `implement`; or,
    if some of it is in buffers, `buffer_keys` and `forward`.

    Examples:
        >>> import paralearn as plr
        >>> class Square(plr.protocol.Function):
        ...     dom = cod = plr.R(1)
        ...     name, stateless = "square", True
        ...     def implement(self, state, inputs, batch):
        ...         return (inputs[0] ** 2,)
        >>> plr.Para.of(Square()).implement({}, [3])
        array([9.], dtype=float32)
    """

    traceable = True
    #: Whether it holds a network, in which slopes pass through some weights to reach others.
    deep: bool = False

    def forward(self, state: Tree, inputs: Batches, batch: Batch) -> tuple[Batches, Tree]:
        """The outputs, and the next value of each buffer by its key. Only training keeps those."""
        raise NotImplementedError("a function must define implement, or buffer_keys and forward")

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        return self.forward(state, inputs, batch)[0]

    def next_buffers(self, state: Tree, inputs: Batches, batch: Batch) -> Tree:
        buffers = self.forward(state, inputs, batch)[1]
        if not isinstance(buffers, Mapping) or buffers.keys() != set(self.buffer_keys):
            raise ValueError(f"it must return the next value of each buffer: {self.buffer_keys}")
        return conform_state(state, {**state, **buffers})

    def tangent(self, weights: Tree, gradient: Tree) -> Tree:
        """The gradient within P, where P is a manifold."""
        return gradient

    def move(self, weights: Tree, step: Tree) -> Tree:
        """The parameter one step on. `step` has None for each leaf that is not trained."""
        return jax.tree.map(lambda w, d: w if d is None else w + d, weights, step)


class Part(Box):
    """A learner (P, I, U, r) on batches (Definition 2.1), which runs forward once per step.

    Define `init`, `forward` and `backward`.

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> class Round(plr.protocol.Part):
        ...     dom = cod = plr.R(1)
        ...     name, stateless = "round", True
        ...     def forward(self, state, inputs, batch):
        ...         return (np.round(inputs[0]),), None
        ...     def backward(self, state, residual, feedback):
        ...         return None, [plr.protocol.Request(feedback.requests[0])]
        >>> plr.Learner.of(Round()).request({}, [0.8], [3])
        array([3.], dtype=float32)
    """

    #: Whether `stalled` is worth asking.
    can_stall: bool = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        own = vars(cls)
        # A new way to learn honours weights only if it says so itself.
        if "backward" in own and "uses_weights" not in own:
            cls.uses_weights = False
        for old, new in (("start_team", "start_coupled"), ("apply_team", "apply_coupled")):
            if old in own or new in own:  # The names of version 0.1.0 keep working.
                setattr(cls, new if old in own else old, own.get(old) or own[new])

    def forward(self, state: Any, inputs: Batches, batch: Batch) -> tuple[Batches, Any]:
        """The outputs, and a residual for `backward`: a pytree, if the part is traceable.

        Args:
            state: This part's state, which it must not change.
            inputs: An array for each input wire, with rows along the first axis.
            batch: The number of rows, their dtype and weights, and whether it is training.

        Returns:
            A tuple with an array for each output wire, and the residual.
        """
        raise NotImplementedError

    def backward(
        self, state: Any, residual: Any, feedback: Feedback
    ) -> tuple[Any, Sequence[Message] | None]:
        """The paper's (U, r): the new state, and a `Request` or `Slope` on each input wire.

        A part that defines `apply` returns, in place of its new state, a change for it to apply.

        Args:
            state: The state that `forward` had.
            residual: What `forward` returned beside its outputs.
            feedback: What was asked of the outputs.

        Returns:
            The new state, and a list of messages. Either may be None if `feedback` does not want
            it.
        """
        raise NotImplementedError

    def implement(self, state: Any, inputs: Batches, batch: Batch) -> Batches:
        return self.forward(state, inputs, batch)[0]

    def apply(self, state: Any, changes: Sequence[Any]) -> Any:
        """The new state, given the change from each tied use of this part."""
        (new,) = changes
        return new

    def loss(self, inputs: Batches, outputs: Batches, labels: Batches, batch: Batch) -> Array:
        """Each row's loss, for a host part whose error alone cannot say it, such as a regret.

        If defined, it is reported wherever all the part's outputs have labels.
        """
        raise NotImplementedError

    def end_epoch(self, state: Any) -> Any:
        """The state once an epoch's last batch is learned. It is called outside compiled code."""
        return state

    def finished(self, state: Any) -> bool:
        """Whether it has stopped early, after an `end_epoch`. `fit` ends when all parts have."""
        return False

    def stalled(self, state: Any) -> str | None:
        """Why it will learn nothing more from this state, as a phrase to follow its name."""
        return None

    def start_coupled(self, members: Sequence[tuple["Part", Any]]) -> Sequence[Any]:
        """The first states of the parts that one optimiser couples, when this part leads them."""
        raise NotImplementedError

    def apply_coupled(self, members: Sequence[tuple["Part", Any, Sequence[Any]]]) -> Sequence[Any]:
        """`apply` for all of those parts at once. A frozen one has no changes."""
        raise NotImplementedError


@saveable("box.regroup")
@dataclass(frozen=True)
class Regroup(Box):
    """Joins and splits vector wires. Para is strict: ℝ² ⊗ ℝ³ is ℝ⁵.

    Args:
        dom, cod: Vector wires with the same total size.

    Raises:
        ValueError: They are not.

    Examples:
        >>> import numpy as np
        >>> from paralearn import R
        >>> from paralearn.protocol import Batch, Regroup
        >>> x = np.array([[1, 2, 3]])
        >>> Regroup(R(3), R(1) @ R(2)).implement(None, (x,), Batch(1, np.float32))
        (array([[1]]), array([[2, 3]]))
    """

    dom: Space
    cod: Space
    name = "regroup"
    stateless = True
    traceable = True

    def __post_init__(self) -> None:
        if not (self.dom.is_vector and self.cod.is_vector and self.dom.size == self.cod.size):
            raise ValueError(f"{self.dom} cannot be regrouped as {self.cod}")

    def implement(self, state: None, inputs: Batches, batch: Batch) -> Batches:
        return split(join(inputs), self.cod.wires)


def check_name(name: Any) -> str:
    if not isinstance(name, str) or not name or "/" in name:
        raise ValueError(f"a name must be non-empty text without '/'; got {name!r}")
    return name


def box_key(box: Box) -> Any:
    """A dictionary key that equal boxes share, also for boxes that cannot be hashed."""
    try:
        hash(box)
    except TypeError:
        return id(box)
    return box
