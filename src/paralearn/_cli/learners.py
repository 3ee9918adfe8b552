"""The learner that a recipe describes, or that the user's own function builds."""

import contextlib
import math
import runpy
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

import paralearn as plr

from .._readers import limits
from .._readers.text import Refusal, quoted
from .recipe import RULES, Recipe, locate


def stock_learner(recipe: Recipe, dom: plr.R, cod: plr.R, task: str, rows: int) -> plr.Learner:
    para, layers = plr.para, []
    space, weights = dom, 0

    def add(layer: plr.Para, count: int = 0) -> None:
        nonlocal space, weights
        assert isinstance(layer.cod, plr.R)
        layers.append(layer)
        space, weights = layer.cod, weights + count

    for channels in recipe.channels:
        # A large image loses little to a first stride, which saves three quarters of the work.
        stride = 2 if not layers and min(space.shape[:2]) >= 64 else 1
        kernel = 2 * stride + 1
        add(para.conv(space, channels, kernel, stride), kernel**2 * space.shape[2] * channels)
        if min(space.shape[:2]) >= 4:
            add(para.max_pool(space, 2))
        add(para.activation("relu", space))
    if not space.is_vector:
        add(para.flatten(space))
    # A smooth network that starts at zero passes near the linear fit first, so that early stopping
    # can keep that fit where the rows are few and noisy.
    activation, init = ("relu", "glorot") if task == "classification" else ("silu", "zeros")
    for width in recipe.widths:
        add(para.dense(space.size, width), space.size * width)
        add(para.activation(activation, space))
        if recipe.dropout:
            add(para.dropout(space, recipe.dropout))
    add(para.dense(space.size, cod.size, init=init, name="output"), space.size * cod.size)
    if weights > limits.WEIGHTS:
        raise Refusal(
            f"the model would have {weights:,} weights, past the limit of {limits.WEIGHTS:,}. "
            "Choose smaller --widths"
        )

    network = layers[0]
    for layer in layers[1:]:
        network >>= layer
    steps = recipe.epochs * math.ceil(rows / recipe.batch_size)
    rule = getattr(plr if recipe.rule == "backprop" else plr.rules, RULES[recipe.rule])
    return rule(
        step=plr.schedules.Cosine(recipe.step, steps, warmup=min(steps // 20, 200)),
        error="softmax" if task == "classification" else "quadratic",
        optimizer=recipe.optimizer,
    )(network)


def own_learner(spec: str, dom: plr.Space, cod: plr.Space) -> plr.Learner:
    """Only ever called with what the user typed: a model file cannot make it run."""
    file, name = locate(spec)
    # As when Python runs the file, it may import its neighbours.
    if (folder := str(file.resolve().parent)) not in sys.path:
        sys.path.insert(0, folder)
    with _blamed_on(file):
        build = runpy.run_path(str(file), run_name=file.stem).get(name)
    if not callable(build):
        raise Refusal(f"{file} has no function {quoted(name)}")
    with _blamed_on(file):
        learner = build(dom, cod)
    if not isinstance(learner, plr.Learner):
        remedy = ". Apply a rule, as in plr.Backprop()(f)" if isinstance(learner, plr.Para) else ""
        raise Refusal(f"{spec} must return a Learner, not {type(learner).__name__}{remedy}")
    check_spaces(spec, learner, dom, cod)
    return learner


def check_spaces(where: object, learner: plr.Learner, dom: plr.Space, cod: plr.Space) -> None:
    def fits(own: plr.Space, needed: plr.Space) -> bool:
        return own == needed or (own.is_vector and needed.is_vector and own.size == needed.size)

    if not (fits(learner.dom, dom) and fits(learner.cod, cod)):
        raise Refusal(
            f"{where}: the learner goes from {learner.dom} to {learner.cod}, but the data needs "
            f"{dom} to {cod}"
        )


@contextlib.contextmanager
def _blamed_on(file: Path) -> Iterator[None]:
    try:
        yield
    except SyntaxError as error:
        raise Refusal(f"{error.filename}, line {error.lineno}: {error.msg}") from error
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(file)]
        raise Refusal(f"{file}{''.join(lines[-1:])}: {type(error).__name__}: {error}") from error
