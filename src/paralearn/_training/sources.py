"""Where rows come from: memory, memory-mapped files, or a stream of batches."""

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._base.arrays import take
from .._diagram.graph import Graph
from .._diagram.values import Batches
from .._engine.runner import Examples
from . import data as reading

# How much of a memory-mapped array is converted at a time.
_WINDOW_NUMBERS = 2**22


class Window(NamedTuple):
    """A stretch of an epoch, in memory: from its row `start`, learn `data` in `order`."""

    start: int
    data: Examples
    order: np.ndarray
    batch_size: int
    #: The rows that the back end is chosen for.
    job_rows: int


class Source:
    """Paired rows. `rows` is None for a stream."""

    rows: int | None
    #: Whether its rows are known to have unequal weights.
    weighted = False

    def epoch(self, batch_size: int, seed: list[int] | None) -> tuple[int, Iterator[Window]]:
        """A mark that tells these rows from others, and their windows, shuffled by any `seed`."""
        raise NotImplementedError

    def read(self, rows: np.ndarray) -> Examples:
        """Some of the rows, by number. A stream has no numbers."""
        raise NotImplementedError


class InMemory(Source):
    def __init__(self, graph: Graph, data: Examples) -> None:
        self.rows, self.weighted = data.rows, data.weights is not None
        self._mark = reading.fingerprint(data)
        self.data = _numbered(graph, data, None, data.rows, self._mark)

    def epoch(self, batch_size: int, seed: list[int] | None) -> tuple[int, Iterator[Window]]:
        rows = self.data.rows
        order = np.arange(rows) if seed is None else np.random.default_rng(seed).permutation(rows)
        return self._mark, iter([Window(0, self.data, order, min(batch_size, rows), rows)])

    def read(self, rows: np.ndarray) -> Examples:
        return self.data.take(rows)


