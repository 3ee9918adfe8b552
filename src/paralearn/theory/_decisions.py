"""Finite decisions and payoffs, from which games in normal or sequential form are built."""

import itertools
import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .._base.settings import whole_number
from .._diagram.spaces import R, Set
from .._diagram.values import pack
from ._games import Game, refuse_too_many

MOVE, PAYOFF = Set("move"), Set("payoff")


def _moves(given: Any, what: str) -> tuple[Any, ...]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise TypeError(f"{what} must be a list of moves; got {given!r}")
    moves = tuple(given)
    if not moves or len(set(moves)) < len(moves):
        raise ValueError(f"{what} must be one or more distinct moves; got {moves}")
    return moves


def decision(name: str, moves: Iterable[Any], after: Iterable[Iterable[Any]] = ()) -> Game:
    """A player who picks a move, to maximise the payoff that comes back.

    It adds a wire of moves going forward, and one of payoffs coming back.

    Args:
        name: The player's.
        moves: Its distinct moves. With nothing in `after`, a strategy is one of them.
        after: For each player whom it sees move first, that player's moves. Their wires pass
            through, and a strategy is a dictionary from what is seen to a move.

    Returns:
        A `Game` with one player.

    Examples:
        >>> import paralearn as plr
        >>> plr.theory.decision("me", [1, 2, 3]).equilibria(k=lambda move: -abs(move - 2))
        [(2,)]
    """
    own = _moves(moves, f"the moves of {name!r}")
    earlier = [_moves(each, f"each item of `after` for {name!r}") for each in after]
    n = len(earlier)
    refuse_too_many(math.prod(map(len, earlier)), f"histories before {name!r}")
    histories = [pack(seen) for seen in itertools.product(*earlier)]
    refuse_too_many(len(own) ** len(histories), f"strategies for {name!r}")
    plans = itertools.product(own, repeat=len(histories))
    strategies = [dict(zip(histories, plan, strict=True)) for plan in plans] if n else own

    def choice(strategy: Any, x: Any) -> Any:
        if x not in histories:
            raise ValueError(f"it sees {x!r}, which is not among the moves listed in `after`")
        if n and not (isinstance(strategy, Mapping) and x in strategy):
            raise ValueError(f"its strategy must be a dictionary with a move for {x!r}")
        if (move := strategy[x] if n else strategy) not in own:
            raise ValueError(f"{move!r} is not one of its moves, {own}")
        return move

    def extended(x: Any, move: Any) -> Any:
        return pack([*((x,) if n == 1 else x), move])

    def best_response(_: Any, x: Any, k: Callable[[Any], Any]) -> list[Any]:
        gains = {move: k(extended(x, move)) for move in own}
        gains = {move: _payoff(gain[-1] if n else gain) for move, gain in gains.items()}
        most = max(gains.values())
        return [each for each in strategies if gains[each[x] if n else each] == most]

    return Game(
        (MOVE**n, PAYOFF**n),
        (MOVE ** (n + 1), PAYOFF ** (n + 1)),
        lambda strategy, x: extended(x, choice(strategy, x)),
        lambda strategy, x, r: pack(r[:-1]) if n else (),
        best_response,
        strategies,
        name,
    )


def _payoff(value: Any) -> Any:
    if not isinstance(value, numbers.Real) or math.isnan(value):
        raise ValueError(f"a payoff must be a real number; got {value!r:.80}")
    return value


def payoffs(table: Mapping[Any, Any] | Callable[[Any], Any], players: int = 2) -> Game:
    """Close a game of decisions.

    Args:
        table: A dictionary or a function, from the tuple of moves to the tuple of payoffs.
        players: How many decisions there are.

    Returns:
        A `Game` with no player and no output, to put behind the decisions.

    Raises:
        TypeError: `table` is neither.

    Examples:
        >>> from paralearn.theory import decision, payoffs
        >>> both = decision("row", [0, 1]) @ decision("column", [0, 1])
        >>> (both >> payoffs(lambda moves: (moves[0] == moves[1],) * 2)).equilibria()
        [(0, 0), (1, 1)]
    """
    n = whole_number(players, "players", 1)
    if not callable(table) and not isinstance(table, Mapping):
        raise TypeError(f"payoffs takes a dictionary or a function of the moves; got {table!r}")

    def pay(_: None, moves: Any, r: Any) -> Any:
        if not callable(table) and moves not in table:
            raise ValueError(f"the table has no entry for the moves {moves!r}")
        return table(moves) if callable(table) else table[moves]

    return Game((MOVE**n, PAYOFF**n), (R(0), R(0)), lambda _, moves: (), pay, name="payoffs")
