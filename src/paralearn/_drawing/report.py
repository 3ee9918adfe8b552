"""One self-contained HTML page about a trained model. It has no script, and fetches nothing."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._diagram.graph import Graph
from .._diagram.spaces import R
from .._training.model import Model
from . import charts, svg
from .flow import request_sizes
from .outline import Note, Outline
from .paint import paint
from .shapes import Scene
from .text import count, escape, number

_MOST_CLASSES = 30
_MOST_WIRES = 40

_LIGHT, _DARK = (
    "".join(f"--{name}:{pair[i]};" for name, pair in svg.COLOURS.items()) for i in (0, 1)
)
_STYLE = f"""
:root{{color-scheme:light dark;{_LIGHT}}}
@media(prefers-color-scheme:dark){{:root{{{_DARK}}}}}
body{{margin:0;background:var(--wash);color:var(--ink);font:15px/1.5 {svg.FONT}}}
main{{max-width:1040px;margin:0 auto;padding:28px 16px 48px;display:flex;flex-wrap:wrap;gap:16px}}
header,section{{flex:1 1 100%;min-width:0;box-sizing:border-box;overflow-wrap:anywhere}}
section,dl div{{background:var(--paper);border:1px solid var(--grid);border-radius:10px}}
section{{padding:16px 20px}}
section.half{{flex-basis:440px}}
h1{{font-size:26px;line-height:1.25;margin:0}}
h2{{font-size:16px;margin:0 0 4px}}
p{{color:var(--muted);font-size:13px;margin:0 0 10px}}
ul{{font-size:14px;margin:0;padding-left:20px}}
dl{{display:flex;flex-wrap:wrap;gap:16px;margin:16px 0 0}}
dl div{{flex:1 1 150px;padding:12px 20px}}
dt{{color:var(--muted);font-size:13px}}
dd{{margin:0;font-size:24px;font-weight:600}}
figure{{margin:0;overflow:auto;max-height:900px}}
svg{{display:block;margin:0 auto;max-width:100%;height:auto}}
table{{border-collapse:collapse;width:100%;font-size:13px;margin-top:8px}}
th{{color:var(--muted);font-weight:400;text-align:left}}
th,td{{padding:4px 14px 4px 0;border-bottom:1px solid var(--grid)}}
.number{{text-align:right;white-space:nowrap;font-variant-numeric:tabular-nums}}
.bar{{width:35%}}
.bar div{{height:9px;border-radius:2px;background:var(--orange)}}
"""


class Bars(NamedTuple):
    """A section with a table. Each row has some text, a number, and a bar's length from 0 to 1."""

    heading: str
    caption: str
    columns: Sequence[str]
    rows: Sequence[tuple[Sequence[str], str, float]]


def render(
    model: Model,
    *,
    title: str,
    facts: Sequence[str],
    scores: Mapping[str, str],
    truth: Any,
    predicted: Any,
    labels: Sequence[str] | None,
    sample: tuple[Any, Any] | None,
    bars: Sequence[Bars] = (),
) -> str:
    """The page, as text to be written in UTF-8.

    Args:
        facts: Sentences about the data and the training.
        scores: The headline figures, by label.
        truth, predicted: The test rows, as indices into `labels`, or as numbers if that is None.
        sample: A few rows (X, Y), as `fit` takes them, on which the requests are measured.
        bars: Further sections.
    """
    truth, predicted = np.asarray(truth), np.asarray(predicted)
    if truth.size != predicted.size:
        raise ValueError(f"there are {truth.size} true values, but {predicted.size} predicted")
    truth, predicted = truth.reshape(-1), predicted.reshape(-1)
    graph = model.learner.graph
    sizes = {} if sample is None else request_sizes(model.learner, model.params, *sample)
    sizes = {w: size for w, size in sizes.items() if not graph.wires[w].by_name}
    tiles = "".join(
        f"<div><dt>{escape(k)}</dt><dd>{escape(v)}</dd></div>" for k, v in scores.items()
    )
    sections = [
        f"<header><h1>{escape(title)}</h1>{f'<dl>{tiles}</dl>' if tiles else ''}</header>",
        _diagram(model, sizes),
        *(_section(*own[:2], _table(*own[2:]), half=True) for own in bars),
        _learning(model.history),
        _residuals(truth, predicted) if labels is None else _classes(truth, predicted, labels),
    ]
    if sample is not None:
        sections.append(_requests(graph, sizes))
    if facts:
        items = "".join(f"<li>{escape(fact)}</li>" for fact in facts)
        sections.append(_section("Data and training", "", f"<ul>{items}</ul>"))
    return (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width,initial-scale=1">\n'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
        f"<title>{escape(title)}</title>\n<style>{_STYLE}</style>\n</head>\n<body>\n<main>\n"
        + "\n".join(sections)
        + "\n</main>\n</body>\n</html>\n"
    )


def _section(heading: str, caption: str, body: str = "", half: bool = False) -> str:
    start = '<section class="half">' if half else "<section>"
    return f"{start}<h2>{heading}</h2>{caption and f'<p>{escape(caption)}</p>'}{body}</section>"


def _figure(scene: Scene) -> str:
    # A figure may shrink a little to fit the page. Past that it scrolls, to stay legible.
    least = f"min-width:{0.7 * scene.width:.0f}px"
    return f'<figure><div style="{least}">{svg.render(scene)}</div></figure>'


