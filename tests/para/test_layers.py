"""The layers of larger networks, each trained for several steps beside PyTorch."""

import functools

import jax
import numpy as np
import pytest
import scipy.sparse

import paralearn as plr
from paralearn import Index, R, Seq, para

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
L = plr.Backprop(0.05)
close = functools.partial(np.testing.assert_allclose, rtol=0, atol=1e-9)
pytestmark = pytest.mark.usefixtures("x64")


def rows(space, seed=0, lengths=(3, 1, 5, 2, 5, 4)):
    rng = np.random.default_rng(seed)
    if isinstance(space, Seq):
        return [space.item.sample(rng, n, np.float64) for n in lengths]
    return space.sample(rng, len(lengths), np.float64)


def started(f, rule=L):
    learner = rule(f)
    vector = np.random.default_rng(2).normal(size=len(f.to_vector(f.init()))) / 2
    return plr.Model(learner, params=learner.from_vector(vector)), vector


def trains_like(f, modules, forward, penalty=lambda x: 0):
    """Four steps on three rows each. `forward` gives a batch's rows, or their steps end to end."""
    (model, vector), modules = started(f), nn.ModuleList(modules).double()
    nn.utils.vector_to_parameters(torch.tensor(vector), modules.parameters())
    X, Y = rows(f.dom), rows(f.cod, 1)
    model.fit(X, Y, epochs=2, batch_size=3, shuffle=False)

    ragged = isinstance(f.dom, Seq)
    flat = np.concatenate if ragged else np.asarray
    optimizer, losses = torch.optim.SGD(modules.parameters(), 0.05), []

    def tensors(data):
        return [torch.tensor(x) for x in data] if ragged else torch.tensor(data)

    for batch in [slice(3), slice(3, 6)] * 2:
        x, y = tensors(X[batch]), torch.tensor(flat(Y[batch]))
        loss = (((forward(x) - y) ** 2).sum() / 2 + penalty(x)) / 3
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    close([record["loss"] for record in model.history], np.reshape(losses, (2, 2)).mean(1))
    wanted = nn.utils.parameters_to_vector(modules.parameters()).detach()
    close(model.learner.to_vector(model.params), wanted)
    modules.eval()
    close(flat(list(model.predict(X))), forward(tensors(X)).detach())
    return model


@pytest.mark.parametrize(
    ("space", "bias"), [(R(3), False), (R(2, 4, 3), True), (R(4, 3), False), (Seq(R(3)), True)]
)
def test_dense(space, bias):
    linear = nn.Linear(3, 2, bias)
    steps = torch.cat if isinstance(space, Seq) else lambda x: x
    trains_like(para.dense(space, 2, bias), [linear], lambda x: linear(steps(x)))


def test_dense_on_vectors_is_one_layer_however_they_are_given():
    boxes = [para.dense(n, 2).parts["dense"] for n in (5, R(5), R(2) @ R(3))]
    assert boxes == [plr.Implementation("relu")(plr.NNet.full(5, 2)).parts["dense"]] * 3


def test_dense_reads_sparse_rows_as_it_does_full_ones():
    X, Y = np.maximum(rows(R(7)), 0), rows(R(2))
    sparse, full = (started(para.dense(space, 2))[0] for space in (plr.Sparse(7), R(7)))
    sparse.fit(scipy.sparse.csr_array(X), Y, epochs=2)
    close(sparse.predict(scipy.sparse.csr_array(X)), full.fit(X, Y, epochs=2).predict(X))


@pytest.mark.slow
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("space", [R(5, 6), Seq(R(6))])
def test_attention(space, causal):
    heads = nn.MultiheadAttention(6, 2)

    def alone(x):
        mask = torch.ones(len(x), len(x), dtype=bool).triu(1) if causal else None
        return heads(x, x, x, attn_mask=mask)[0]

    gather = torch.cat if isinstance(space, Seq) else torch.stack
    trains_like(para.attention(space, 2, causal), [heads], lambda xs: gather([*map(alone, xs)]))


