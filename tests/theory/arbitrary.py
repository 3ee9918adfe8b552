"""Learners for the tests of functors out of Learn."""

import numpy as np

import paralearn as plr

R2 = plr.R(2)


def arbitrary(seed, dom=R2, cod=R2):
    """A learner with no structure at all, so that any misplaced argument shows."""
    rng = np.random.default_rng(seed)
    n, m = dom.size, cod.size
    i, u, r = (rng.normal(0, 0.7, shape) for shape in ((2 + n, m), (2 + n + m, 2), (2 + n + m, n)))
    return plr.Learner(
        dom,
        cod,
        init=lambda _: np.random.default_rng(seed).normal(size=2),
        implement=lambda p, a: np.sin(np.hstack([p, a]) @ i),
        update=lambda p, a, b: np.sin(np.hstack([p, a, b]) @ u),
        request=lambda p, a, b: np.sin(np.hstack([p, a, b]) @ r),
        name=f"f{seed}",
    )
