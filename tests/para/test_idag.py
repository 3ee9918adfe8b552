"""IDAG, and the functors NNet → IDAG → Para."""

import functools
import pickle

import jax
import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import paralearn as plr
from paralearn import IDAG, NNet, R, para
from paralearn._category.graph_function import GraphFunction

seeds = st.integers(0, 10**6)
SIGMOID = plr.Implementation("sigmoid")


def random_idag(rng, dom, cod, nodes=None):
    """Any labels, repeated edges, and nodes that are not listed in an order that can run."""
    n = rng.integers(6) if nodes is None else nodes
    labels = rng.choice(list("λλβσ"), n).tolist()
    order = [*range(dom), *(dom + rng.permutation(n)).tolist()]
    targets = [(v, i) for i, v in enumerate(order) if v >= dom and labels[v - dom] != "β"]
    targets += [(dom + n + j, len(order)) for j in range(cod)]
    edges = [(order[k], v) for v, i in targets if i for k in rng.integers(i, size=rng.integers(4))]
    return IDAG(dom, cod, labels, edges)


def literal(graph, vector, a):
    """The definition, one vertex at a time."""
    labels = dict(zip(graph.nodes, graph.labels, strict=True))
    weights = dict(zip((v for v in labels if labels[v] != "σ"), vector, strict=True))
    edges = list(zip(graph.edges.tolist(), graph.counts.tolist(), strict=True))

    @functools.cache
    def value(v):
        if v in graph.inputs:
            return a[v]
        total = sum((count * value(s) for (s, t), count in edges if t == v), 0.0)
        if labels.get(v) == "σ":
            return 1 / (1 + np.exp(-total))
        return weights[v] * (total if labels[v] == "λ" else 1) if v in labels else total

    return np.array([value(v) for v in graph.outputs])


def numbers(rng, graph):
    return rng.normal(size=len(graph.labels) - graph.labels.count("σ"))


def isomorphic(first, second):
    def digraph(graph):
        found = nx.DiGraph()
        for v, mark in enumerate([*graph.inputs, *graph.labels, *graph.outputs]):
            found.add_node(v, mark=mark)
        for (s, t), count in zip(graph.edges.tolist(), graph.counts, strict=True):
            found.add_edge(s, t, count=count)
        return found

    return nx.is_isomorphic(digraph(first), digraph(second), dict.__eq__, dict.__eq__)


@pytest.mark.slow
@given(seeds)
def test_idag_is_a_symmetric_monoidal_category(seed):
    rng = np.random.default_rng(seed)
    a, b, c, d, e = rng.integers(4, size=5).tolist()
    f, g, h, k = (random_idag(rng, *ends) for ends in ((a, b), (b, c), (c, d), (d, e)))

    def now(graph):  # Composition is lazy; this makes the brackets matter.
        return IDAG(graph.dom, graph.cod, graph.labels, graph.edges, graph.counts)

    assert IDAG.identity(a) >> f == f == f >> IDAG.identity(b) == f @ IDAG.identity(0)
    assert now(f >> g) >> h == f >> now(g >> h) == f >> g >> h
    assert now(f @ g) @ h == f @ now(g @ h)
    assert isomorphic(f @ h >> g @ k, (f >> g) @ (h >> k))
    assert isomorphic(f @ h >> IDAG.swap(b, d), IDAG.swap(a, c) >> h @ f)
    assert IDAG.swap(a, b) >> IDAG.swap(b, a) == IDAG.identity(a + b)


@pytest.mark.parametrize("n", [0, 1, 3])
def test_the_bimonoid_laws(n):
    one, swap = IDAG.identity(n), IDAG.swap(n, n)
    add, zero, copy, discard = IDAG.add(n), IDAG.zero(n), IDAG.copy(n), IDAG.discard(n)
    assert add @ one >> add == one @ add >> add == IDAG.add(n, 3)
    assert copy >> copy @ one == copy >> one @ copy == IDAG.copy(n, 3)
    assert zero @ one >> add == one == copy >> discard @ one
    assert (swap >> add, copy >> swap) == (add, copy)
    assert add >> copy == copy @ copy >> one @ swap @ one >> add @ add
    assert (zero >> copy, add >> discard) == (zero @ zero, discard @ discard)
    assert zero >> discard == IDAG.identity(0)


def test_paths_multiply():
    double = IDAG.copy(1) >> IDAG.add(1)
    assert (double >> double >> double).counts.tolist() == [8]
    with pytest.raises(ValueError, match="too many to count"):
        _ = functools.reduce(IDAG.then, [double] * 64).counts


@given(seeds)
def test_composites_compute_the_composite(seed):
    rng = np.random.default_rng(seed)
    f, g = random_idag(rng, 2, 3), random_idag(rng, 3, 2)
    p, q, a = numbers(rng, f), numbers(rng, g), rng.normal(size=5)
    both = np.concatenate([p, q])
    middle = literal(f, p, a[:2])
    np.testing.assert_allclose(literal(f >> g, both, a[:2]), literal(g, q, middle))
    np.testing.assert_allclose(literal(f @ g, both, a), [*middle, *literal(g, q, a[2:])])


