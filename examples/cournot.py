"""Open games: the prisoner's dilemma, and two gradient learners in a Cournot duopoly."""

import sys

import numpy as np

import paralearn as plr
from paralearn.theory import Game, decision, payoffs

# The price is A - B(q₁ + q₂), and each unit costs C to make.
A, B, C = 12.0, 1.0, 3.0
NASH, CARTEL = (A - C) / (3 * B), (A - C) / (4 * B)


def dilemma():
    moves = ["cooperate", "defect"]
    table = {
        ("cooperate", "cooperate"): (3, 3),
        ("cooperate", "defect"): (0, 5),
        ("defect", "cooperate"): (5, 0),
        ("defect", "defect"): (1, 1),
    }
    return ((decision("row", moves) @ decision("column", moves)) >> payoffs(table)).equilibria()


def duopoly(rounds=200):
    """The quantities after some rounds, and whether that is an equilibrium of the game."""
    # Under the product error a request is a slope, so each firm is told its marginal loss.
    firm = plr.Backprop(0.1, error="product")(plr.para.constant(plr.R(1)))
    firms = Game.of(firm, "first") @ Game.of(firm, "second")

    def marginal_losses(strategy, quantities, nothing):
        price = A - B * sum(quantities)
        return tuple(C - price + B * q for q in quantities)

    market = Game(firms.cod, (plr.R(0), plr.R(0)), lambda strategy, q: (), marginal_losses)
    game = firms >> market
    profile = game.respond((firm.from_vector([0.5]), firm.from_vector([6.0])), rounds=rounds)
    return np.concatenate(firms.play(profile)), game.is_equilibrium(profile)


if __name__ == "__main__":
    found = dilemma()
    print(f"Equilibria of the prisoner's dilemma: {found}")
    quantities, settled = duopoly()
    gap = abs(quantities - NASH).max()
    print(f"Two gradient players make {quantities[0]:.5f} and {quantities[1]:.5f}")
    print(f"Cournot's quantity is {NASH:.5f}, {gap:.1e} away; a cartel's would be {CARTEL:.5f}")
    print(f"An equilibrium of the open game: {settled}")
    sys.exit(int(not (found == [("defect", "defect")] and settled and gap < 1e-3)))
