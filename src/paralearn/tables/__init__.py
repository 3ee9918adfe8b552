"""Parts for tables: encoders that find their columns by name, and decoders for the target.

An encoder is fitted when it is made, to the rows that it is given, and learns nothing after. A
`Model` runs the encoders at its front once for each row. For a stream, use `arriving`.

Examples:
    >>> import paralearn as plr
    >>> table = {"size": [1, 2, 8, 9], "home": ["house", "house", "farm", "farm"]}
    >>> y = ["cat", "cat", "cow", "cow"]
    >>> encoder = plr.tables.encode(table)
    >>> network = plr.Backprop(0.5, "softmax")(plr.para.dense(encoder.cod.size, 2))
    >>> model = plr.Model(encoder >> network >> plr.tables.labels(y)).fit(table, y, epochs=20)
    >>> model.predict_one({"home": "farm", "size": 7})
    'cow'
"""

from ._arriving import arriving, arriving_labels
from ._blend import blend
from ._categories import categories, means
from ._encode import encode, kinds_of
from ._features import Periodic, periodic, ramps
from ._numbers import dates, numbers, vectors
from ._targets import labels, quantity
from ._text import text
from ._wires import Columns, column

__all__ = [
    "Columns",
    "Periodic",
    "arriving",
    "arriving_labels",
    "blend",
    "categories",
    "column",
    "dates",
    "encode",
    "kinds_of",
    "labels",
    "means",
    "numbers",
    "periodic",
    "quantity",
    "ramps",
    "text",
    "vectors",
]
