"""The report's charts, as scenes."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .shapes import SIZES, Circle, Rect, Scene, Shape, Text, polyline, segments
from .text import measure, number, shorten

_WIDTH, _HEIGHT = 470.0, 320.0
_LEFT, _RIGHT, _TOP, _BOTTOM = 74.0, _WIDTH - 26, 30.0, _HEIGHT - 46
_MOST_POINTS = 2000


class Axis(NamedTuple):
    """Maps the data from `low` to `high` onto the picture from `start` to `stop`."""

    low: float
    high: float
    start: float
    stop: float
    ticks: Mapping[float, str]
    log: bool = False

    def __call__(self, value: float) -> float:
        value = math.log10(value) if self.log else value
        return self.start + (self.stop - self.start) * (value - self.low) / (self.high - self.low)


def linear_axis(low: float, high: float, start: float, stop: float, whole: bool = False) -> Axis:
    if high - low <= 1e-12 * max(abs(low), abs(high), 1e-200):
        spare = 1.0 if whole else abs(low) / 10 or 1.0
        low, high = low - spare, high + spare
    rough = max((high - low) / 6, float(whole))
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * k for k in (1, 2, 5, 10) if power * k >= rough)
    low, high = low - (high - low) / 30, high + (high - low) / 30
    values = [k * step for k in range(math.ceil(low / step), math.floor(high / step) + 1)]
    digits = max(3, 1 + math.ceil(math.log10(max(abs(low), abs(high)) / power)))
    ticks = {value: number(value, digits) for value in values}
    if max(map(len, ticks.values())) > 7 and start < stop:  # Long numbers would touch.
        ticks = dict(list(ticks.items())[::2])
    return Axis(low, high, start, stop, ticks)


def _log_axis(low: float, high: float, start: float, stop: float) -> Axis:
    low, high = math.log10(low), math.log10(high)
    low, high = low - (high - low) / 30, high + (high - low) / 30
    powers = range(math.floor(low), math.ceil(high) + 1, math.ceil((high - low) / 7))
    values = [k * 10.0**n for n in powers for k in ((1, 3) if high - low < 4 else (1,))]
    ticks = {value: number(value) for value in values if low <= math.log10(value) <= high}
    return Axis(low, high, start, stop, ticks, log=True)


def _axes(x: Axis, y: Axis, across: str, up: str) -> list[Shape]:
    shapes: list[Shape] = [
        segments([((_LEFT, y(tick)), (_RIGHT, y(tick))) for tick in y.ticks], "grid"),
        segments([((x(tick), _BOTTOM), (x(tick), _BOTTOM + 4)) for tick in x.ticks], "axis"),
        polyline([(_LEFT, _BOTTOM), (_RIGHT, _BOTTOM)], "axis"),
        Text((_LEFT + _RIGHT) / 2, _HEIGHT - 8, across, "heading"),
        Text(8, _TOP - 14, up, "heading", "start"),
    ]
    shapes += [Text(x(tick), _BOTTOM + 17, text, "note") for tick, text in x.ticks.items()]
    shapes += [Text(_LEFT - 7, y(t) + 3.6, text, "note", "end") for t, text in y.ticks.items()]
    return shapes


def curves(series: Mapping[str, Sequence[tuple[float, float]]]) -> Scene:
    """The loss by epoch of one or two series, on a log scale if it spans over a factor of 30."""
    epochs, losses = zip(*(point for points in series.values() for point in points), strict=True)
    low, high = min(losses), max(losses)
    x = linear_axis(min(epochs), max(epochs), _LEFT, _RIGHT, whole=True)
    y = (_log_axis if 0 < 30 * low < high else linear_axis)(low, high, _BOTTOM, _TOP)
    shapes = _axes(x, y, "epoch", "loss (log scale)" if y.log else "loss")
    left = _RIGHT - 105 * len(series) + 10
    styles = ("first", "right"), ("second", "wrong")
    for (name, points), (line, dot) in zip(series.items(), styles, strict=False):
        shapes.append(polyline([(x(epoch), y(loss)) for epoch, loss in points], line))
        for epoch, loss in points if len(points) <= 40 else [min(points, key=lambda p: p[1])]:
            tip = f"epoch {epoch}: {name} loss {number(loss, 4)}"
            shapes.append(Circle(x(epoch), y(loss), 2.8, dot, tip))
        shapes.append(polyline([(left, _TOP - 18), (left + 24, _TOP - 18)], line))
        shapes.append(Text(left + 30, _TOP - 14, name, "heading", "start"))
        left += 100
    return Scene(_WIDTH, _HEIGHT, shapes, "The loss after each epoch")


def residuals(truth: np.ndarray, predicted: np.ndarray) -> tuple[Scene, int]:
    """Each row's miss against its prediction, and how many rows are shown."""
    misses = truth - predicted
    reach = float(np.abs(misses).max())
    x = linear_axis(float(predicted.min()), float(predicted.max()), _LEFT, _RIGHT)
    y = linear_axis(-reach, reach, _BOTTOM, _TOP)
    rows = np.arange(len(truth))
    if len(rows) > _MOST_POINTS:  # The worst rows are the ones that people look for.
        by_size, worst = np.argsort(np.abs(misses), kind="stable"), _MOST_POINTS // 100
        spread = np.linspace(0, len(rows) - worst - 1, _MOST_POINTS - worst).astype(int)
        rows = np.concatenate([by_size[spread], by_size[-worst:]])
    shapes = _axes(x, y, "predicted", "true − predicted")
    shapes.append(polyline([(_LEFT, y(0)), (_RIGHT, y(0))], "axis"))
    style = "right shade6" if len(rows) < 400 else "right shade3"
    shapes += [Circle(x(predicted[i]), y(misses[i]), 2.6, style) for i in rows]
    return Scene(_WIDTH, _HEIGHT, shapes, "Residuals against predictions"), len(rows)