def step(f, vector, a, b):
    """I, U and r, flat."""
    learner = plr.Backprop(0.1)(f)
    p = learner.from_vector(vector)
    new = learner.to_vector(learner.update(p, a, b))
    return np.hstack([*learner.implement(p, a), *new, *learner.request(p, a, b)])


@pytest.mark.parametrize("seed", range(2))
def test_a_graph_runs_as_its_definition(x64, seed):
    rng = np.random.default_rng(seed)
    graph = random_idag(rng, 3, 4, nodes=25)
    p, a, b = numbers(rng, graph), rng.normal(size=3), rng.normal(size=4)

    def error(p, a):
        return sum((x - y) ** 2 / 2 for x, y in zip(literal(graph, p, a), b, strict=True))

    # The complex step gives derivatives to rounding, with no help from JAX.
    on_p = np.array([error(p + 1e-30j * e, a).imag * 1e30 for e in np.eye(len(p))])
    on_a = np.array([error(p, a + 1e-30j * e).imag * 1e30 for e in np.eye(len(a))])
    assert np.any(on_p) and np.any(on_a)
    wanted = [*literal(graph, p, a), *(p - 0.1 * on_p), *(a - on_a)]
    np.testing.assert_allclose(step(SIGMOID(graph), p, a, b), wanted, atol=1e-12)


@pytest.mark.slow
def test_implementation_is_a_monoidal_functor(x64):
    rng = np.random.default_rng(5)
    f = IDAG.from_edges([(0, 2), (1, 2), (2, 3), (0, 3)], [0, 1], [3], linear=[3])
    whole = f @ f >> f
    given = numbers(rng, whole), rng.normal(size=4), rng.normal(size=1)
    pieces = SIGMOID(f) @ SIGMOID(f) >> SIGMOID(f)
    assert (step(pieces, *given)[-4:] != given[1]).all()
    np.testing.assert_allclose(step(SIGMOID(whole), *given), step(pieces, *given), atol=1e-12)


def test_implementation_keeps_the_bimonoid_and_the_swap():
    a = np.array([1.0, 2.0, 4.0, 8.0])
    for graph, f in [
        (IDAG.add(2), para.add(R(2))),
        (IDAG.copy(4), para.copy(R(4))),
        (IDAG.swap(1, 3), plr.swap(R(1), R(3))),
        (IDAG.discard(4) >> IDAG.zero(2), para.discard(R(4)) >> para.zero(R(2))),
    ]:
        assert SIGMOID(graph).init() == {}
        np.testing.assert_array_equal(
            SIGMOID(graph).implement({}, a), np.hstack(f.implement({}, a))
        )
    assert SIGMOID(IDAG.discard(4)).implement({}, a) == ()
    np.testing.assert_array_equal(SIGMOID(IDAG.zero(2)).implement({}, ()), [0, 0])


def random_layer(rng, n, m):
    return NNet.layer(n, m, np.argwhere(rng.random((n, m)) < rng.choice([0.5, 1])))


@given(seeds)
def test_networks_become_graphs_by_a_functor(seed):
    rng = np.random.default_rng(seed)
    a, b, c = rng.integers(1, 4, size=3)
    first, second = random_layer(rng, a, b), random_layer(rng, b, c)
    assert IDAG.of(first >> second) == IDAG.of(first) >> IDAG.of(second)
    assert IDAG.of(NNet.identity(a)) == IDAG.identity(a)
    assert SIGMOID(IDAG.of(first) >> IDAG.of(second)).parts == SIGMOID(first >> second).parts


def test_the_composite_functor_is_implementation():
    rng = np.random.default_rng(0)
    net = NNet.full(3, 4) >> NNet.layer(4, 2, [(0, 1), (3, 0), (2, 1)])
    graph = IDAG.of(net)
    given = [x.astype(np.float32) for x in (numbers(rng, graph), rng.random(3), rng.random(2))]
    wanted = step(SIGMOID(net), *given)
    np.testing.assert_allclose(literal(graph, *given[:2]), wanted[:2], atol=1e-6)
    by_levels = plr.Para.of(GraphFunction(graph.multigraph, "sigmoid"))
    np.testing.assert_allclose(step(by_levels, *given), wanted, atol=1e-6)


def test_an_edge_list_is_expanded_like_a_network():
    edges = [("h1", "y"), ("b", "h1"), ("a", "h2"), ("a", "h1"), ("h2", "y")]
    net = NNet.layer(2, 2, [(0, 0), (1, 0), (0, 1)]) >> NNet.full(2, 1)
    assert IDAG.from_edges(edges, ["a", "b"], ["y"]) == IDAG.of(net)
    assert IDAG.from_networkx(nx.DiGraph(edges), ["a", "b"]) == IDAG.of(net)
    assert IDAG.from_networkx(nx.DiGraph(edges)) == IDAG.from_edges(edges, ["b", "a"], ["y"])


