"""XLA's threads do not survive a fork, so a child that called on them would wait for ever."""

import os

from jax._src import xla_bridge

_inherited = False


def _note_fork() -> None:
    global _inherited
    # JAX has no public way to ask this without starting XLA.
    _inherited = bool(getattr(xla_bridge, "_backends", True))


def refuse_if_forked() -> None:
    if _inherited:
        raise RuntimeError(
            "this model needs XLA, which cannot run in a process that was forked after JAX "
            'started. Start workers with spawn: multiprocessing.get_context("spawn")'
        )


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
