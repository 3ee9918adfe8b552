"""A character transformer with tied embeddings, beside the same model in PyTorch.

    python examples/transformer.py [SEED]

The text is the Python language reference, which comes with Python. Its last tenth is held out.
Both sides start from the same weights, and learn from the same batches.
"""

import sys
import time
from pydoc_data.topics import topics

import numpy as np
import torch
from _peer import reloaded, start_from
from torch import nn

import paralearn as plr
from paralearn import R, para

LENGTH, WIDTH, HEADS, DEPTH, BATCH, STEP = 64, 64, 4, 2, 16, 5e-3


def transformer(letters):
    @plr.diagram(plr.Index(letters, LENGTH))
    def network(text):
        A = R(LENGTH, WIDTH)
        x = para.embedding(text.space, WIDTH, std=0.1)(text, tie="letters") + para.constant(A)()
        wide = para.dense(A, 4 * WIDTH) >> para.activation("relu", R(LENGTH, 4 * WIDTH))
        for _ in range(DEPTH):
            x += (para.layer_norm(A) >> para.attention(A, HEADS, causal=True))(x)
            x += (para.layer_norm(A) >> wide >> para.dense(wide.cod, WIDTH))(x)
        return para.unembedding(A, letters)(para.layer_norm(A)(x), tie="letters")

    return network


def train(network, rows, seed):
    schedule = plr.schedules.Cosine(STEP, len(rows) // BATCH)
    model = plr.Model(plr.Backprop(schedule, "cross_entropy", optimizer="adamw")(network), seed)
    return model.fit(rows[:, :-1], rows[:, 1:], batch_size=BATCH, shuffle=False)


class TorchTransformer(nn.Module):
    def __init__(self, letters):
        super().__init__()
        self.table = nn.Embedding(letters, WIDTH)
        self.positions = nn.Parameter(torch.zeros(LENGTH, WIDTH))
        layer = nn.TransformerEncoderLayer(
            WIDTH, HEADS, 4 * WIDTH, 0, batch_first=True, norm_first=True
        )
        self.body = nn.TransformerEncoder(layer, DEPTH, nn.LayerNorm(WIDTH), False)
        self.mask = nn.Transformer.generate_square_subsequent_mask(LENGTH)

    def forward(self, rows):
        x = self.body(self.table(rows[:, :-1]) + self.positions, self.mask, is_causal=True)
        return nn.functional.cross_entropy(
            (x @ self.table.weight.T).flatten(0, 1), rows[:, 1:].ravel()
        )


def train_torch(network, rows):
    optimizer = torch.optim.AdamW(network.parameters(), STEP, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(rows) // BATCH)
    for batch in torch.tensor(rows).split(BATCH):
        optimizer.zero_grad()
        network(batch).backward()
        optimizer.step()
        schedule.step()


def load(steps, seed):
    """The alphabet, and stretches of LENGTH + 1 characters to learn from and to hold out."""
    text = "".join(dict.fromkeys(topics.values())).encode("ascii", "ignore")
    alphabet, codes = np.unique(list(b" ".join(text.split())), return_inverse=True)
    windows = np.lib.stride_tricks.sliding_window_view(codes, LENGTH + 1)
    cut = len(windows) * 9 // 10
    starts = np.random.default_rng(seed).integers(cut - LENGTH, size=steps * BATCH)
    return alphabet, windows[starts], windows[cut::LENGTH].copy()


def write(model, alphabet, prompt, count):
    """Continue a row, one sampled character at a time."""
    codes, rng = list(prompt), np.random.default_rng(0)
    for _ in range(count):
        scores = model.predict_one(codes[-LENGTH:])[-1]
        codes.append(np.argmax(scores + 0.6 * rng.gumbel(size=len(scores))))
    return bytes(alphabet[codes[-count:]].tolist()).decode()


def run(steps=1000, seed=0):
    """Each side's held-out loss for a character and seconds of training, and some new text."""
    alphabet, rows, held_out = load(steps, seed)
    network, peer = transformer(len(alphabet)), TorchTransformer(len(alphabet))
    order = "norm1", "self_attn", "norm2", "linear1", "linear2"
    layers = [layer.get_submodule(name) for layer in peer.body.layers for name in order]
    start_from(network, seed, [peer.table, peer.positions, *layers, peer.body.norm])
    start = time.perf_counter()
    model = train(network, rows, seed)
    middle = time.perf_counter()
    train_torch(peer, rows)
    end = time.perf_counter()
    model = reloaded(model)
    with torch.no_grad():
        results = {
            "paralearn": (model.loss(held_out[:, :-1], held_out[:, 1:]) / LENGTH, middle - start),
            "PyTorch": (peer(torch.tensor(held_out)).item(), end - middle),
        }
    return results, write(model, alphabet, held_out[0], 200)


def main():
    results, text = run(seed=int(sys.argv[1]) if sys.argv[1:] else 0)
    for name, (loss, seconds) in results.items():
        print(f"{name:10} held-out loss {loss:.4f} nats a character, trained in {seconds:.1f} s")
    print(f"It writes: {text}")
    sys.exit(int(results["paralearn"][0] > 1.02 * results["PyTorch"][0]))


if __name__ == "__main__":
    main()
