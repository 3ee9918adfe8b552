"""The delayed trace and the fixed-point trace."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import paralearn as plr
from paralearn import Index, R, Seq, identity, para, swap
from paralearn.protocol import Padded

L = plr.Backprop(0.1)
close = functools.partial(np.testing.assert_allclose, rtol=0, atol=1e-10)


def layer(n, m):
    return para.dense(n, m) >> para.activation("tanh", R(m))


def numbers(rng, f, scale=0.5):
    return rng.normal(size=len(f.to_vector(f.init()))) * scale


def sequences(rng, lengths, size):
    return [rng.normal(size=(n, size)) for n in lengths]


def unrolled(cell, steps, item, state):
    wiring = plr.Wiring(item**steps)
    (s,), outputs = wiring.add(para.zero(state)), []
    for t, a in enumerate(wiring.inputs):
        b, s = wiring.add(cell.named(f"step{t}"), a, s)
        outputs.append(b)
    wiring.add(para.discard(state), s)
    return wiring.finish(*outputs).tie(*(f"step{t}" for t in range(steps)))


def test_the_delayed_trace_is_the_unrolled_tied_diagram(x64):
    rng = np.random.default_rng(0)
    cell = para.elman(2, 3) >> para.dense(3, 2) @ identity(R(3))
    rule = plr.Backprop(0.1, "softmax", alpha="mean")
    f, g = rule(para.delayed_trace(cell, R(3))), rule(unrolled(cell, 9, R(2), R(3)))
    vector = numbers(rng, cell)
    (a, b), p, q = sequences(rng, [9, 9], 2), f.from_vector(vector), g.from_vector(vector)
    close(f.implement(p, a), g.implement(q, tuple(a)))
    close(f.request(p, a, b), g.request(q, tuple(a), tuple(b)))
    close(f.to_vector(f.update(p, a, b)), g.to_vector(g.update(q, tuple(a), tuple(b))))


@pytest.mark.slow
@pytest.mark.parametrize("truncate", [None, 2])
def test_a_batch_of_unequal_lengths_agrees_with_pytorch(x64, truncate):
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(1)
    f = L(para.delayed_trace(para.gru(2, 3), R(3), truncate=truncate))
    start = f.from_vector(numbers(rng, f))
    X, Y = sequences(rng, [5, 1, 3], 2), sequences(rng, [5, 1, 3], 3)
    model = plr.Model(f, params=start).fit(X, Y)

    before = start["delayed_trace"]["weights"]["gru"]
    W, U, b, c = leaves = [torch.tensor(before[key], requires_grad=True) for key in "WUbc"]
    loss = 0
    for xs, ys in zip(X, Y, strict=True):
        h = torch.zeros(1, 3, dtype=torch.float64)
        for t, (x, y) in enumerate(zip(torch.tensor(xs), torch.tensor(ys), strict=True)):
            h = h.detach() if truncate and t % truncate == 0 else h
            h = torch.gru_cell(x[None], h, W.T, U.T, b, torch.cat([torch.zeros(6), c]))
            loss = loss + ((h - y) ** 2).sum() / 2 / len(X)
    loss.backward()
    close(model.history[0]["loss"], loss.item())
    for key, leaf in zip("WUbc", leaves, strict=True):
        found = model.params["delayed_trace"]["weights"]["gru"][key]
        close(found, (leaf - 0.1 * leaf.grad).detach())


def test_yanking_fails_and_gives_a_delay():
    delay = para.delayed_trace(swap(R(1), R(1)), R(1))
    found = plr.Model(L(delay)).predict([[1, 2, 3], [4]])
    assert [steps[:, 0].tolist() for steps in found] == [[0, 1, 2], [0]]
    with pytest.raises(ValueError, match="unequal length"):
        np.asarray(found)


def test_the_body_never_meets_padding():
    logarithm = plr.Para(R(1), R(1), lambda key: jnp.ones(1), lambda p, a: jnp.log(p * a))
    f = L(para.each(logarithm) >> para.last(Seq(R(1))))
    model = plr.Model(f).fit([[1, 1, np.e], [np.e**3]], [0, 0])
    np.testing.assert_allclose(f.to_vector(model.params), [1 - 0.1 * (1 + 3) / 2], rtol=1e-6)


def test_buffers_in_a_trace_ignore_padding():
    def remember(p, a):
        return a, {"seen": a}

    mean = plr.Para(R(1), R(1), lambda key: {"seen": jnp.zeros(1)}, remember, buffers=["seen"])
    X = [np.arange(9.0), [20.0]]  # Both are padded, to ten steps.
    for weights, wanted in ((None, (36 + 20) / 10), ([1, 3], (36 + 60) / 12)):
        model = plr.Model(L(para.each(mean))).fit(X, X, weights=weights)
        np.testing.assert_allclose(model.params["each"]["weights"]["para"]["seen"], wanted, 1e-6)


def test_stacked_traces_carry_slopes_between_learners(x64):
    rng = np.random.default_rng(2)
    first, second = para.elman(2, 3), layer(3, 2)
    apart = L(para.residual(para.delayed_trace(first, R(3)) >> para.each(second)))
    cell = para.copy(R(2)) @ identity(R(3)) >> identity(R(2)) @ first
    cell = cell >> (identity(R(2)) @ second >> para.add(R(2))) @ identity(R(3))
    fused = L(para.delayed_trace(cell, R(3)))
    vector, (a, b) = numbers(rng, cell), sequences(rng, [4, 4], 2)
    new = [f.to_vector(f.update(f.from_vector(vector), a, b)) for f in (apart, fused)]
    close(*new)


def test_a_plain_learner_in_front_of_a_trace_gets_unpadded_requests():
    seen = []
    front = plr.Learner(
        plr.Set("word"),
        Seq(R(1)),
        init=lambda seed: 0,
        implement=lambda p, word: np.ones((len(word), 1)),
        update=lambda p, word, b: seen.append(b[:, 0].tolist()) or p,
    )
    f = front >> L(para.each(para.linear([[2.0]])))
    plr.Model(f).fit(["abc", "d"], [[0, 1, 2], [3]], shuffle=False)
    assert seen == [[-3, -1, 1], [3]]


def test_a_para_of_ones_own_reads_a_padded_row():
    mean = plr.Para(Seq(R(1)), R(1), implement=lambda p, a: a.values.sum(0) / a.lengths)
    np.testing.assert_allclose(plr.Model(L(mean)).predict([[1, 2, 6], [5]]), [[3], [5]])


def stepwise(function):
    return plr.Para(Seq(R(1)), Seq(R(1)), implement=lambda p, a: function(a))


def test_a_para_of_ones_own_cannot_fill_the_padding():
    total = plr.Para(Seq(R(1)), R(1), implement=lambda p, a: a.values.sum(0))
    f = L(stepwise(lambda a: Padded(a.values + a.values[:1], a.lengths)) >> total)
    a = np.ones(9)  # Padded to ten steps.
    assert f.implement({}, a) == [18]
    assert f.request({}, a, [17])[:, 0].tolist() == [1 - 10] + [1 - 1] * 8


@pytest.mark.parametrize(("change", "message"), [(-1, "length 0"), (0.5, "whole")])
def test_an_impossible_length_is_refused(change, message):
    f = stepwise(lambda a: Padded(a.values, a.lengths + change))
    with pytest.raises(plr.PartError, match=f"'para': its output has .*{message}"):
        f.implement({}, [4])


def test_a_padded_row_is_not_returned_as_a_bare_array():
    with pytest.raises(plr.PartError, match="its output is a bare array; return a Padded"):
        stepwise(lambda a: 2 * a.values).implement({}, [1, 2])


def test_a_residual_adds_each_wire_alone():
    double = para.linear([[2.0]])
    f = para.residual(para.each(double) @ double @ para.each(double))
    found = f.implement({}, ([1, 2], [3], [4]))
    assert [np.ravel(x).tolist() for x in found] == [[3, 6], [9], [12]]


@pytest.mark.slow
def test_a_tagger_learns_classes_and_resumes_exactly(tmp_path):
    rng = np.random.default_rng(3)
    X = [rng.integers(3, size=n) for n in rng.integers(2, 6, size=64)]
    Y = [np.append(0, x[:-1]) for x in X]
    words = para.embedding(3, 4) >> para.dropout(R(4), 0.05)
    cell = words @ identity(R(8)) >> para.gru(4, 8) >> para.dense(8, 3) @ identity(R(8))
    f = plr.Backprop(0.05, "softmax", optimizer="adam")(para.delayed_trace(cell, R(8)))
    model = plr.Model(f).fit(X, Y, epochs=15)
    assert np.mean(np.vstack(list(model.predict(X))).argmax(1) == np.hstack(Y)) > 0.95
    assert model.params["delayed_trace"]["weights"]["dropout"]["key"][1] == 30
    model.save(tmp_path / "model")
    resumed = plr.load(tmp_path / "model").fit(X, Y)
    jax.tree.map(np.testing.assert_array_equal, resumed.params, model.fit(X, Y).params)
    with pytest.raises(ValueError, match="Y at row 1 has class 3 at step 0"):
        model.fit([[0], [1]], [[0], [3]])
    with pytest.raises(ValueError, match="X at row 0 has index 7 at step 1"):
        model.predict([[0, 7]])


def test_a_sequence_of_indices_requests_no_change():
    f = plr.Backprop(error="softmax")(para.each(para.embedding(3, 2)))
    assert f.request(f.init(), [2, 0, 1], [1, 1, 0]).tolist() == [2, 0, 1]


def test_a_frozen_part_of_the_body_stays():
    cell = (para.elman(1, 2) >> para.dense(2, 1) @ identity(R(2))).freeze("elman")
    f = plr.Backprop(0.1, optimizer="adamw")(para.delayed_trace(cell, R(2)))
    p = f.init()
    old, new = (q["delayed_trace"]["weights"] for q in (p, f.update(p, [1, 2], [3, 4])))
    np.testing.assert_array_equal(new["elman"]["W"], old["elman"]["W"])
    assert len(f.to_vector(p)) == 3 and (new["dense"]["W"] != old["dense"]["W"]).all()


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([np.ones((2, 2)), np.ones((0, 2))], "X at row 1 has no steps"),
        ([np.ones((2, 3))], r"X at row 0 has shape \(2, 3\), but Seq\(R\(2\)\) needs \(steps, 2\)"),
        (np.ones((5, 2)), r"has shape \(2,\)"),
        ([np.ones((3, 2)), [[1, 2], [3, np.nan]]], "X has NaN at row 1, step 1, column 1"),
        ([], "no rows"),
        ("text", "must be a list with one sequence"),
    ],
)
def test_bad_sequences(X, message):
    with pytest.raises(ValueError, match=message):
        plr.Model(L(para.last(Seq(R(2))))).predict(X)


@pytest.mark.slow
def test_lengths_must_agree():
    model = plr.Model(L(para.each(para.dense(1, 1))))
    before = model.params
    for call in (model.fit, model.loss):
        with pytest.raises(ValueError, match="an output has 2 steps, but its target has 3"):
            call([[1, 2, 3], [1, 2]], [[1, 2, 3], [1, 2, 3]])
    jax.tree.map(np.testing.assert_array_equal, model.params, before)
    with pytest.raises(ValueError, match="'each': its inputs have 2 and 1 steps"):
        plr.Model(L(para.each(para.add(R(1))))).predict(([[1, 2]], [[1]]))


@pytest.mark.parametrize("trace", [para.delayed_trace, para.fixed_point])
def test_bad_bodies(trace):
    with pytest.raises(ValueError, match=r"R\(2\) does not end in R\(3\)"):
        trace(para.dense(5, 2), R(3))
    with pytest.raises(TypeError, match="before applying a rule"):
        trace(L(para.dense(2, 2)), R(1))
    with pytest.raises(TypeError, match="must be real"):
        trace(identity(R(1) @ Index(2)), Index(2))


def trace(f, n):
    return para.fixed_point(f, R(n))


def wires(n):
    return identity(R(n))


F, G, H = layer(4, 4), layer(2, 2), layer(2, 2)
# Each side, and the order in which the right side lists the left side's parts.
AXIOMS = {
    "naturality": (G >> trace(F, 2) >> H, trace(G @ wires(2) >> F >> H @ wires(2), 2), [0, 1, 2]),
    "sliding": (trace(F >> wires(2) @ G, 2), trace(wires(2) @ G >> F, 2), [1, 0]),
    "vanishing": (trace(F, 2), trace(trace(F, 1), 1), [0]),
    "vanishing unit": (G, trace(G, 0), [0]),
    "superposing": (G @ trace(F, 2), trace(G @ F, 2), [0, 1]),
    "yanking": (G, G >> trace(swap(R(2), R(2)), 2), [0]),
}


@pytest.mark.slow
@pytest.mark.parametrize("axiom", AXIOMS)
def test_the_trace_axioms_hold_on_contractions(x64, axiom):
    left, right, order = AXIOMS[axiom]
    sizes = {"naturality": [6, 20, 6], "sliding": [20, 6], "superposing": [6, 20]}
    left, right = L(left), L(right)
    for seed in range(3):
        rng = np.random.default_rng(seed)
        vector = rng.uniform(-0.24, 0.24, len(left.to_vector(left.init())))
        parts = np.split(np.arange(len(vector)), np.cumsum(sizes.get(axiom, [0]))[:-1])
        moved = np.concatenate([parts[i] for i in order])
        a, b = rng.normal(size=left.dom.size), rng.normal(size=left.cod.size)
        p, q = left.from_vector(vector), right.from_vector(vector[moved])
        close(np.hstack(left.implement(p, a)), np.hstack(right.implement(q, a)))
        close(np.hstack(left.request(p, a, b)), np.hstack(right.request(q, a, b)))
        close(left.to_vector(left.update(p, a, b))[moved], right.to_vector(right.update(q, a, b)))


def test_a_linear_loop_has_its_closed_form(x64):
    rng = np.random.default_rng(4)
    M = rng.uniform(-0.3, 0.3, (5, 4))
    f = L(trace(para.linear(M), 3))
    whole = M[:2, :1] + M[:2, 1:] @ np.linalg.solve(np.eye(3) - M[2:, 1:], M[2:, :1])
    for scale in (1, 1e-20):  # The tolerance is relative, so tiny slopes are solved as well.
        a, b = rng.normal(size=2) * scale, rng.normal(size=1) * scale
        close(f.implement({}, a) / scale, a @ whole / scale)
        close(f.request({}, a, b) / scale, (a - whole @ (a @ whole - b)) / scale)


def affine_loop(**settings):
    """s = a + w s, where w is the second input."""
    body = plr.Para(R(2) @ R(1), R(1), implement=lambda p, x: x[0][:1] + x[0][1:] * x[1])
    return para.fixed_point(body >> para.copy(R(1)), R(1), **settings)


LOOP = affine_loop(max_steps=25)


def test_rows_do_not_depend_on_their_batch():
    model = plr.Model(L(affine_loop()))
    quick, slow = model.predict([[1, 0.5], [1, 0.1]]), model.predict([[1, 0.5], [1, 0.95]])
    assert quick[0] == slow[0]
    np.testing.assert_allclose(slow[:, 0], [2, 20], rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("w", [2.0, -1.0])
def test_no_convergence_is_an_error_when_predicting(w):
    with pytest.raises(plr.PartError, match="'fixed_point': the fixed point did not converge"):
        plr.Model(L(LOOP)).predict([[1, 0.5], [1, w]])


def test_a_loose_tolerance_does_not_take_a_drift_for_a_solution():
    loose = affine_loop(tolerance=0.16, max_steps=8)
    np.testing.assert_allclose(loose.implement({}, [1, 0.5]), [2], rtol=0.1)
    with pytest.raises(plr.PartError, match="did not converge"):
        loose.implement({}, [1, 1])


def test_damping_stops_an_oscillation():
    np.testing.assert_allclose(affine_loop(damping=0.5).implement({}, [1, -1]), [0.5])


def test_a_part_that_accepts_missing_values_does_not_hide_the_error():
    host = plr.Learner(R(1), R(1), implement=lambda p, a: np.nan_to_num(a), accepts_missing=True)
    with pytest.raises(plr.PartError, match="did not converge"):
        plr.Model(L(LOOP) >> host).predict([[1, 2]])


@pytest.mark.slow
@pytest.mark.parametrize(("row", "what"), [([1, 2], "point"), ([0, 2], "point's slope")])
def test_no_convergence_is_an_error_in_compiled_training(row, what):
    f = L(para.scale() @ wires(1) >> LOOP)
    X, Y = [[1, 0.5], [1, 0.5], row, [1, 0.5]], np.ones(4)
    model = plr.Model(f)
    with pytest.raises(plr.PartError, match=f"the fixed {what} did not converge"):
        model.fit(X, Y, batch_size=1, shuffle=False)
    good = plr.Model(f).fit(X[:2], Y[:2], batch_size=1)
    np.testing.assert_allclose(f.to_vector(model.params), f.to_vector(good.params), rtol=1e-6)


def test_a_failure_inside_another_trace_is_named():
    with pytest.raises(plr.PartError, match=r"'each/fixed_point': .* did not converge"):
        para.each(LOOP).implement({}, [[1, 0.1], [1, 2]])


@pytest.mark.slow
def test_an_equilibrium_resumes_exactly(tmp_path):
    rng = np.random.default_rng(5)
    X, Y = rng.normal(size=(2, 8, 2))
    model = plr.Model(L(para.fixed_point(F, R(2), tolerance=1e-4, damping=0.1))).fit(X, Y)
    model.save(tmp_path / "model")
    resumed = plr.load(tmp_path / "model").fit(X, Y)
    jax.tree.map(np.testing.assert_array_equal, resumed.params, model.fit(X, Y).params)