def test_attention_starts_as_pytorch_s_does():
    p, theirs = para.attention(R(2, 96), 4).init(), nn.MultiheadAttention(96, 4)
    for name, wanted in (("inputs", theirs.in_proj_weight), ("output", theirs.out_proj.weight)):
        found = p[f"attention/{name}"]["W"]
        np.testing.assert_allclose(found.std(), wanted.detach().std(), rtol=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("space", [R(3), R(2, 4, 3), Seq(R(3))])
def test_batch_norm(space):
    linear, norm = nn.Linear(3, 2), nn.BatchNorm1d(2)

    def forward(x):
        h = linear(torch.cat(x) if isinstance(space, Seq) else x)
        return norm(h.reshape(-1, 2)).reshape(h.shape)

    f = para.dense(space, 2)
    trains_like(f >> para.batch_norm(f.cod), [linear, norm], forward)


@pytest.mark.slow
@pytest.mark.parametrize("space", [R(3), R(2, 3)])
def test_batch_norm_takes_whole_weights_as_repeated_rows(space):
    f = para.dense(space, 3) >> para.batch_norm(space) >> para.dense(space, 3)
    X, Y, counts = rows(space), rows(space, 1), [2, 0, 1, 3, 1, 4]
    weighted = started(f)[0].fit(X, Y, epochs=3, weights=counts)
    repeated = started(f)[0].fit(X.repeat(counts, 0), Y.repeat(counts, 0), epochs=3)
    jax.tree.map(close, weighted.params, repeated.params)


def test_batch_norm_in_a_trace_measures_only_the_rows_that_are_running():
    model = started(para.each(para.batch_norm(R(1), momentum=1)))[0]
    X = [[1, 10, 99], [3, 20], [8]]
    found = model.fit(X, X).params["each"]["weights"]["batch_norm"]
    # The steps have three rows, two and one. A lone row leaves the statistics as they were.
    close(found["mean"], [(3 * 4 + 2 * 15 + 0) / 6])
    close(found["variance"], [(3 * 13 + 2 * 50 + 1) / 6])


@pytest.mark.slow
@pytest.mark.parametrize("space", [R(3), R(2, 2, 3)])
def test_batch_norm_refuses_to_learn_from_one_row(space):
    f, X = L(para.dense(space, 3) >> para.batch_norm(space)), rows(space)
    model = plr.Model(f)
    for learn in (lambda: model.learn_one(X[0], X[0]), lambda: model.fit(X, X, batch_size=5)):
        with pytest.raises(plr.PartError, match=r"'batch_norm': .* a single row"):
            learn()
    assert np.isfinite(model.predict_one(X[0])).all()
    plr.Model(f.freeze("batch_norm")).learn_one(X[0], X[0])


@pytest.mark.slow
@pytest.mark.parametrize("space", [Index(5, 4), Seq(Index(5))])
def test_an_embedding_tied_to_the_output(space):
    table, norm = nn.Embedding(5, 3), nn.LayerNorm(3)
    f = para.embedding(space, 3)
    f >>= para.layer_norm(f.cod) >> para.activation("tanh", f.cod) >> para.unembedding(f.cod, 5)

    def forward(x):
        return norm(table(torch.cat(x) if isinstance(space, Seq) else x)).tanh() @ table.weight.T

    trains_like(f.tie("embedding", "unembedding"), [table, norm], forward)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_u_net_of_dilation_upsampling_and_joining(mode):
    @plr.diagram(R(6, 1))
    def u_net(x):
        low = (para.conv(x.space, 2, 3, dilation=2) >> para.mean_pool(R(6, 2), 3))(x)
        return para.dense(R(6, 3), 1)(x.join(para.upsample(low.space, 3, mode)(low)))

    conv, linear = nn.Conv1d(1, 2, 3, padding=2, dilation=2), nn.Linear(3, 1)

    def forward(x):
        high = F.interpolate(F.avg_pool1d(conv(x.mT), 3), scale_factor=3, mode=mode)
        return linear(torch.cat([x, high.mT], -1))

    trains_like(u_net, [conv, linear], forward)


@pytest.mark.parametrize(("ours", "theirs"), [("nearest", "nearest"), ("linear", "bilinear")])
def test_upsampling_an_image(ours, theirs):
    X = rows(R(2, 3, 2))
    wanted = F.interpolate(torch.tensor(X).movedim(-1, 1), scale_factor=2, mode=theirs)
    close(para.upsample(R(2, 3, 2), mode=ours).implement({}, X[0]), wanted[0].movedim(0, -1))


@pytest.mark.slow
@pytest.mark.parametrize("space", [R(3), Seq(R(3))])
def test_a_penalty_is_learned_and_in_the_loss_but_needs_no_label(space):
    @plr.diagram(space)
    def sparse(x):
        h = para.dense(x.space, 4)(x)
        para.penalty(h.space, 0.3)(abs(h))
        return para.dense(h.space, 2)(h)

    first, second = nn.Linear(3, 4), nn.Linear(4, 2)

    def hidden(x):
        return first(torch.cat(x) if isinstance(space, Seq) else x)

    trains_like(
        sparse, [first, second], lambda x: second(hidden(x)), lambda x: 0.3 * hidden(x).abs().sum()
    )


@pytest.mark.parametrize("backend", ["sweep", "auto"])
def test_a_penalty_alone_follows_row_weights(backend):
    learner = L(para.dense(1, 1, bias=False) >> para.penalty(R(1), 2))
    model = plr.Model(learner, params=learner.from_vector([3.0]), backend=backend)
    X, weights = [1, 5], [3, 1]
    close(model.loss(X, np.zeros((2, 0)), weights=weights), 2 * 3 * 2)
    model.fit(X, np.zeros((2, 0)), weights=weights)
    close(learner.to_vector(model.params), [3 - 0.05 * 2 * 2])
    close(learner.request(learner.from_vector([3.0]), [1], ()), [1 - 2 * 3])


def test_noise_is_gaussian_fresh_and_only_for_training():
    f, a = L(para.noise(R(4000), 0.5)), np.ones(4000)
    p = f.init()
    np.testing.assert_array_equal(f.implement(p, a), a)
    first, second = (a - f.request(q, a, a) for q in (p, f.update(p, a, a)))
    found = first.mean(), first.std(), np.mean(abs(first) < 0.5), np.corrcoef(first, second)[0, 1]
    np.testing.assert_allclose(found, [0, 0.5, 0.683, 0], atol=0.03)


def test_learning_through_noise():
    """PyTorch is handed the same samples, which a twin of the part reveals as its requests."""
    twin, zero = L(para.noise(R(2))), np.zeros(2)
    model, vector = started(para.dense(3, 2) >> para.noise(R(2)) >> para.activation("tanh", R(2)))
    linear, state = nn.Linear(3, 2).double(), twin.init()
    nn.utils.vector_to_parameters(torch.tensor(vector), linear.parameters())
    optimizer = torch.optim.SGD(linear.parameters(), 0.05)
    for a, b in zip(rows(R(3)), rows(R(2), 1), strict=True):
        model.learn_one(a, b)
        sample, state = -twin.request(state, zero, zero), twin.update(state, zero, zero)
        output = (linear(torch.tensor(a)) + torch.tensor(sample)).tanh()
        optimizer.zero_grad()
        (((output - torch.tensor(b)) ** 2).sum() / 2).backward()
        optimizer.step()
    close(model.params["dense"]["weights"]["W"], linear.weight.T.detach(), atol=1e-6)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: para.dense(Index(3), 2), "must be one real wire; got Index"),
        (lambda: para.dense(R(0), 2), "at least 1"),
        (lambda: para.dense(3, 2, "he"), "bias must be True or False"),
        (lambda: para.attention(R(8), 2), r"needs R\(steps, width\)"),
        (lambda: para.attention(R(4, 6), 4), "cannot be shared among 4 heads"),
        (lambda: para.batch_norm(R(3), momentum=2), "at most 1"),
        (lambda: para.upsample(R(8)), "channels last"),
        (lambda: para.upsample(R(8, 1), 1.5), "factor must be a whole number"),
        (lambda: para.concatenate(R(2, 3) @ R(3, 3)), "other axes differ"),
        (lambda: para.concatenate(R(2, 3) @ R(2, 3), 2), "no axis 2"),
        (lambda: para.concatenate(Seq(R(2)) ** 2, 0), "along their steps"),
        (lambda: para.concatenate(Seq(R(2)) @ R(2)), "must be sequences, or none"),
        (lambda: para.penalty(Index(3)), "needs real wires"),
        (lambda: para.each(para.penalty(R(1))), "cannot hold a penalty"),
        (lambda: para.noise(R(1), -1), "std must be"),
    ],
)
def test_bad_arguments(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()
