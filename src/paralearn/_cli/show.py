"""`paralearn show`."""

from pathlib import Path

import paralearn as plr

from .._readers.text import Refusal, counted
from .files import check_outputs
from .models import open_model, read_card
from .recipe import NETWORK_FLAGS
from .scores import member_table, score_table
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
        # The flags of a network would ask for one in place of the blend.
        hidden = ("model", *(NETWORK_FLAGS if card.settings.get("model") == "blend" else ()))
        shown = {name: value for name, value in card.settings.items() if name not in hidden}
        settings = (f"--{name.replace('_', '-')} {_flag(value)}" for name, value in shown.items())
        terminal.say(*card.notes, f"Settings: {' '.join(settings)}{' --balance' * card.balance}")
    terminal.say("", *str(learner).split("\n"))
    if card is not None and card.members:
        terminal.say("", "The blend's members, on rows that they did not train on:")
        terminal.table(member_table(card))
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
