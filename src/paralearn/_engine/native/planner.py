"""Writes the sweep over a chain as kernel calls, for one batch size.

Every size and offset that a kernel sees is worked out here, from the diagram alone.
"""

from ..._category.layers import Activation
from . import rates
from .chain import Chain, Link
from .layers import DenseLayer, SparseLayer, Update
from .program import Arguments, Call, Ref
from .storage import Matrix, Storage
from .workspace import Buffer, Workspace

# Roughly what an activation, an error or an optimiser costs, in vector operations.
_FORMULA = 16


class Planner:
    def __init__(self, chain: Chain, storage: Storage, work: Workspace) -> None:
        self.chain, self.storage, self.work = chain, storage, work
        self._layers: dict[str, DenseLayer | SparseLayer] = {}
        for key, shelf in storage.shelves.items():
            form, weights = shelf.form, Ref("state", shelf.start)
            self._layers[key] = (
                DenseLayer(work, form, weights)
                if isinstance(form, Matrix)
                else SparseLayer(work, form, weights)
            )
        #: What each link keeps for the way back: a layer its input, an activation its derivative.
        self._residuals: list[Buffer] = []

    def forward(self, x: Buffer) -> Buffer:
        work, fresh = self.work, False
        for link in self.chain.links:
            function = link.part.function
            if isinstance(function, Activation):
                # Only a layer rewrites its output's padding at each step, so only that is reused.
                y = x if fresh else work.buffer(x.width, x.blocked)
                derivative = work.buffer(x.width, x.blocked)
                work.each("activate", str(function.function), _FORMULA, y, derivative, x)
                self._residuals.append(derivative)
            else:
                y = self._layers[str(link.key)].forward(x)
                self._residuals.append(x)
            x, fresh = y, link.key is not None
        return work.laid(x, False)

    def error(self, x: Buffer, y: Buffer, losses: Ref) -> Buffer:
        """Write each row's loss, and return the slope on the output."""
        work, name = self.work, self.chain.error
        slope, alpha = work.buffer(x.width), work.constant([self.chain.alpha] * x.width)
        kernel, variant = ("softmax", ()) if name == "softmax" else ("error", (name,))
        calls = []
        for first, count in work.shares(work.rows, _FORMULA * x.length / work.lanes):
            rows = (buffer.start.at(first * x.stride) for buffer in (slope, x, y))
            arguments: Arguments = (losses.at(first), *rows, alpha, count, x.length, x.stride)
            calls.append(Call(kernel, variant, arguments))
        work.stage(calls)
        return slope

    def backward(self, slope: Buffer) -> None:
        """Update each layer that learns. Nothing in front of the first one needs a request."""
        work, links = self.work, self.chain.links
        first = next((i for i, link in enumerate(links) if link.learns), len(links))
        for i in reversed(range(first, len(links))):
            link, kept = links[i], self._residuals[i]
            if link.key is None:
                slope = work.unshared(work.laid(slope, kept.blocked))
                work.each("combine", "multiply", 2, slope, kept)
                continue
            update = self._update(link) if link.learns else None
            back = self._layers[link.key].backward(kept, slope, i > first, update)
            if update and update.out.array != "state":
                self._optimize(link, update.out)
            slope = back or slope

    def _rates(self, link: Link) -> Ref:
        return Ref(f"rates {link.key}", 0, rates.width(link.part) * rates.varies(link.part))

    def _update(self, link: Link) -> Update:
        shelf, work = self.storage.shelves[str(link.key)], self.work
        if shelf.moments:
            return Update(work.constant([1 / work.rows]), work.reserve(shelf.form.size))
        return Update(self._rates(link), Ref("state", shelf.start))

    def _optimize(self, link: Link, gradient: Ref) -> None:
        shelf, work = self.storage.shelves[str(link.key)], self.work
        kernel, size = "momentum" if len(shelf.moments) == 1 else "adam", shelf.form.size
        numbers = self._rates(link), work.constant(rates.fixed(link.part.optimizer))
        work.stage(
            Call(kernel, (), (*numbers, Ref("state", shelf.start + i), gradient.at(i), count, size))
            for i, count in work.shares(size, _FORMULA / 2 / work.lanes, work.lanes)
        )
