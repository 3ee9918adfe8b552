"""Open games (Ghani, Hedges, Winschel and Zahn, 2018), and the functor from Learn (Hedges, 2019).

A game (X, S) → (Y, R) has strategies Σ, play Σ × X → Y, coplay Σ × X × R → S, and for each
context (x, k: Y → R) a best-response relation on Σ. A composite is kept as a flat series of
atomic games, each acting on some of the wires, since G @ H is (G @ id) >> (id @ H).
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from .._base.exceptions import CompositionError, blame
from .._base.settings import whole_number
from .._category.learn import Learner
from .._category.wiring import identity
from .._checks.compare import difference, read_tolerance
from .._diagram.spaces import Space, as_space
from .._diagram.values import pack
from ._seams import in_parallel, in_series

Pair: TypeAlias = tuple[Space, Space]
Profile: TypeAlias = tuple[Any, ...]
Continuation: TypeAlias = Callable[[Any], Any] | None

_MOST_LISTED = 10**6


@dataclass(frozen=True)
class _Atom:
    dom: Pair
    cod: Pair
    name: str
    play: Callable[[Any, Any], Any]
    coplay: Callable[[Any, Any, Any], Any]
    best_response: Callable[[Any, Any, Any], Iterable[Any]] | None
    strategies: Sequence[Any] | None

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception as error:
            raise blame(self.name, error) from error


class _Placed(NamedTuple):
    """An atom, with the numbers of forward and of backward wires that pass above it."""

    atom: _Atom
    forward: int
    backward: int


class Game:
    """An open game `(X, S) → (Y, R)`, where X and Y travel forward and R and S back.

    Args:
        dom, cod: Pairs of spaces. As for learners, one wire carries one value, several a tuple
            and none the empty tuple.
        play: `(strategy, x) -> y`.
        coplay: `(strategy, x, r) -> s`.
        best_response: `(strategy, x, k) -> strategies`, those that are best given the current one,
            where `k(y)` is the r that comes back. Without it the game has no player, and its
            strategy is None.
        strategies: All of Σ, if it is finite.

    A *profile* is a tuple with one strategy for each of `players`. The methods take the context
    as `x` and `k`, which may be left out where X or R has no wire.

    Raises:
        TypeError: A function is missing, or there are `strategies` and no `best_response`.

    Examples:
        >>> import paralearn as plr
        >>> player = plr.Backprop(1.0)(plr.para.constant(plr.R(1)))
        >>> game, goal = plr.theory.Game.of(player), lambda y: [4.0]
        >>> game.is_equilibrium(game.respond((player.init(),), k=goal), k=goal)
        True
    """

    def __init__(
        self,
        dom: Pair,
        cod: Pair,
        play: Callable[[Any, Any], Any],
        coplay: Callable[[Any, Any, Any], Any],
        best_response: Callable[[Any, Any, Any], Iterable[Any]] | None = None,
        strategies: Iterable[Any] | None = None,
        name: str = "game",
    ) -> None:
        if not all(map(callable, (play, coplay, best_response or play))):
            raise TypeError(f"the game {name!r} needs functions for play, coplay and best_response")
        if strategies is not None and best_response is None:
            raise TypeError(f"the game {name!r} has strategies, so it needs a best_response")
        self.dom, self.cod = _pair(dom), _pair(cod)
        listed = None if strategies is None else tuple(strategies)
        atom = _Atom(self.dom, self.cod, name, play, coplay, best_response, listed)
        self._atoms: tuple[_Placed, ...] = (_Placed(atom, 0, 0),)
        self._learner: Learner | None = None

    @staticmethod
    def _new(dom: Pair, cod: Pair, atoms: Iterable[_Placed], learner: Learner | None) -> "Game":
        game = object.__new__(Game)
        game.dom, game.cod, game._atoms, game._learner = dom, cod, tuple(atoms), learner
        return game

    @staticmethod
    def identity(pair: Pair) -> "Game":
        """Bare wires, forward and back.

        Args:
            pair: The spaces (X, S).

        Examples:
            >>> from paralearn import R
            >>> from paralearn.theory import Game
            >>> Game.identity((R(1), R(1))).players
            ()
        """
        pair = _pair(pair)
        return Game._new(pair, pair, (), identity(pair[0]) if pair[0] == pair[1] else None)

    @staticmethod
    def of(f: Learner, name: str = "learner") -> "Game":
        """(A, A) → (B, B), with Σ = P, play I, coplay r and best response U(p, x, k(I(p, x))).

        Its equilibria are the fixed points of learning. A lens has no player.

        Args:
            f: Any learner.
            name: The player's.

        Raises:
            TypeError: `f` is not a Learner.

        Examples:
            >>> import paralearn as plr
            >>> from paralearn.theory import Game
            >>> Game.of(plr.Backprop()(plr.para.scale()), "me").players
            ('me',)
        """
        if not isinstance(f, Learner):
            raise TypeError(f"Game.of takes a Learner; got {f!r}")

        def learn(p: Any, x: Any, k: Any) -> list[Any]:
            return [f.update(p, x, k(f.implement(p, x)))]

        response = learn if f.graph.owners else None
        game = Game((f.dom, f.dom), (f.cod, f.cod), f.implement, f.request, response, name=name)
        game._learner = f
        return game

    def then(self, other: "Game") -> "Game":
        """Play one after the other. Vector wires join and split as they do between learners.

        Raises:
            CompositionError: What this game gives is not what `other` takes.

        Examples:
            >>> from paralearn.theory import decision
            >>> second = decision("second", [0, 1], after=[[0, 1]])
            >>> (decision("first", [0, 1]) >> second).play((1, {0: 1, 1: 0}))
            (1, 0)
        """
        join: tuple[_Placed, ...] = ()
        if self.cod != _game(other).dom:
            try:
                on = identity(self.cod[0]) >> identity(other.dom[0])
                back = identity(other.dom[1]) >> identity(self.cod[1])
            except CompositionError:
                raise CompositionError(
                    f"cannot compose a game that gives {self.cod} with one that takes {other.dom}"
                ) from None
            join = Game(
                self.cod, other.dom, on.implement, lambda p, x, r: back.implement(p, r)
            )._atoms
        learner = in_series(self._learner, other._learner)
        return Game._new(self.dom, other.cod, (*self._atoms, *join, *other._atoms), learner)

    def tensor(self, other: "Game") -> "Game":
        """Play at the same time.

        Examples:
            >>> from paralearn.theory import decision
            >>> (decision("row", [0, 1]) @ decision("column", [0, 1])).players
            ('row', 'column')
        """
        n, m = map(len, self.cod)
        below = (_Placed(atom, i + n, j + m) for atom, i, j in _game(other)._atoms)
        dom = self.dom[0] @ other.dom[0], self.dom[1] @ other.dom[1]
        cod = self.cod[0] @ other.cod[0], self.cod[1] @ other.cod[1]
        return Game._new(
            dom, cod, (*self._atoms, *below), in_parallel(self._learner, other._learner)
        )

    __rshift__, __matmul__ = then, tensor

    @property
    def players(self) -> tuple[str, ...]:
        """The names of the games in it that have strategies, in the order written."""
        return tuple(atom.name for atom, _, _ in self._atoms if atom.best_response)

    def play(self, profile: Profile, x: Any = ()) -> Any:
        """What goes forward from x, when each player uses its strategy.

        Examples:
            >>> from paralearn.theory import decision
            >>> decision("me", ["left", "right"]).play(("left",))
            'left'
        """
        return pack(_forward(self._steps(profile), _items(self.dom[0], x, "x"))[-1])

    def coplay(self, profile: Profile, x: Any, r: Any) -> Any:
        """What goes on back, when x was played and r came back.

        Examples:
            >>> import paralearn as plr
            >>> from paralearn.theory import Game
            >>> f = plr.Backprop()(plr.para.scale())
            >>> Game.of(f).coplay((f.from_vector([1.0]),), [1], [4]).tolist()
            [4.0]
        """
        steps, asked = self._steps(profile), _items(self.cod[1], r, "r")
        return pack(_backward(steps, _forward(steps, _items(self.dom[0], x, "x")), asked))

    def best_responses(
        self, profile: Profile, x: Any = (), k: Continuation = None
    ) -> list[Profile]:
        """Every profile that this one is related to: each player's best, given the others' now.

        Args:
            profile, x, k: As in `is_equilibrium`.

        Examples:
            >>> from paralearn.theory import decision
            >>> decision("me", [1, 2, 3]).best_responses((1,), k=lambda move: move)
            [(3,)]
        """
        return list(itertools.product(*self._responses(profile, x, k)))

    def is_equilibrium(
        self,
        profile: Profile,
        x: Any = (),
        k: Continuation = None,
        *,
        tolerance: float | None = None,
    ) -> bool:
        """Whether the profile is a best response to itself, its floats to within `tolerance`.

        Args:
            profile: A strategy for each of `players`.
            x, k: As in `equilibria`.

        Examples:
            >>> from paralearn.theory import decision
            >>> decision("me", [1, 2, 3]).is_equilibrium((3,), k=lambda move: move)
            True
        """
        tolerance = read_tolerance(tolerance)
        return all(
            any(not difference(profile[i], strategy, tolerance) for strategy in best)
            for i, best in enumerate(self._responses(profile, x, k))
        )

    def equilibria(self, x: Any = (), k: Continuation = None) -> list[Profile]:
        """Every pure equilibrium of a finite game, found by trying each profile.

        Args:
            x, k: The context: what comes in, and a function from what goes out to what comes back.

        Returns:
            A list of profiles.

        Raises:
            ValueError: A player has no finite list of strategies, or there are over a million
                profiles.

        Examples:
            >>> from paralearn.theory import decision
            >>> decision("me", [-1, 0, 1]).equilibria(k=abs)
            [(-1,), (1,)]
        """
        choices = []
        for atom, _, _ in self._atoms:
            if atom.best_response:
                if atom.strategies is None:
                    raise ValueError(
                        f"{atom.name!r} has no finite list of strategies; approach an equilibrium "
                        "with respond, and test it with is_equilibrium"
                    )
                choices.append(atom.strategies)
        refuse_too_many(math.prod(map(len, choices)), "profiles")
        profiles = itertools.product(*choices)
        return [each for each in profiles if self.is_equilibrium(each, x, k, tolerance=0)]

    def respond(
        self, profile: Profile, x: Any = (), k: Continuation = None, *, rounds: int = 1
    ) -> Profile:
        """Each round, all the players move at once to a best response, unless they are at one.

        Args:
            profile, x, k: As in `is_equilibrium`.
            rounds: How many times they move.

        Returns:
            The profile after `rounds` rounds.

        Raises:
            ValueError: A player has no best response.

        Examples:
            >>> from paralearn.theory import decision
            >>> decision("me", [1, 2, 3]).respond((1,), k=lambda move: move)
            (3,)
        """
        for _ in range(whole_number(rounds, "rounds")):
            new = []
            for i, best in enumerate(self._responses(profile, x, k)):
                if not best:
                    raise ValueError(f"{self.players[i]!r} has no best response")
                new.append(next((x for x in best if not difference(profile[i], x)), best[0]))
            profile = tuple(new)
        return profile

    def _steps(self, profile: Profile) -> list[tuple[_Placed, Any]]:
        if not isinstance(profile, tuple | list) or len(profile) != len(self.players):
            raise ValueError(
                f"a profile is a tuple with one strategy for each of the players {self.players}; "
                f"got {profile!r:.80}"
            )
        given = iter(profile)
        return [(each, next(given) if each.atom.best_response else None) for each in self._atoms]

    def _responses(self, profile: Profile, x: Any, k: Continuation) -> Iterator[list[Any]]:
        """For each player, the best strategies in the context that the rest of the game makes."""
        if k is None and len(self.cod[1]):
            raise ValueError(
                f"the game is open: it awaits {self.cod[1]}. Pass the function k, or compose it "
                "with its payoffs"
            )
        steps = self._steps(profile)
        trail = _forward(steps, _items(self.dom[0], x, "x"))

        def continuation(index: int, y: Any) -> Any:
            (atom, i, j), rest = steps[index][0], steps[index + 1 :]
            played = _items(atom.cod[0], y, "the argument of k")
            after = _forward(rest, _splice(trail[index], i, len(atom.dom[0]), played))
            r = () if k is None else k(pack(after[-1]))
            back = _backward(rest, after, _items(self.cod[1], r, "the result of k"))
            return pack(back[j : j + len(atom.cod[1])])

        for index, ((atom, i, _), strategy) in enumerate(steps):
            if atom.best_response:
                seen = pack(trail[index][i : i + len(atom.dom[0])])
                context = seen, functools.partial(continuation, index)
                yield atom.call(list, atom.call(atom.best_response, strategy, *context))

    def __repr__(self) -> str:
        return f"<Game {self.dom} -> {self.cod}: {', '.join(self.players) or 'no players'}>"


def _pair(pair: Any) -> Pair:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise TypeError(f"each end of a game is a pair of spaces, (forward, back); got {pair!r}")
    return as_space(pair[0]), as_space(pair[1])


def _game(other: Any) -> Game:
    if not isinstance(other, Game):
        raise CompositionError(f"a Game composes only with a Game, as from Game.of; got {other!r}")
    return other


def refuse_too_many(count: int, what: str) -> None:
    if count > _MOST_LISTED:
        raise ValueError(
            f"there are about 10^{math.log10(count):.0f} {what}, and at most {_MOST_LISTED:,} "
            "can be listed"
        )


def _items(space: Space, value: Any, what: str) -> tuple[Any, ...]:
    if len(space) == 1:
        return (value,)
    if not isinstance(value, tuple | list) or len(value) != len(space):
        raise ValueError(
            f"{what} must be a tuple with one item for each wire of {space}; got {value!r:.80}"
        )
    return tuple(value)


def _splice(items: Profile, start: int, count: int, new: Profile) -> Profile:
    return (*items[:start], *new, *items[start + count :])


def _forward(steps: Sequence[tuple[_Placed, Any]], items: Profile) -> list[Profile]:
    """The values on the forward wires before each atom, and at the end."""
    trail = [items]
    for (atom, i, _), strategy in steps:
        n = len(atom.dom[0])
        y = atom.call(atom.play, strategy, pack(trail[-1][i : i + n]))
        trail.append(_splice(trail[-1], i, n, atom.call(_items, atom.cod[0], y, "its play")))
    return trail


def _backward(
    steps: Sequence[tuple[_Placed, Any]], trail: list[Profile], items: Profile
) -> Profile:
    for ((atom, i, j), strategy), before in zip(steps[::-1], trail[-2::-1], strict=True):
        m, x = len(atom.cod[1]), pack(before[i : i + len(atom.dom[0])])
        s = atom.call(atom.coplay, strategy, x, pack(items[j : j + m]))
        items = _splice(items, j, m, atom.call(_items, atom.dom[1], s, "its coplay"))
    return items
