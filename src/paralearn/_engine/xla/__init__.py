"""The back end for any diagram: XLA compiles the traceable parts, and the host calls the rest.

`runner` chooses between one `loop` over all the batches and a step in `segments`. Either runs on
the `devices` that it is given.
"""

from .devices import default_platform
from .runner import Segmented

__all__ = ["Segmented", "default_platform"]
