"""All that it takes to write a part, a function, a wire, an error or a rule.

The stock of parts is written on these names alone.
"""

from .._base.arrays import (
    Array,
    Tree,
    all_finite,
    as_dtype,
    floats,
    is_float,
    is_traced,
    join_flat,
    namespace,
    row_mean,
    take,
    to_host,
    weighted,
)
from .._base.caches import compiled
from .._base.exceptions import CompositionError
from .._base.initial import check_scheme, draw_weights, shapes
from .._base.reading import fixed_array, place, real_array
from .._base.registry import saveable
from .._base.settings import (
    Check,
    Instance,
    OneOf,
    Positive,
    Real,
    Settings,
    Whole,
    real_number,
    whole_number,
)
from .._base.states import conform_state, consensus, filled, mismatch, shapes_of
from .._category.backprop import Backprop
from .._category.bimonoid import add, bias, copy, discard, scale, zero
from .._category.gradient import Gradient, pull_back
from .._category.layers import Activation, Dense
from .._category.learn import Learner
from .._category.para import Para, tie
from .._category.wiring import Wiring, identity
from .._diagram.boxes import Batch, Box, Function, Inside, Part, Regroup
from .._diagram.diagram import placing
from .._diagram.editor import Editor
from .._diagram.error import Error, class_probabilities, expected, row_sums, shifts_freely
from .._diagram.graph import Graph, Group, Node
from .._diagram.indices import Index
from .._diagram.messages import Feedback, Message, Request, Slope, as_request, as_slope, no_change
from .._diagram.parameters import Params, precision, templates
from .._diagram.sequences import Padded, Seq, masked
from .._diagram.spaces import R, Set, Space, Wire, as_space
from .._diagram.sparse import Sparse, SparseRows
from .._diagram.sweep import Sweep
from .._diagram.values import Batches, join, pack, read_rows, refuse_flaws, row_count
from ..errors import Alpha, ErrorLike, as_error
from ._flank import Flank
from ._nested import Nested

__all__ = [
    "Activation",
    "Alpha",
    "Array",
    "Backprop",
    "Batch",
    "Batches",
    "Box",
    "Check",
    "CompositionError",
    "Dense",
    "Editor",
    "Error",
    "ErrorLike",
    "Feedback",
    "Flank",
    "Function",
    "Gradient",
    "Graph",
    "Group",
    "Index",
    "Inside",
    "Instance",
    "Learner",
    "Message",
    "Nested",
    "Node",
    "OneOf",
    "Padded",
    "Para",
    "Params",
    "Part",
    "Positive",
    "R",
    "Real",
    "Regroup",
    "Request",
    "Seq",
    "Set",
    "Settings",
    "Slope",
    "Space",
    "Sparse",
    "SparseRows",
    "Sweep",
    "Tree",
    "Whole",
    "Wire",
    "Wiring",
    "add",
    "all_finite",
    "as_dtype",
    "as_error",
    "as_request",
    "as_slope",
    "as_space",
    "bias",
    "check_scheme",
    "class_probabilities",
    "compiled",
    "conform_state",
    "consensus",
    "copy",
    "discard",
    "draw_weights",
    "expected",
    "filled",
    "fixed_array",
    "floats",
    "identity",
    "is_float",
    "is_traced",
    "join",
    "join_flat",
    "masked",
    "mismatch",
    "namespace",
    "no_change",
    "pack",
    "place",
    "placing",
    "precision",
    "pull_back",
    "read_rows",
    "real_array",
    "real_number",
    "refuse_flaws",
    "row_count",
    "row_mean",
    "row_sums",
    "saveable",
    "scale",
    "shapes",
    "shapes_of",
    "shifts_freely",
    "take",
    "templates",
    "tie",
    "to_host",
    "weighted",
    "whole_number",
    "zero",
]
