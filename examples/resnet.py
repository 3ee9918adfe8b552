"""A residual network with batch normalisation on Fashion-MNIST, beside the same one in PyTorch.

    python examples/resnet.py [SEED]

Both sides start from the same weights, and see each training image once, in the same order. The
network is then trained again by feedback alignment, which changes one word.
"""

import sys
import time

import _fashion
import numpy as np
import torch
from _peer import reloaded, start_from
from torch import nn

import paralearn as plr
from paralearn import R, para

IMAGE, BATCH, STEP = R(28, 28, 1), 64, 1e-2


def normed(x, channels, kernel=3, stride=1):
    conv = para.conv(x.space, channels, kernel, stride, padding=kernel // 2)
    return (conv >> para.batch_norm(conv.cod))(x)


def relu(x):
    return para.activation("relu", x.space)(x)


@plr.diagram(IMAGE)
def resnet(x):
    x = relu(normed(x, 16, stride=2))
    x = relu(normed(relu(normed(x, 16)), 16) + x)
    x = relu(normed(relu(normed(x, 32, stride=2)), 32) + normed(x, 32, 1, stride=2))
    return (para.flatten(x.space) >> para.dense(x.space.size, 10))(x)


def train(rule, x, y, seed):
    schedule = plr.schedules.Cosine(STEP, -(-len(x) // BATCH))
    model = plr.Model(rule(schedule, "softmax", optimizer="adam")(resnet), seed)
    return model.fit(x, y, batch_size=BATCH, shuffle=False)


def torch_normed(inputs, channels, kernel=3, stride=1):
    conv = nn.Conv2d(inputs, channels, kernel, stride, kernel // 2)
    return nn.Sequential(conv, nn.BatchNorm2d(channels))


class TorchBlock(nn.Module):
    def __init__(self, inputs, channels, stride):
        super().__init__()
        first = torch_normed(inputs, channels, stride=stride)
        self.body = nn.Sequential(first, nn.ReLU(), torch_normed(channels, channels))
        self.skip = torch_normed(inputs, channels, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        return torch.relu(self.body(x) + self.skip(x))


def train_torch(x, y, seed):
    """A function from images to scores."""
    stem = torch_normed(1, 16, stride=2), nn.ReLU()
    body, head = (
        nn.Sequential(*stem, TorchBlock(16, 16, 1), TorchBlock(16, 32, 2)),
        nn.Linear(1568, 10),
    )
    start_from(resnet, seed, [body, head])
    body.to(memory_format=torch.channels_last)  # Its quicker layout on a CPU.

    def scores(images):
        return head(body(torch.tensor(images).movedim(-1, 1)).movedim(1, -1).flatten(1))

    starts = range(0, len(x), BATCH)
    optimizer = torch.optim.Adam([*body.parameters(), *head.parameters()], STEP, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(starts))
    for i in starts:
        optimizer.zero_grad()
        classes = torch.tensor(y[i : i + BATCH]).long()
        nn.functional.cross_entropy(scores(x[i : i + BATCH]), classes).backward()
        optimizer.step()
        schedule.step()
    body.eval()
    return torch.no_grad()(lambda images: scores(images).numpy())


def run(x, y, x_test, y_test, seed=0):
    """The test accuracy and the seconds of training, for each way to train."""
    order = np.random.default_rng(seed).permutation(len(x))
    x, y, x_test = x[order].reshape(-1, *IMAGE.shape), y[order], x_test.reshape(-1, *IMAGE.shape)
    ways = {
        "paralearn": lambda: reloaded(train(plr.Backprop, x, y, seed)).predict,
        "PyTorch": lambda: train_torch(x, y, seed),
        "feedback alignment": lambda: (
            reloaded(train(plr.rules.FeedbackAlignment, x, y, seed)).predict
        ),
    }
    results = {}
    for name, way in ways.items():
        start = time.perf_counter()
        predict = way()
        seconds = time.perf_counter() - start
        results[name] = np.mean(predict(x_test).argmax(axis=1) == y_test), seconds
    return results


def main():
    results = run(*_fashion.load(60_000), seed=int(sys.argv[1]) if sys.argv[1:] else 0)
    for name, (accuracy, seconds) in results.items():
        print(f"{name:18} test accuracy {accuracy:.2%}, trained in {seconds:.1f} s")
    sys.exit(int(results["paralearn"][0] < results["PyTorch"][0] - 0.005))


if __name__ == "__main__":
    main()
