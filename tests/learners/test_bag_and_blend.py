"""`bag` and `blend`, against their definitions."""

import pickle

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

import paralearn as plr
from paralearn import R, para
from paralearn.learners import bag, blend

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 2)).astype(np.float32)
Y = (X @ [1, 2] + RNG.normal(size=30)).astype(np.float32)[:, None]
LINE = plr.Backprop(0.3)(para.dense(2, 1))

#: Gives the label of a row that it has trained on, and 0 for any other.
MEMORY = plr.Learner(
    R(2),
    R(1),
    lambda seed: {},
    lambda p, a: [p.get(float(a[0]), 0.0)],
    lambda p, a, b: {**p, float(a[0]): float(b[0])},
    name="memory",
)


def fixed(function, **options):
    return plr.Learner(
        R(2), options.pop("cod", R(1)), implement=lambda p, a: function(a), **options
    )


def copies(model):
    return [copy["params"] for copy in model.params["bag"]["copies"]]


@pytest.mark.parametrize("batch_size", [7, 30])
def test_each_row_is_answered_by_the_one_copy_that_never_trains_on_it(batch_size):
    model = plr.Model(bag(MEMORY, 3, patience=None)).fit(X, Y, 3, batch_size)
    assert [len(params["memory"]) for params in copies(model)] == [20, 20, 20]
    assert model.history[-1]["loss"] == pytest.approx((Y**2).mean() / 2)
    np.testing.assert_allclose(model.predict(X), Y * 2 / 3, rtol=1e-6)


def test_each_copy_is_the_learner_trained_on_the_other_folds_with_their_weights():
    weights = np.arange(30) % 4
    folds = copies(plr.Model(bag(MEMORY, 3)).fit(X, Y))
    model = plr.Model(bag(LINE, 3, patience=None))
    starts = copies(model)
    model.fit(X, Y, epochs=2, weights=weights)
    for fold, start, found in zip(folds, starts, copies(model), strict=True):
        rows = np.isin(X[:, 0], list(fold["memory"]))
        stream = [(X[rows], Y[rows], weights[rows] / weights.mean())]
        expected = plr.Model(LINE, params=start).fit(stream, epochs=2).params
        np.testing.assert_allclose(LINE.to_vector(found), LINE.to_vector(expected), atol=1e-5)


def test_each_copy_stops_at_its_own_best_and_then_fit_ends():
    # Its answer rises by 1 in each epoch, so it is best nearest to its fold's mean.
    clock = plr.Learner(
        R(2), R(1), lambda s: 0.0, lambda p, a: [p], batch_update=lambda p, A, B: p + 1
    )
    y = 5 + 3 * Y
    folds = copies(plr.Model(bag(MEMORY, 3)).fit(X, Y))
    model = plr.Model(bag(clock, 3, patience=2)).fit(X, y, epochs=99)
    best = [round(y[~np.isin(X[:, 0], list(fold["memory"]))].mean()) for fold in folds]
    assert [params["learner"] for params in copies(model)] == best and len(set(best)) > 1
    assert len(model.history) == max(best) + 3 and model.history[-1]["stopped"]


@pytest.mark.slow
def test_a_layer_in_front_learns_from_the_requests_of_a_blend_of_bags():
    same = plr.Backprop(0.0)(para.linear([[2.0]]))
    plain, held = (
        plr.Model(plr.Backprop(0.05)(para.dense(2, 1)) >> f).fit(X, Y, 2, 8)
        for f in (same, blend(bag(same, 3), same))
    )
    np.testing.assert_allclose(held.predict(X), plain.predict(X), atol=1e-5)


def test_a_blend_sends_every_member_its_own_request_and_distrusts_a_memory():
    model = plr.Model(blend(bag(MEMORY), bag(LINE), LINE)).fit(X, Y, epochs=30)
    state = model.params["blend"]
    memory = state["members"][0]["bag"]["copies"][0]["params"]["memory"]
    assert memory.items() <= dict(zip(X[:, 0].tolist(), Y[:, 0].tolist(), strict=True)).items()
    assert state["weights"][0] < 0.1 and state["losses"][0] == pytest.approx((Y**2).mean() / 2)


