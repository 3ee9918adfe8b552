"""The `Sparse` wire reads every form of row, and refuses bad ones."""

import numpy as np
import pytest
import scipy.sparse

import paralearn as plr
from paralearn.protocol import read_rows, take

WIRE = plr.Sparse(6)
DENSE = np.array([[0, 2, 0, 0, 0, 1], [0, 0, 0, 0, 0, 0], [3, 0, 0, 4, 0, 0]], np.float32)
MATRIX = np.arange(12, dtype=np.float32).reshape(6, 2)


@pytest.mark.parametrize(
    "rows",
    [
        scipy.sparse.csr_matrix(DENSE),
        scipy.sparse.coo_array(DENSE.astype(int)),
        DENSE,
        [{1: 2, 5: 1.0}, {}, {0: 3, np.int64(3): 4}],
        [scipy.sparse.csr_matrix(DENSE[:1]), DENSE[1], scipy.sparse.dok_array(DENSE[2:])],
    ],
)
def test_every_form_of_rows_is_the_same_matrix(rows):
    (batch,) = read_rows(WIRE, rows, np.float32, "X")
    np.testing.assert_array_equal(batch.times(MATRIX), DENSE @ MATRIX)
    np.testing.assert_array_equal(
        take(batch, np.array([2, 0])).to_scipy(6).toarray(), DENSE[[2, 0]]
    )
    assert WIRE.row(batch, 2) == {0: 3, 3: 4}


def damaged(**arrays):
    matrix = scipy.sparse.csr_matrix(DENSE)
    vars(matrix).update(arrays)
    return matrix


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (scipy.sparse.csr_matrix(DENSE[:, :5]), r"shape \(3, 5\), but Sparse\(6\) needs \(rows, 6"),
        ([{6: 1.0}], "the slot 6, but the slots of Sparse"),
        ([{"word": 1.0}], "the slot 'word'"),
        (damaged(indices=np.array([1, 5, -1, 3])), "the slot -1 at row 2"),
        (damaged(indptr=np.array([0, 3, 2, 4])), "damaged sparse matrix"),
        (damaged(data=np.array([1, 1, 1, np.nan])), "NaN at row 2, column 3"),
    ],
)
def test_bad_rows_are_refused_with_their_place(rows, message):
    with pytest.raises(ValueError, match=message):
        plr.Model(plr.Backprop()(plr.identity(WIRE))).predict(rows)


@pytest.mark.parametrize("optimizer", ["sgd", "adagrad", "adam"])
def test_a_sparse_layer_learns_as_a_dense_one_by_batches_and_one_by_one(optimizer):
    rule, Y = plr.Backprop(0.1, optimizer=optimizer), DENSE[:, :2] + 1
    dense = plr.Model(rule(plr.para.dense(6, 2)))
    sparse = plr.Model(rule(plr.para.dense(WIRE, 2)), params=dense.params)
    dense.fit(DENSE, Y, 2, 2), sparse.fit(scipy.sparse.csr_array(DENSE), Y, 2, 2)
    for a in [{1: 2, 5: 1.0}, scipy.sparse.csr_matrix(DENSE[:1])] * 2:
        dense.learn_one(DENSE[0], Y[0]), sparse.learn_one(a, Y[0])
        for bad in ({6: 1.0}, {-1: 1.0}, {1.5: 1.0}, {1: "2"}, {1: np.nan}, {1: 1e39}):
            with pytest.raises(ValueError, match="the input"):
                sparse.learn_one(bad, Y[0])
    np.testing.assert_allclose(sparse.predict(DENSE), dense.predict(DENSE), atol=1e-5)
    np.testing.assert_allclose(sparse.predict_one({0: 3, 3: 4}), dense.predict(DENSE)[2], atol=1e-5)
