"""Checks by sampling: a learner's soundness, equivalence, and whether a rule is a functor."""
