import tracemalloc

import numpy as np
import pytest

import paralearn as plr

IDENTITY = plr.Implementation("identity")


def test_an_absent_connection_never_appears():
    f = plr.Backprop(0.1, optimizer="adamw")(IDENTITY(plr.NNet.layer(3, 2, [(2, 1), (0, 0)])))
    rng = np.random.default_rng(0)
    model = plr.Model(f).fit(rng.normal(size=(64, 3)), rng.normal(size=(64, 2)), epochs=3)
    effect = model.predict(np.eye(3)) - model.predict(np.zeros((1, 3)))
    assert (effect != 0).tolist() == [[True, False], [False, False], [False, True]]
    assert len(f.to_vector(model.params)) == 4


def test_memory_follows_the_connections():
    tracemalloc.start()
    f = IDENTITY(plr.NNet.layer(200_000, 200_000, np.array([[199_999, 7]])))
    assert len(f.to_vector(f.init())) == 200_001
    assert tracemalloc.get_traced_memory()[1] < 2e7
    tracemalloc.stop()


def test_a_full_layer_is_dense_and_edge_order_is_immaterial():
    every = [(i, j) for i in range(3) for j in range(2)]
    assert plr.NNet.layer(3, 2, every) == plr.NNet.full(3, 2) != plr.NNet.layer(3, 2, every[1:])
    assert plr.NNet.layer(3, 2, every[1:]) == plr.NNet.layer(3, 2, np.array(every[:0:-1]))
    for f in (IDENTITY(plr.NNet.full(3, 2)), plr.para.dense(3, 2)):
        p = f.from_vector(np.arange(8.0))
        np.testing.assert_array_equal(f.implement(p, [1, 10, 100]), [216, 550])


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ([(0, 0), (2, 1)], r"edge 1, \(2, 1\), is out of range"),
        ([(0, -1)], r"edge 0, \(0, -1\), is out of range"),
        ([(0.5, 1)], "edge 0.*whole numbers"),
        ([(0, 1), (1, 1), (0, 1)], r"edge 2, \(0, 1\), repeats edge 0"),
        ([0, 1], "pairs"),
        (np.eye(2, dtype=bool), "argwhere"),
    ],
)
def test_bad_edges_are_refused(edges, message):
    with pytest.raises(ValueError, match=message):
        plr.NNet.layer(2, 2, edges)


def test_networks_that_do_not_meet_are_refused():
    with pytest.raises(plr.CompositionError, match=r"gives 3 outputs.*takes 4 inputs"):
        plr.NNet.full(2, 3) >> plr.NNet.full(4, 1)


def test_default_weights_keep_the_signal_s_size():
    rng = np.random.default_rng(0)
    edges = np.argwhere(rng.random((300, 300)) < 0.05)
    for net in (plr.NNet.full(300, 300), plr.NNet.layer(300, 300, edges)):
        f = IDENTITY(net >> net >> net)
        assert 0.7 < f.implement(f.init(), rng.normal(size=300)).std() < 1.4
