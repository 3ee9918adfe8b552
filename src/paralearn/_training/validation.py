"""What is measured on held-out rows after each epoch, and which measure decides when to stop."""

import inspect
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from .ends import Translator
from .sources import Stream, open_source

Metric: TypeAlias = Callable[..., Any]
Metrics: TypeAlias = Mapping[str, Metric] | Sequence[Metric] | Metric


class Validation:
    """The arguments of `fit` that concern held-out rows, checked before training starts."""

    def __init__(
        self,
        translator: Translator,
        dtype: Any,
        rows: Any,
        metrics: Metrics | None,
        stop_on: str,
        maximize: bool,
    ) -> None:
        if not isinstance(rows, tuple | list) or len(rows) not in (2, 3):
            raise ValueError("validation must be a pair (X, Y), or (X, Y, weights)")
        pair, graph = translator.rows(rows[0], rows[1], "validation "), translator.ends.inner
        self.source = open_source(graph, dtype, *pair, *rows[2:], whose="validation ")
        if isinstance(self.source, Stream):
            raise ValueError("validation Y is missing")
        self._x, self._y = rows[:2]
        self._options = {"sample_weight": np.ravel(rows[2])} if self.source.weighted else {}
        self._metrics = _by_name(metrics)
        for name, metric in self._metrics.items():
            try:
                inspect.signature(metric).bind(None, None, **self._options)
            except TypeError as error:
                takes = "(Y, predictions" + (", sample_weight)" if self._options else ")")
                raise TypeError(f"the metric {name!r} must take {takes}: {error}") from None
            except ValueError:  # A built-in function does not say what it takes.
                pass
        if stop_on not in ("loss", *self._metrics):
            known = ", ".join(map(repr, ["loss", *self._metrics]))
            raise ValueError(f"stop_on is {stop_on!r}, but the measures are {known}")
        if maximize and stop_on == "loss":
            raise ValueError("the loss is better when lower; name a metric in stop_on to maximize")
        self._stop_on, self._sign = stop_on, -1 if maximize else 1
        #: Tells these rows and this measure from others, whose best score would not compare.
        self.mark = self.source.epoch(1, None)[0]
        if stop_on != "loss":
            self.mark = zlib.crc32(ascii((stop_on, maximize)).encode(), self.mark)

    def measure(self, predict: Callable[[Any], Any]) -> dict[str, float]:
        """Each metric, by its key in the history."""
        predictions = predict(self._x) if self._metrics else None
        found = {}
        for name, metric in self._metrics.items():
            try:
                value = metric(self._y, predictions, **self._options)
            except Exception as error:
                error.add_note(f"This was in the metric {name!r}. The epoch's steps are kept.")
                raise
            if np.ndim(value) or np.asarray(value).dtype.kind not in "biuf":
                raise ValueError(f"the metric {name!r} must return one number; got {value!r:.60}")
            if name == self._stop_on and not np.isfinite(value):
                raise ValueError(f"the metric {name!r} is {value}, so it cannot say when to stop")
            found[f"validation_{name}"] = float(value)
        return found

    def score(self, record: Mapping[str, Any]) -> float:
        """The measure to stop on, made better when lower."""
        return float(self._sign * record[f"validation_{self._stop_on}"])


def _by_name(metrics: Any) -> dict[str, Metric]:
    if isinstance(metrics, Mapping):
        pairs = list(metrics.items())
    else:
        items = (
            metrics if isinstance(metrics, list | tuple) else [] if metrics is None else [metrics]
        )
        pairs = [(getattr(metric, "__name__", "metric"), metric) for metric in items]
    named: dict[str, Metric] = {}
    for name, metric in pairs:
        if not callable(metric):
            raise TypeError(f"a metric is a function of (Y, predictions); got {metric!r}")
        if not isinstance(name, str) or name == "loss" or name in named:
            raise ValueError(f"a metric cannot be called {name!r}; name each in a dictionary")
        named[name] = metric
    return named