def confusion(counts: np.ndarray, totals: np.ndarray, names: Sequence[str]) -> Scene:
    """True classes down and predicted ones across, shaded by their share of each row's total."""
    n, size = len(names), SIZES["note"]
    cell = max(min(72.0, 290 / n), 22.0, measure(str(counts.max()), size) + 6)
    shown = [shorten(name, size, 130) for name in names]
    longest = max(measure(name, size) for name in shown)
    upright = longest > cell - 4
    left, top = longest + 36, (longest if upright else 10) + 34
    right = left + n * cell
    shapes: list[Shape] = [
        Text((left + right) / 2, 16, "predicted", "heading"),
        Text(16, top + n * cell / 2, "true", "heading", upright=True),
        Text(right + 50, top - 7, "correct", "note", "end"),
    ]
    for i, (name, text) in enumerate(zip(names, shown, strict=True)):
        x, y, tip = left + (i + 0.5) * cell, top + (i + 0.5) * cell + 3.6, name * (name != text)
        shapes.append(Text(left - 7, y, text, "value", "end", tip=tip))
        if upright:
            shapes.append(Text(x + 3.6, top - 7, text, "value", "start", upright=True, tip=tip))
        else:
            shapes.append(Text(x, top - 7, text, "value", tip=tip))
        right_share = f"{counts[i, i] / totals[i]:.0%}" if totals[i] else "–"
        shapes.append(Text(right + 50, y, right_share, "note", "end"))
        for j, found in enumerate(counts[i]):
            square = Rect(left + j * cell + 1, top + i * cell + 1, cell - 2, cell - 2, "empty", 2)
            if not found:
                shapes.append(square)
                continue
            # The root lets a few mistakes show. Middle shades suit neither colour of text.
            shade = math.ceil(10 * math.sqrt(found / totals[i]))
            shade = {6: 5, 7: 5, 8: 9}.get(shade, shade)
            style = f"{'right' if i == j else 'wrong'} shade{shade}"
            tip = f"{name}, predicted as {names[j]}: {found:,} of {totals[i]:,}"
            shapes.append(square._replace(style=style, tip=tip))
            ink = "reversed" if shade > 5 else "value"
            shapes.append(Text(left + (j + 0.5) * cell, y, str(found), ink))
    return Scene(right + 60, top + n * cell + 10, shapes, "The confusion matrix")
