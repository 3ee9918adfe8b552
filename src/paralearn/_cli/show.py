"""`paralearn show`."""

from pathlib import Path

import paralearn as plr

from .files import check_outputs
from .models import open_model, read_card
from .readers.text import Refusal, counted
from .scores import score_table
from .terminal import Terminal


def run(terminal: Terminal, path: Path, out: Path | None, spec: str | None) -> None:
    if out is not None and out.suffix.lower() != ".svg":
        raise Refusal(f"--out: the diagram is drawn as SVG, so {out} must end in .svg")
    check_outputs({"--out": out}, {"the model": path})
    card = read_card(path)
    model = open_model(path, card, spec)
    learner, epochs = model.learner, len(model.history)
    weights = len(learner.to_vector(model.params))
    terminal.say(f"{path}: {counted(weights, 'weight')}, trained for {counted(epochs, 'epoch')}.")
    if card is not None:
        settings = (f"--{name.replace('_', '-')} {_flag(v)}" for name, v in card.settings.items())
        terminal.say(*card.notes, f"Settings: {' '.join(settings)}{' --balance' * card.balance}")
    terminal.say("", *str(learner).split("\n"))
    if card is not None and card.scores:
        terminal.say("", f"On {counted(card.rows.get('test', 0), 'test row')}:")
        terminal.table(score_table(card))
    if out is not None:
        plr.draw(learner).save(out)
        terminal.say("", f"Drew the diagram in {out}.")
    shape = {"dom": str(learner.dom), "cod": str(learner.cod), "parts": list(learner.parts)}
    terminal.result(
        {"model": str(path), "diagram": out and str(out), "weights": weights, "epochs": epochs}
        | shape
        | (card.summary() if card else {})
    )


def _flag(value: object) -> str:
    return (",".join(map(str, value)) or "0") if isinstance(value, list) else str(value)
