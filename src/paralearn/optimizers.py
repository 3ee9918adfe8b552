"""Optimisers with settings other than those of "sgd", "momentum", "adam" and "adamw"."""

from ._category.optimizers import SGD, Adam, Optimizer

__all__ = ["SGD", "Adam", "Optimizer"]
