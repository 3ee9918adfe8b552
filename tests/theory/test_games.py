import itertools

import numpy as np
import pytest
from theory.arbitrary import R2, arbitrary

import paralearn as plr
from paralearn.theory import Game, decision, payoffs

DIGIT = plr.Set("digit")
END = (DIGIT, DIGIT)


def table_game(seed):
    """A game on the digits 0 to 2, made of random tables; and its three functions."""
    rng = np.random.default_rng(seed)
    plays, coplays = rng.integers(3, size=(2, 3)), rng.integers(3, size=(2, 3, 3))
    related = rng.random((2, 3, 3, 3, 3, 2)) < 0.7
    functions = (
        lambda s, x: int(plays[s, x]),
        lambda s, x, r: int(coplays[s, x, r]),
        lambda s, x, k: [t for t in (0, 1) if related[s, x, k(0), k(1), k(2), t]],
    )
    return Game(END, END, *functions, strategies=(0, 1), name=f"g{seed}"), functions


@pytest.mark.parametrize("seed", range(0, 20, 2))
def test_composition_and_tensor_are_those_of_the_definition(seed):
    (G, (play, coplay, best)), (H, (play2, coplay2, best2)) = table_game(seed), table_game(seed + 1)
    rng = np.random.default_rng(seed)
    one, two = rng.integers(3, size=3), rng.integers(3, size=(3, 3, 2))
    for s, t, x, z in itertools.product((0, 1), (0, 1), range(3), range(3)):
        y = play(s, x)
        assert (G >> H).play((s, t), x) == play2(t, y)
        assert (G >> H).coplay((s, t), x, z) == coplay(s, x, coplay2(t, y, z))
        first = best(s, x, lambda y, t=t: coplay2(t, y, one[play2(t, y)]))
        expected = [*itertools.product(first, best2(t, y, one.__getitem__))]
        assert (G >> H).best_responses((s, t), x, one.__getitem__) == expected
        assert (G >> H).is_equilibrium((s, t), x, one.__getitem__) == ((s, t) in expected)

        w = play2(t, z)
        assert (G @ H).play((s, t), (x, z)) == (y, w)
        assert (G @ H).coplay((s, t), (x, z), (z, x)) == (coplay(s, x, z), coplay2(t, z, x))
        both = best(s, x, lambda y, w=w: two[y, w, 0]), best2(t, z, lambda w, y=y: two[y, w, 1])
        found = (G @ H).best_responses((s, t), (x, z), lambda ys: tuple(two[ys]))
        assert found == [*itertools.product(*both)]


@pytest.mark.parametrize("seed", range(0, 20, 4))
def test_interchange_and_identities(seed):
    F, G, H, K = (table_game(seed + i)[0] for i in range(4))
    table, wire = np.random.default_rng(seed).integers(3, size=(3, 3, 2)), Game.identity(END)
    layers, strands = (F @ G) >> (H @ K), (wire >> F >> H) @ (G >> K >> wire)
    context = (1, 2), lambda ys: tuple(table[ys])
    for f, g, h, k in itertools.product((0, 1), repeat=4):
        found = {(a, c, b, d) for a, b, c, d in strands.best_responses((f, h, g, k), *context)}
        assert found == set(layers.best_responses((f, g, h, k), *context))


@pytest.mark.parametrize("seed", range(0, 15, 3))
def test_learn_to_games_is_a_monoidal_functor(seed, x64):
    f, g, h = arbitrary(seed), arbitrary(seed + 1), arbitrary(seed + 2, plr.R(4))
    game, whole = (Game.of(f) @ Game.of(g)) >> Game.of(h), (f @ g) >> h
    profile, p = (f.init(), g.init(), h.init()), whole.init()
    a, b, c = np.random.default_rng(seed).normal(size=(3, 2))
    output = whole.implement(p, (a, b))
    np.testing.assert_allclose(game.play(profile, (a, b)), output)
    np.testing.assert_allclose(game.coplay(profile, (a, b), c), whole.request(p, (a, b), c))
    (response,) = game.best_responses(profile, (a, b), np.cos)
    updated = whole.update(p, (a, b), np.cos(output))
    np.testing.assert_allclose([s for each in response for s in each.values()], [*updated.values()])


