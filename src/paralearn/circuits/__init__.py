"""Boolean circuits that learn over ℤ₂, with no real numbers inside (Wilson and Zanasi, 2021).

This is backpropagation with XOR for addition and AND for multiplication. The slope on an output
is d = output ⊕ request. The slope on an input or parameter bit is the XOR, over outputs j, of
dⱼ ∧ (whether flipping that bit flips output j). Updates and requests XOR it in.
"""

from ._bits import Bits, copy
from ._gates import and_, join, not_, or_, split, xor
from ._tables import lookup, parameter

__all__ = ["Bits", "and_", "copy", "join", "lookup", "not_", "or_", "parameter", "split", "xor"]