@pytest.mark.parametrize("batch_size", [8, 30])
def test_a_blend_finds_the_convex_weights_of_least_error(batch_size):
    classes, options = (Y[:, 0] > 0).astype(int), {"cod": R(2), "error": "softmax"}
    first, second = (fixed(lambda a, i=i: [0, 4 * a[i]], **options) for i in (0, 1))
    harmful = fixed(lambda a: [4 * a[1], 0], **options)

    def loss(w):
        logit = 4 * (w * X[:, 0] + (1 - w) * X[:, 1])
        return np.mean(np.logaddexp(0, logit) - classes * logit)

    best = minimize_scalar(loss, bounds=(0, 1)).x
    model = plr.Model(blend(first, second)).fit(X, classes, 9, batch_size)
    np.testing.assert_allclose(model.params["blend"]["weights"], [best, 1 - best], atol=0.01)
    assert plr.Model(blend(second, harmful)).fit(X, classes, 9).params["blend"]["weights"][1] < 0.3


def test_they_save_at_any_step_and_resume_exactly(tmp_path):
    adam = plr.Backprop(0.3, optimizer="adam")(para.dense(2, 1))
    f, paths = blend(bag(adam, 2, patience=1, batch_size=5, passes=2), LINE), []

    def save(model):
        paths.append(tmp_path / str(len(paths)))
        model.save(paths[-1])

    unbroken = plr.Model(f).fit(X, Y, 4, 10, callback=save)
    for path in paths[0], paths[len(paths) // 2]:
        model = pickle.loads(pickle.dumps(plr.load(path)))
        model.fit(X, Y, len(unbroken.history) - len(model.history), 10)
        np.testing.assert_equal(model.params, unbroken.params)


def test_they_learn_from_single_examples():
    model = plr.Model(blend(bag(plr.Backprop(0.1)(para.dense(2, 1)), 2), fixed(lambda a: [9.0])))
    for a in np.random.default_rng(1).normal(size=(260, 2)):
        model.learn_one(a, a @ [1, 2])
    assert model.predict_one([1, 1]) == pytest.approx(3, abs=0.1)


def test_members_that_cannot_be_mixed_are_refused():
    with pytest.raises(TypeError, match="apply a rule first"):
        bag(para.dense(2, 1))
    with pytest.raises(TypeError, match="must be real"):
        bag(fixed(str, cod=plr.Set("text")))
    with pytest.raises(plr.CompositionError, match="one type"):
        blend(LINE, plr.Backprop()(para.dense(2, 2)))
    with pytest.raises(ValueError, match="member 0 reads 'quadratic' and member 1 'logistic'"):
        blend(LINE, plr.Backprop(error="logistic")(para.dense(2, 1)))
    with pytest.raises(ValueError, match="part 'bag': it cannot honour row weights"):
        plr.Model(bag(MEMORY)).fit(X, Y, weights=np.arange(30))


def test_a_schedule_that_has_ended_inside_them_is_reported(recwarn):
    brief = plr.Backprop(plr.schedules.Cosine(0.1, 2))(para.dense(2, 1))
    model = plr.Model(blend(LINE, bag(brief, 2))).fit(X, Y, epochs=2)
    assert not recwarn.list
    with pytest.warns(
        UserWarning, match="'blend' holds 'bag', which holds 'dense', which has a step"
    ):
        model.fit(X, Y)


def test_rows_of_a_group_share_a_fold():
    # Each row comes five times, and its label is noise, so only a leak can predict it.
    rng = np.random.default_rng(0)
    groups = np.arange(200) % 40
    x, y = np.eye(40)[groups], rng.normal(size=(40, 1))[groups]
    line = plr.Backprop(20.0)(plr.para.dense(40, 1, init="zeros", bias=False))

    def last_loss(**options):
        model = plr.Model(plr.learners.bag(line, patience=None, **options))
        return model.fit(x, y, 5, 200).history[-1]["loss"] / np.mean(y**2 / 2)

    assert last_loss() < 0.2 and last_loss(groups=groups.astype(str)) == pytest.approx(1, abs=1e-5)
    with pytest.raises(ValueError, match="5 folds need as many groups; got 2"):
        plr.learners.bag(line, groups=groups % 2)


def test_a_share_of_a_pass_takes_that_share_of_the_steps():
    line = plr.Backprop(0.01, optimizer="adam")(plr.para.dense(1, 1))
    model = plr.Model(plr.learners.bag(line, batch_size=10, passes=0.5))
    copies = model.fit(np.ones((100, 1)), np.ones(100), 1, 100).params["bag"]["copies"]
    assert [copy["params"]["dense"]["optimizer"]["count"] for copy in copies] == [4] * 5