def test_a_learners_equilibria_are_the_fixed_points_of_learning():
    f = plr.Backprop(0.5)(plr.para.constant(R2))
    game, goal = Game.of(f), lambda y: np.array([1.0, 2.0])
    assert not game.is_equilibrium((f.init(),), k=goal)
    assert game.is_equilibrium((f.from_vector([1.0, 2.0]),), k=goal)
    assert game.is_equilibrium(game.respond((f.init(),), k=goal, rounds=20), k=goal)
    with pytest.raises(ValueError, match="'learner' has no finite list of strategies"):
        game.equilibria(k=goal)


@pytest.mark.parametrize("seed", range(10))
def test_equilibria_are_nash_equilibria(seed):
    u = np.random.default_rng(seed).integers(4, size=(3, 2, 3, 2))
    players = decision("a", range(2)) @ decision("b", range(3)) @ decision("c", range(2))
    game = players >> payoffs(lambda moves: tuple(u[:, *moves]), players=3)
    stable = np.all([u[i] == u[i].max(axis=i, keepdims=True) for i in range(3)], axis=0)
    assert game.equilibria() == [tuple(each) for each in np.argwhere(stable)]


def test_matching_pennies_has_no_pure_equilibrium_and_responses_cycle():
    players = decision("match", [0, 1]) @ decision("differ", [0, 1])
    game = players >> payoffs(lambda m: (m[0] == m[1], m[0] != m[1]))
    assert game.equilibria() == []
    assert [game.respond((0, 0), rounds=n) for n in (1, 2, 4)] == [(0, 1), (1, 1), (0, 0)]


def test_a_sequential_game_has_nash_equilibria_that_rest_on_a_threat():
    entry = ["in", "out"]
    table = {("in", "fight"): (-1, -1), ("in", "share"): (1, 1)}
    table |= {("out", reply): (0, 2) for reply in ("fight", "share")}
    game = decision("entrant", entry) >> decision("firm", ["fight", "share"], after=[entry])
    found = (game >> payoffs(table)).equilibria()
    assert len(found) == 4
    assert {(move, plan["in"]) for move, plan in found} == {("in", "share"), ("out", "fight")}


def test_a_long_series_needs_no_deep_stack():
    step = Game(END, END, lambda s, x: x + 1, lambda s, x, r: r - 1)
    game = Game.identity(END)
    for _ in range(2000):
        game = game >> step
    assert (game.play((), 0), game.coplay((), 0, 0)) == (2000, -2000)


def test_bad_games_are_refused():
    players = decision("a", [0, 1]) @ decision("b", [0, 1])
    with pytest.raises(ValueError, match="the game is open"):
        players.equilibria()
    with pytest.raises(ValueError, match=r"one strategy for each of the players \('a', 'b'\)"):
        players.play((0,))
    with pytest.raises(plr.PartError, match=r"'b': 7 is not one of its moves"):
        players.play((0, 7))
    with pytest.raises(plr.PartError, match=r"no entry for the moves \(1, 0\)"):
        (players >> payoffs({(0, 0): (1, 1)})).equilibria()
    with pytest.raises(plr.PartError, match="a payoff must be a real number; got nan"):
        (players >> payoffs(lambda moves: (np.nan, 0))).equilibria()
    with pytest.raises(plr.CompositionError, match="cannot compose a game that gives"):
        players >> payoffs({}, players=3)
    with pytest.raises(ValueError, match=r"about 10\^30 strategies for 'late'"):
        decision("late", [0, 1], after=[range(100)])
    with pytest.raises(TypeError, match="must be a list of moves"):
        decision("a", "left")
    f = plr.Backprop(error="softmax")(plr.para.dense(2, 2))
    with pytest.raises(plr.CompositionError, match="compose the learners first"):
        Game.of(f) >> Game.of(f)
