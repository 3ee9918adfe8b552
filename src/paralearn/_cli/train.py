"""`paralearn train`: from the flags to a training set, before anything heavy is loaded."""

import hashlib
import json
from pathlib import Path
from typing import Any

from .._readers import limits
from .._readers.options import Format, Roles
from .._readers.text import Refusal, encodable
from .dataset import training_set
from .files import check_outputs, sole_writer
from .recipe import Recipe, Sampling, locate
from .terminal import Terminal


def run(
    terminal: Terminal,
    path: Path,
    out: Path,
    report: Path | None,
    form: Format,
    roles: Roles,
    recipe: Recipe,
    sampling: Sampling,
    *,
    balance: bool,
    resume: bool | None,
) -> None:
    checkpoint = out.parent / f"{out.name}.checkpoint"
    check_outputs(
        {"--out": out, "the checkpoint": checkpoint, "--report": report}, {"the data": path}
    )
    if not 0 < roles.test_size < 1:
        raise Refusal(f"--test-size must be between 0 and 1; got {roles.test_size}")
    if roles.size > limits.IMAGE_SIDE:
        raise Refusal(f"--size is past the limit of {limits.IMAGE_SIDE:,}")
    if balance and sampling.weight:
        raise Refusal("--balance does not go with --weight-column. Put the balance in the weights")
    with sole_writer(out):
        terminal.status(f"Reading {path} ...")
        data = training_set(path, form, roles, recipe, sampling)
        task, rows = data.target.task, {k: len(part) for k, part in data.rows._asdict().items()}
        if balance and task != "classification":
            raise Refusal("--balance is for classes, and this target is a quantity")
        shape = data.x.shape[1:] if data.pixels else ()
        recipe = recipe.completed(data.source, rows["train"], shape, task)
        settings = recipe.settings() | sampling.settings() | {"seed": roles.seed}
        digest = hashlib.sha256(json.dumps([settings, balance]).encode() + data.digest())
        digest.update(
            data.inputs.model_dump_json().encode() + data.target.model_dump_json().encode()
        )
        if recipe.learner is not None:
            digest.update(locate(recipe.learner)[0].read_bytes())
        early = f" {rows['validation']:,} to stop early," * bool(rows["validation"])
        split = f"Rows: {rows['train']:,} to train,{early} {rows['test']:,} to test."
        fields: dict[str, Any] = {
            "data": encodable(path.resolve().name),
            "rows": rows,
            "notes": [*map(encodable, data.notes), split],
            "settings": settings,
            "balance": balance,
            "job": digest.hexdigest(),
        }
        terminal.say(*fields["notes"])

        # JAX loads only now, so that bad data is refused at once.
        from .job import Job

        job = Job(terminal, data, recipe, fields)
        job.finish(job.train(checkpoint, roles.seed, resume), out, report, checkpoint)
