"""The `paralearn` command. It imports JAX only inside commands, so that help appears at once."""

import typer

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def _root() -> None:
    """Learning algorithms that compose."""


@app.command()
def demo() -> None:
    """Train a composite of two learners on handwritten digits, and print its test accuracy."""
    from .demo import run

    run()


def main() -> None:
    app(prog_name="paralearn")
