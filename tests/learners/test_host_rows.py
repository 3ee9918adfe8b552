"""What a host part is handed: the user's own precision, and a bounded number of rows."""

import numpy as np
import pytest

import paralearn as plr
from paralearn.learners import black_box, solver
from paralearn.para import dense

R, BIG = plr.R, 2**24
PICK = solver(lambda costs: np.eye(2)[costs.argmin(1)], R(2))


@pytest.mark.parametrize("backend", ["auto", "sweep"])
@pytest.mark.parametrize("kind", [np.float64, np.int32, np.int64])
def test_large_numbers_are_not_rounded_on_the_way_to_a_host_part(kind, backend):
    costs = np.array([[BIG + 1, BIG]], kind)
    for f in (PICK, black_box(lambda x: x + 4, R(2), R(2)) >> PICK):
        model = plr.Model(f, backend=backend)
        for found in (model.predict(costs)[0], model.predict_one(costs[0])):
            assert found.tolist() == [0, 1] and found.dtype == np.float32
        assert model.fit(costs, [[0, 1]]).history[0]["loss"] == 0
        assert f.implement(f.init(), costs[0].tolist()).tolist() == [0, 1]


def test_only_the_host_parts_own_columns_stay_wide_and_float32_stays_narrow():
    seen = []
    box = black_box(lambda x: seen.append(x.dtype) or np.float64(x), R(1), R(1))
    model = plr.Model(plr.Backprop()(dense(2, 1)) @ (box >> box))
    for kind in (np.float64, np.float32, np.uint8):
        assert model.predict(np.ones((2, 3), kind)).dtype == np.float32
    assert seen == [np.float64] * 2 + [np.float32] * 4


def test_the_user_bounds_the_rows_in_one_call():
    seen, x = [], np.zeros((10_000, 1))
    model = plr.Model(black_box(lambda x: seen.append(len(x)) or x, R(1), R(1)))
    model.predict(x)
    assert sum(seen) == 10_000 and max(seen) <= 4096
    seen.clear()
    rows = x[:7], x[:7]
    model.predict(x[:7], batch_size=3)
    model.loss(*rows, batch_size=4)
    model.fit(x[:1], x[:1], validation=rows, validation_batch_size=5, metrics=[lambda y, p: 0])
    assert seen == [3, 3, 1, 4, 3, 1, 5, 2, 5, 2]
    with pytest.raises(ValueError, match="batch_size must be a whole number, at least 1"):
        model.predict(x, batch_size=0)