def _table(headings: Sequence[str], rows: Iterable[tuple[Sequence[str], str, float]]) -> str:
    """Each row has some text, a number, and the length of a bar from 0 to 1."""
    *texts, last = headings
    lines = ["".join(f"<th>{text}</th>" for text in texts) + f'<th class="number">{last}</th><th>']
    for cells, figure, share in rows:
        lines.append(
            "".join(f"<td>{escape(cell)}</td>" for cell in cells)
            + f'<td class="number">{figure}</td>'
            + f'<td class="bar"><div style="width:{share:.1%}"></div></td>'
        )
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"


def _diagram(model: Model, sizes: Mapping[int, float]) -> str:
    notes = {w: Note(request=number(size, 2)) for w, size in sizes.items()}
    outline = Outline(model.learner.graph, False, notes)
    scene = paint(
        outline.frames,
        repr(model.learner)[1:-1],
        width=1150,
        requests=True,
        ties=outline.ties,
        back="request, and its size" if sizes else "request",
    )
    caption = (
        "Values flow from left to right. Each part learns from the request that comes back to it, "
        "and asks the part before it for a better input."
    )
    return _section("The model", caption, _figure(scene))


def _learning(history: Sequence[Mapping[str, Any]]) -> str:
    series = {}
    for name, key in (("training", "loss"), ("validation", "validation_loss")):
        if points := [(r["epoch"], r[key]) for r in history if math.isfinite(r.get(key, math.nan))]:
            series[name] = points
    if not series:
        return _section("Learning curves", "No epoch has finished.", half=True)
    caption = f"The mean error of a row, over {count(len(history), 'epoch')}."
    if "validation" in series:
        epoch, loss = min(series["validation"], key=lambda point: point[1])
        caption += f" On validation rows it was lowest, {number(loss)}, after epoch {epoch}."
    return _section("Learning curves", caption, _figure(charts.curves(series)), half=True)


def _residuals(truth: np.ndarray, predicted: np.ndarray) -> str:
    good = np.isfinite(truth) & np.isfinite(predicted)
    caption = f"{count(len(truth), 'test row')}."
    if not good.all():
        caption += f" Left out as not finite: {np.count_nonzero(~good):,}."
    if not good.any():
        return _section("Residuals", caption, half=True)
    scene, shown = charts.residuals(truth[good].astype(float), predicted[good].astype(float))
    if shown < good.sum():
        caption += f" The plot shows {shown:,}, which include the worst."
    caption += " A good fit leaves a thin, level band around zero."
    return _section("Residuals", caption, _figure(scene), half=True)


def _classes(truth: np.ndarray, predicted: np.ndarray, labels: Sequence[str]) -> str:
    n, names = len(labels), [str(label) for label in labels]
    for what, found in (("true", truth), ("predicted", predicted)):
        if (bad := ~np.isin(found, np.arange(n))).any():
            row = int(np.argmax(bad))
            raise ValueError(f"the {what} class of row {row}, {found[row]}, is not one of {n}")
    caption = f"{count(len(truth), 'test row')}."
    if not len(truth):
        return _section("Confusion matrix", caption, half=True)
    truth, predicted = truth.astype(np.intp), predicted.astype(np.intp)
    totals, wrong = np.bincount(truth, minlength=n), truth != predicted
    pairs = Counter(zip(truth.tolist(), predicted.tolist(), strict=True))
    shown = list(range(n))
    if n > _MOST_CLASSES:
        mistakes = np.bincount(np.concatenate([truth[wrong], predicted[wrong]]), minlength=n)
        shown = sorted(np.lexsort((-totals, -mistakes))[:_MOST_CLASSES].tolist())
        caption += f" Of {n:,} classes, these {len(shown)} are in the most mistakes."
    caption += " Blue is correct and orange is mistaken, shaded by the share of the true class."
    counts = np.array([[pairs[i, j] for j in shown] for i in shown])
    scene = charts.confusion(counts, totals[shown], [names[i] for i in shown])
    body = _figure(scene)
    worst = [(pair, found) for pair, found in pairs.most_common() if pair[0] != pair[1]][:10]
    if n > 12 and worst:
        rows = (((names[i], names[j]), f"{k:,}", k / worst[0][1]) for (i, j), k in worst)
        body += _table(("commonest mistakes: true", "predicted", "rows"), rows)
    return _section("Confusion matrix", caption, body, half=scene.width <= 560)


def _requests(graph: Graph, sizes: Mapping[int, float]) -> str:
    def end(w: int, nodes: Mapping[int, int], outer: Sequence[int], word: str) -> str:
        if w in nodes:
            return graph.names[nodes[w]]
        return f"(the {word})" if len(outer) == 1 else f"({word} {outer.index(w) + 1})"

    caption = (
        "How much change is asked for on each wire: the length of the error's slope there, as a "
        "root mean square over some rows. A part whose output gets almost none learns slowly."
    )
    if not all(isinstance(wire, R) for wire in graph.wires):
        caption += " On a discrete wire, it is the share of rows that ask for another value."
    wires = sorted(sizes)
    if len(wires) > _MOST_WIRES:
        caption += f" These are {_MOST_WIRES} of {len(wires):,} wires; the diagram has them all."
        wires = [wires[i] for i in np.linspace(0, len(wires) - 1, _MOST_WIRES).astype(int)]
    largest = max((sizes[w] for w in wires), default=0.0) or 1.0
    rows = []
    for w in wires:
        source = end(w, graph.producers, graph.inputs, "input")
        reader = end(w, graph.readers, graph.outputs, "output")
        rows.append(((source, reader, repr(graph.wires[w])), number(sizes[w]), sizes[w] / largest))
    return _section("Requests", caption, _table(("from", "to", "type", "size"), rows))
