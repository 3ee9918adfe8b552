"""Learning algorithms that compose, after Fong, Spivak and Tuyéras, *Backprop as Functor*.

The public names are listed in `__init__.pyi`, and each is imported on first use.
"""

import sys

import lazy_loader

from . import _migration
from ._base import registry as _registry

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

_blank = _registry.blank  # Pickles call it by this name.
sys.meta_path.insert(0, _migration.Finder())
