"""Row weights, against repeated rows and the literal formula."""

import numpy as np
import optax
import pytest

import paralearn as plr
from paralearn import R, para

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(7, 3)), RNG.normal(size=(7, 2))
COUNTS = np.array([3, 0, 1, 2, 1, 0, 4])
NETWORK = para.dense(3, 4) >> para.activation("tanh", R(4)) >> para.dense(4, 2)
LINE = plr.Backprop(0.1)(para.dense(3, 2))


def vector(model):
    return model.learner.to_vector(model.params)


def mean_of_targets(**options):
    def update(p, A, B, weights):
        return weights @ B / len(B)

    return plr.Learner(
        R(3), R(2), lambda seed: np.zeros(2), lambda p, a: p, batch_update=update, **options
    )


HOST = plr.Learner(R(3), R(3), implement=lambda p, a: a, request=lambda p, a, b: b)
LEARNERS = {
    "adam": plr.Backprop(0.1, optimizer="adam")(NETWORK),
    "optax": plr.Backprop(optimizer=optax.chain(optax.clip_by_global_norm(0.1), optax.sgd(1)))(
        NETWORK
    ),
    "through a host part": plr.Backprop(0.1)(para.dense(3, 3)) >> HOST >> LINE,
    "four functions": mean_of_targets(uses_weights=True),
}


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["auto", "sweep"])
@pytest.mark.parametrize("name", LEARNERS)
def test_whole_weights_in_a_full_batch_are_repeated_rows(name, backend):
    weighed, repeated = (plr.Model(LEARNERS[name], backend=backend) for _ in "ab")
    rows = X.repeat(COUNTS, 0), Y.repeat(COUNTS, 0)
    weighed.fit(X, Y, epochs=3, weights=COUNTS, validation=(X, Y, 5 * COUNTS))
    repeated.fit(*rows, epochs=3, validation=rows)
    np.testing.assert_allclose(vector(weighed), vector(repeated), atol=1e-5)
    for key in ("loss", "validation_loss"):
        assert weighed.history[-1][key] == pytest.approx(repeated.history[-1][key], rel=1e-5)
    assert weighed.loss(X, Y, weights=COUNTS) == pytest.approx(repeated.loss(*rows), rel=1e-5)


def by_hand(weights):
    state = LINE.init()["dense"]["weights"]
    W, b = state["W"], state["b"]
    for x, y, weight in zip(X, Y, weights, strict=True):
        slope = weight * (x @ W + b - y)
        W, b = W - 0.1 * np.outer(x, slope), b - 0.1 * slope
    return X @ W + b


def test_a_batch_of_one_feels_weights_divided_by_their_mean_over_all_rows(tmp_path):
    np.save(tmp_path / "x.npy", X)
    for x in (X, np.load(tmp_path / "x.npy", mmap_mode="r")):
        model = plr.Model(LINE).fit(x, Y, batch_size=1, shuffle=False, weights=COUNTS)
        np.testing.assert_allclose(model.predict(X), by_hand(COUNTS / COUNTS.mean()), atol=1e-5)


def test_a_stream_and_learn_one_take_weights_as_they_are():
    weights = COUNTS + 0.5
    stream = plr.Model(LINE).fit(zip(X[:, None], Y[:, None], weights[:, None], strict=True))
    single = plr.Model(LINE)
    for row in zip(X, Y, weights, strict=True):
        single.learn_one(*row)
    for model in (stream, single):
        np.testing.assert_allclose(model.predict(X), by_hand(weights), atol=1e-5)


def test_a_weight_never_scales_a_request():
    seen = []

    def update(p, A, B, weights):
        seen.append(B)
        return p

    spy = plr.Learner(
        R(3), R(3), lambda seed: 0, lambda p, a: a, batch_update=update, uses_weights=True
    )
    for weights in (None, COUNTS):
        plr.Model(spy >> LINE).fit(X, Y, shuffle=False, weights=weights)
    np.testing.assert_allclose(*seen, atol=1e-6)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (COUNTS - 1, "not negative; row 1 has -1"),
        ([1, 1, np.nan, 1, 1, 1, 1], "finite.*row 2 has nan"),
        (0 * COUNTS, "all zero"),
        (COUNTS[1:], r"shape \(6,\), but there are 7 rows"),
        (list("abcdefg"), "real numbers"),
    ],
)
def test_bad_weights_are_refused_before_anything_changes(weights, message):
    model = plr.Model(LINE)
    for options in ({"weights": weights}, {"validation": (X, Y, weights)}):
        with pytest.raises(ValueError, match=message):
            model.fit(X, Y, **options)
    np.testing.assert_equal(model.params, LINE.init())


def test_a_part_that_cannot_honour_weights_is_refused_by_name_unless_it_is_frozen():
    counter = plr.Learner(R(3), R(3), lambda s: 0, lambda p, a: a, lambda p, a, b: p + 1, name="n")
    model = plr.Model(counter >> LINE)
    with pytest.raises(ValueError, match="part 'n': it cannot honour row weights"):
        model.fit(X, Y, weights=COUNTS)
    with pytest.raises(ValueError, match="part 'n': it cannot honour row weights"):
        model.learn_one(X[0], Y[0], weight=2)
    assert model.params["n"] == 0
    frozen = plr.Model(counter.freeze() >> LINE).fit(X, Y, weights=COUNTS)
    expected = plr.Model(LINE).fit(X, Y, weights=COUNTS)
    np.testing.assert_allclose(frozen.predict(X), expected.predict(X), atol=1e-6)


def test_a_new_backward_does_not_inherit_the_claim_to_honour_weights():
    class Mine(plr.protocol.Gradient):
        def backward(self, state, residual, feedback):
            return super().backward(state, residual, feedback)

    class Rule(plr.Backprop):
        def part(self, function):
            return Mine(function, self.step, self.optimizer, self.error)

    with pytest.raises(ValueError, match="'dense': it cannot honour"):
        plr.Model(Rule()(para.dense(3, 2))).fit(X, Y, weights=COUNTS)


def test_a_row_of_no_weight_cannot_overflow_a_step():
    f = plr.Backprop(0.1, "poisson")(para.dense(1, 1))
    models = [plr.Model(f, params=f.from_vector(np.float32([1, 0])), backend="xla") for _ in "ab"]
    models[0].fit([[1], [500]], [2, 2], weights=[1, 0])
    np.testing.assert_allclose(vector(models[0]), vector(models[1].fit([[1]], [2])), rtol=1e-6)