class Windowed(Source):
    """Rows that are read a window at a time. It trains as `InMemory` does."""

    rows: int

    def __init__(self, graph: Graph, rows: int) -> None:
        self._graph, self.rows = graph, rows
        self._mark = reading.fingerprint(self.read(reading.sampled_rows(rows)), rows)

    def epoch(self, batch_size: int, seed: list[int] | None) -> tuple[int, Iterator[Window]]:
        return self._mark, self._windows(min(batch_size, self.rows), seed)

    def _windows(self, batch_size: int, seed: list[int] | None) -> Iterator[Window]:
        order = None if seed is None else np.random.default_rng(seed).permutation(self.rows)
        span = max(1, _span(self._graph) // batch_size) * batch_size
        for start in range(0, self.rows, span):
            stop = min(start + span, self.rows)
            rows = np.arange(start, stop) if order is None else order[start:stop]
            data = _numbered(self._graph, self.read(rows), rows, self.rows, self._mark)
            yield Window(start, data, np.arange(data.rows), batch_size, self.rows)


class Mapped(Windowed):
    """Memory-mapped arrays, which are first checked in one pass."""

    def __init__(self, graph: Graph, x: Any, y: Any, weights: Any, dtype: Any, whose: str) -> None:
        self._graph, self._dtype, self._whose = graph, dtype, whose
        self._x, self._y = _as_arrays(x), _as_arrays(y)
        counts = _lengths(self._x), _lengths(self._y)
        if len({*counts[0], *counts[1]}) > 1:
            x_rows, y_rows = (" and ".join(map(str, count)) for count in counts)
            raise ValueError(f"{whose}X has {x_rows} rows, but {whose}Y has {y_rows}")
        rows, span = max([*counts[0], *counts[1]]), _span(graph)
        self._weights = _relative(weights, rows, dtype, whose)
        self.weighted = self._weights is not None
        for start in range(0, max(rows, 1), span):
            with _counting_from(start):
                self.read(slice(start, start + span))
        super().__init__(graph, rows)

    def read(self, rows: Any) -> Examples:
        x, y = _take(self._x, rows), _take(self._y, rows)
        data = reading.read_examples(self._graph, x, y, self._dtype, self._whose)
        return data._replace(weights=take(self._weights, rows))


class Stream(Source):
    """Each item is one batch, checked and learned before the next is asked for."""

    rows = None

    def __init__(self, graph: Graph, batches: Any, dtype: Any, whose: str) -> None:
        self._graph, self._batches, self._dtype, self._whose = graph, batches, dtype, whose
        self.once = isinstance(batches, Iterator)

    def epoch(self, batch_size: int, seed: list[int] | None) -> tuple[int, Iterator[Window]]:
        windows = self._windows()
        first = next(windows, None)
        if first is None:
            raise ValueError(f"the {self._whose}stream has no rows; was it used up already?")
        return reading.fingerprint(first.data), itertools.chain([first], windows)

    def _windows(self) -> Iterator[Window]:
        batches, start = self._batches, 0
        for i, item in enumerate(batches if isinstance(batches, Iterable) else batches()):
            place = f"batch {i} of the {self._whose}stream"
            try:
                if not isinstance(item, tuple | list) or len(item) not in (2, 3):
                    raise ValueError("it is not an (X, Y) pair, nor (X, Y, weights)")
                data = reading.read_examples(self._graph, item[0], item[1], self._dtype)
                if len(item) == 3 and item[2] is not None:
                    weights = reading.read_weights(item[2], data.rows)
                    data = data._replace(weights=reading.absolute(weights, self._dtype))
            except ValueError as error:
                hint = " (X is read as a stream of batches when Y is missing)" if not i else ""
                raise ValueError(f"{place}: {error}{hint}") from None
            yield Window(start, data, np.arange(data.rows), data.rows, data.rows)
            start += data.rows


def _relative(weights: Any, rows: int, dtype: Any, whose: str) -> np.ndarray | None:
    if weights is None:
        return None
    return reading.relative(reading.read_weights(weights, rows, whose), dtype)


def _numbered(graph: Graph, data: Examples, rows: Any, total: int, mark: int) -> Examples:
    """`data`, which is `rows` of `total` or all, with their numbers if any part asks for them."""
    if not graph.uses_numbers:
        return data
    numbers = np.arange(total) if rows is None else rows
    return data._replace(numbers=numbers.astype(np.int32), data_rows=total, data_mark=mark)


def is_stream(graph: Graph, x: Any, y: Any) -> bool:
    if y is not None or hasattr(x, "shape") or isinstance(x, str):
        return False
    return callable(x) or isinstance(x, Iterable if len(graph.cod) else Iterator)


def open_source(
    graph: Graph, dtype: Any, x: Any, y: Any, weights: Any = None, *, whose: str = ""
) -> Source:
    if is_stream(graph, x, y):
        if weights is not None:
            raise ValueError("a stream gives its own weights, in batches of (X, Y, weights)")
        return Stream(graph, x, dtype, whose)
    if (y is not None or not len(graph.cod)) and (_is_mapped(x) or _is_mapped(y)):
        return Mapped(graph, x, y, weights, dtype, whose)
    data = reading.read_examples(graph, x, y, dtype, whose)
    return InMemory(graph, data._replace(weights=_relative(weights, data.rows, dtype, whose)))


def input_blocks(graph: Graph, x: Any, dtype: Any) -> Iterator[tuple[Batches, int]]:
    """Checked inputs and their row counts: all at once, or by windows if memory-mapped."""
    if not _is_mapped(x) or len(set(_lengths(x := _as_arrays(x)))) > 1:
        yield reading.read_inputs(graph, x, dtype)
        return
    span = _span(graph)
    for start in range(0, max(_lengths(x)[0], 1), span):
        with _counting_from(start):
            block = reading.read_inputs(graph, _take(x, slice(start, start + span)), dtype)
        yield block


def _items(data: Any) -> tuple[Any, ...]:
    return data if isinstance(data, tuple) else () if data is None else (data,)


def _is_mapped(data: Any) -> bool:
    return any(isinstance(item, np.memmap) for item in _items(data))


def _as_arrays(data: Any) -> Any:
    def convert(item: Any) -> Any:
        return np.asarray(item) if hasattr(item, "shape") else np.fromiter(item, object, len(item))

    if isinstance(data, tuple) and all(hasattr(item, "__len__") for item in data):
        return tuple(map(convert, data))
    return None if data is None else convert(data)


def _lengths(data: Any) -> list[int]:
    return [len(item) for item in _items(data)]


def _take(data: Any, rows: Any) -> Any:
    taken = [a[rows].tolist() if a.dtype == object else a[rows] for a in _items(data)]
    return tuple(taken) if isinstance(data, tuple) else taken[0] if taken else None


def _span(graph: Graph) -> int:
    return max(1, _WINDOW_NUMBERS // max(1, graph.dom.size + graph.cod.size))


@contextlib.contextmanager
def _counting_from(start: int) -> Iterator[None]:
    """Have a message about a window's row give the row of the whole array."""
    try:
        yield
    except ValueError as error:
        text = re.sub(r"(?<=at row )\d+", lambda row: str(int(row[0]) + start), str(error))
        raise ValueError(text) from None
