"""`learn_one` on the native kernels, for every way of giving a row."""

import sys
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse

import paralearn as plr
from paralearn import Index, R, Sparse, para


def sparse_line(optimizer="sgd", slots=6):
    return plr.Model(plr.Backprop(0.5, optimizer=optimizer)(para.dense(Sparse(slots), 1, False)))


def summed_embedding(size):
    f = para.embedding(Index(6, 3), size, std=0) >> para.flatten(R(3, size))
    return plr.Model(plr.Backprop(0.5)(f >> para.linear(np.tile(np.eye(size), (3, 1)))))


def table(model):
    (state,) = model.params.values()
    return state["weights"]["W"]


def test_every_form_of_a_sparse_row_takes_the_same_step():
    model, x, w = sparse_line(), np.array([0, 1, 0, 0, 0.5, 0]), np.zeros(6)
    rows = [
        {1: 1.0, 4: 0.5},
        {np.int32(4): np.float32(0.5), np.uint64(1): True},
        scipy.sparse.csr_matrix(x),
        {1: 1, 4: Fraction(1, 2)},
        scipy.sparse.coo_array(x[None]),
        x,
        x.tolist(),
    ]
    for label, row in enumerate(rows * 2):
        np.testing.assert_allclose(model.predict_one(row), [w @ x], rtol=1e-5)
        model.learn_one(row, label).learn_one({}, 9)
        w -= 0.5 * (w @ x - label) * x
    np.testing.assert_allclose(table(model).ravel(), w, rtol=1e-5)


@pytest.mark.parametrize("optimizer", ["sgd", "adagrad"])
def test_a_bad_dictionary_or_an_overflow_leaves_the_model_as_it_was(optimizer):
    model, twin = (sparse_line(optimizer).learn_one({0: 1.0, 2: 2.0}, 1) for _ in range(2))
    slots = [6, -1, 2**70, np.uint64(2**63), 1.5, "1", None]
    values = ["2", None, np.nan, np.inf, 1e39, 10**400, 1j, [1, 2], 3e38]
    for bad in [{slot: 1.0} for slot in slots] + [{2: value} for value in values]:
        with pytest.raises(ValueError):
            model.learn_one({0: 1.0} | bad, 1)
        np.testing.assert_equal(model.params, twin.params)
        model.learn_one({2: 0.5}, 2), twin.learn_one({2: 0.5}, 2)
    for bad in {6: 1.0}, {1: 10**400}, {1: np.nan}, np.zeros((0, 0)):
        with pytest.raises(ValueError, match="the input"):
            model.predict_one(bad)
        assert model.predict_one({2: 1}) == twin.predict_one({2: 1})


def test_a_row_with_more_entries_than_the_short_cut_holds_is_learned_whole():
    model, row = sparse_line(slots=20_000).learn_one({}, 0), dict.fromkeys(range(20_000), 0.25)
    np.testing.assert_array_equal(table(model.learn_one(row, 8)), 1)


def test_reading_a_dictionary_keeps_no_reference_to_what_is_in_it():
    model, slot, value = sparse_line(slots=2000), np.int64(1999), np.float32(0.1)
    counts = sys.getrefcount(slot), sys.getrefcount(value)
    for _ in range(20):
        model.learn_one({slot: value}, 1).predict_one({slot: value})
    model.learn_one({}, 1).predict_one({})
    assert (sys.getrefcount(slot), sys.getrefcount(value)) == counts


@pytest.mark.parametrize("size", [1, 3, 4, 16])
def test_embeddings_that_are_added_up_learn_by_the_formula(size):
    model, batched, W = summed_embedding(size), summed_embedding(size), np.zeros((6, size))
    assert model.explain(1).backend == "native"
    rng = np.random.default_rng(0)
    rows, labels = rng.integers(6, size=(8, 3)), rng.normal(size=(8, size))
    for i, (row, label) in enumerate(zip(rows, labels, strict=True)):
        model.learn_one(*((row, label) if i % 2 else (row.tolist(), label.tolist())))
        np.subtract.at(W, row, 0.5 * (W[row].sum(axis=0) - label))
    batched.fit(rows, labels, batch_size=1, shuffle=False)
    np.testing.assert_allclose([table(model), table(batched)], [W, W], rtol=1e-4, atol=1e-5)
    for bad in [0, 1, 6], [0, 1, -1], [0, 1, 0.5], [0, 1], [0, 1, 2**70], [0, 1, "2"], [0, 1, [2]]:
        with pytest.raises(ValueError, match="the input"):
            model.learn_one(bad, labels[0])
    np.testing.assert_array_equal(table(model), table(batched))


def test_one_index_or_a_list_of_numbers_is_read_as_an_array_is():
    table_of = plr.Model(plr.Backprop(1.0)(para.embedding(5, 2, std=0)))
    for index in 1, 3, np.int64(4):
        table_of.learn_one(index, [index, 1])
    assert [table_of.predict_one(i)[0] for i in range(5)] == [0, 1, 0, 3, 4]
    line = plr.Model(plr.Backprop(1.0)(para.dense(2, 1, False, init="zeros")))
    assert line.learn_one([1, 0], 2).learn_one([0, 1.0], 3).predict_one([Decimal(1), 10]) == 32
    for model, bad in (table_of, 5), (table_of, 2**70), (line, [1, None]), (line, [1, 10**400]):
        with pytest.raises(ValueError, match="the input"):
            model.predict_one(bad)