def test_a_skip_connection_with_a_linear_output():
    graph = IDAG.from_edges(np.array([(0, 1), (1, 2), (0, 2)]), [0], [2, 1], linear=[2])
    f = plr.Implementation(lambda x: x * x)(graph)
    hidden = (2 * 0.5 + 3) ** 2
    found = f.implement(f.from_vector([2, 3, 5, 7, 11]), [0.5])
    np.testing.assert_allclose(found, [5 * 0.5 + 7 * hidden + 11, hidden])


def test_the_activation_need_not_be_defined_where_it_is_not_applied():
    graph = IDAG(1, 1, "λσ", [(0, 1), (1, 2), (2, 3)])
    f = plr.Backprop(0.1)(plr.Implementation(jax.numpy.sqrt)(graph))
    # √(wa) = 2 at w = -1 and a = -4, where its slope in a is -1/4.
    np.testing.assert_allclose(f.request(f.from_vector([-1.0]), [-4], [0]), [-4 + 2 / 4])


def test_the_program_does_not_grow_with_the_graph():
    def size(n):
        edges = [(i, j) for j in range(1, n) for i in range(max(0, j - 2), j)]
        f = SIGMOID(IDAG.from_edges(edges, [0], [n - 1]))
        batch = plr.protocol.Batch(1, np.float32)
        slope = jax.grad(lambda p: f.implement_batch(p, (np.ones((1, 1), "f"),), batch)[0].sum())
        return str(jax.make_jaxpr(slope)(f.init())).count(" = ")

    assert size(2000) == size(5)


def test_a_graph_resumes_exactly(tmp_path):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(2, 8, 3))
    model = plr.Model(plr.Backprop()(SIGMOID(random_idag(rng, 3, 3, nodes=20)))).fit(X, Y)
    model.save(tmp_path / "model")
    resumed = plr.load(tmp_path / "model").fit(X, Y)
    jax.tree.map(np.testing.assert_array_equal, resumed.params, model.fit(X, Y).params)


def test_a_long_chain_needs_no_recursion():
    scale = IDAG(1, 1, "λ", [(0, 1), (1, 2)])
    chain = functools.reduce(IDAG.then, [scale] * 5000)
    np.testing.assert_array_equal(chain.edges, [(i, i + 1) for i in range(5001)])
    assert pickle.loads(pickle.dumps(chain)) == chain


@pytest.mark.parametrize(
    ("edges", "inputs", "outputs", "message"),
    [
        (["xa", "ab"], "x", "b", "is not a .source, target. pair"),
        ([*zip("xabcc", "abcay", strict=True)], "x", "y", "cycle: 'a' -> 'b' -> 'c' -> 'a'$"),
        ([(0, 1), (1, 1)], [0], [1], "cycle: 1 -> 1$"),
        ([(0, 1), (0, 2), (0, 1)], [0], [1], r"edge 2, \(0, 1\), repeats edge 0"),
        ([(0, 1), (1, 2)], [0, 1], [2], "enters the input 1"),
        ([(0, 1)], [0, 0], [1], "the input 0 is listed twice"),
        ([(0, 1)], [0], [7], "the output 7 is not one of"),
    ],
)
def test_bad_edge_lists(edges, inputs, outputs, message):
    with pytest.raises(ValueError, match=message):
        IDAG.from_edges(edges, list(inputs), list(outputs))


@pytest.mark.parametrize(
    ("labels", "edges", "message"),
    [
        ("σσ", [(1, 2), (2, 1)], "cycle: 1 -> 2 -> 1"),
        ("σ", [(0, 3)], r"edge 0, \(0, 3\), is out of range"),
        ("σ", [(0, 1), (2, 1)], "edge 1.*leaves an output"),
        ("σ", [(1, 0)], "enters an input"),
        ("β", [(0, 1)], "enters a β"),
        ("σ", [(0.5, 1)], "whole numbers"),
        (["relu"], [], "node 0 has the label 'relu'"),
    ],
)
def test_bad_nodes(labels, edges, message):
    with pytest.raises(ValueError, match=message):
        IDAG(1, 1, labels, edges)


def test_other_mistakes():
    with pytest.raises(plr.CompositionError, match=r"gives 4 outputs.*takes 2 inputs"):
        IDAG.copy(2) >> IDAG.copy(2)
    with pytest.raises(plr.CompositionError, match=r"IDAG\.of"):
        IDAG.copy(1) >> NNet.full(2, 1)
    with pytest.raises(TypeError, match="takes a DiGraph"):
        IDAG.from_networkx(nx.path_graph(3))
    with pytest.raises(ValueError, match="read-only"):
        IDAG.copy(1).edges[0] = 0


def test_residual():
    f = para.residual(para.dense(2, 2) >> para.activation("tanh", R(2)))
    g = para.residual(para.dense(2, 3), shortcut=para.linear(np.eye(2, 3)))
    a, p, q = np.array([0.5, -1.0]), f.init(), g.init()
    np.testing.assert_allclose(f.implement(p, a), np.tanh(a @ p["dense"]["W"]) + a, atol=1e-6)
    np.testing.assert_allclose(g.implement(q, a), a @ q["dense"]["W"] + [*a, 0], atol=1e-6)
    with pytest.raises(plr.CompositionError, match=r"R\(2\) -> R\(3\) needs a shortcut"):
        para.residual(para.dense(2, 3))
