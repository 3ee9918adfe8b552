"""All that it takes to write a part, a function, a wire, an error or a rule.

Start with `Part`, or `Function` for a differentiable box; `Box` has what the two share. Then come
the checks of settings, `Wire` and `Error`, graphs, and last the helpers for states and arrays.

The stock of parts is written on this module and on `errors`. For its sake, core names whose home
is `paralearn` or `paralearn.para`, such as `R`, `Learner` and `copy`, can be imported from here.
"""

from .._base.arrays import (
    Array,
    Tree,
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
from .._base.exceptions import CompositionError as CompositionError
from .._base.initial import check_scheme, draw_weights, shapes
from .._base.reading import fixed_array, group_numbers, place, real_array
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
from .._base.states import conform_state, consensus, mismatch
from .._category.backprop import Backprop as Backprop
from .._category.bimonoid import add as add
from .._category.bimonoid import bias as bias
from .._category.bimonoid import copy as copy
from .._category.bimonoid import discard as discard
from .._category.bimonoid import scale as scale
from .._category.bimonoid import zero as zero
from .._category.gradient import Gradient, pull_back
from .._category.layers import Activation, Dense
from .._category.learn import Learner as Learner
from .._category.para import Para as Para
from .._category.para import tie as tie
from .._category.wiring import Wiring as Wiring
from .._category.wiring import identity as identity
from .._diagram.boxes import Batch, Box, Function, Inside, Part, Regroup
from .._diagram.diagram import placing
from .._diagram.editor import Editor
from .._diagram.error import Error, row_sums
from .._diagram.graph import Graph, Node
from .._diagram.indices import Index as Index
from .._diagram.messages import Feedback, Message, Request, Slope, no_change
from .._diagram.parameters import precision
from .._diagram.sequences import Padded, masked
from .._diagram.sequences import Seq as Seq
from .._diagram.spaces import R as R
from .._diagram.spaces import Set as Set
from .._diagram.spaces import Space as Space
from .._diagram.spaces import Wire, as_space
from .._diagram.sparse import Sparse as Sparse
from .._diagram.sparse import SparseRows
from .._diagram.sweep import Sweep
from .._diagram.values import Batches, join, pack, read_rows, refuse_flaws, row_count
from ._flank import Flank
from ._nested import Nested

__all__ = [
    "Activation",
    "Array",
    "Batch",
    "Batches",
    "Box",
    "Check",
    "Dense",
    "Editor",
    "Error",
    "Feedback",
    "Flank",
    "Function",
    "Gradient",
    "Graph",
    "Inside",
    "Instance",
    "Message",
    "Nested",
    "Node",
    "OneOf",
    "Padded",
    "Part",
    "Positive",
    "Real",
    "Regroup",
    "Request",
    "Settings",
    "Slope",
    "SparseRows",
    "Sweep",
    "Tree",
    "Whole",
    "Wire",
    "as_dtype",
    "as_space",
    "check_scheme",
    "compiled",
    "conform_state",
    "consensus",
    "draw_weights",
    "fixed_array",
    "floats",
    "group_numbers",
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
    "shapes",
    "take",
    "to_host",
    "weighted",
    "whole_number",
]
