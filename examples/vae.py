"""A variational autoencoder on Fashion-MNIST, beside the same model in PyTorch.

    python examples/vae.py [PICTURE]

The model is that of Kingma and Welling (2014). Its decoder is taken out of the saved model, and
draws new images from noise alone. They are written to PICTURE, by default vae.png.
"""

import sys
import time

import numpy as np
import torch
from _peer import reloaded, start_from
from PIL import Image
from torch import nn

import paralearn as plr
from paralearn import R, para

PIXELS, HIDDEN, CODE, BATCH, STEP = 784, 256, 16, 100, 2e-3


def network(n, m):
    return para.dense(n, HIDDEN) >> para.activation("relu", R(HIDDEN)) >> para.dense(HIDDEN, m)


@plr.diagram(R(PIXELS))
def vae(image):
    both = network(PIXELS, 2 * CODE).named("encoder")(image)
    mean, log_variance = both[:CODE], both[CODE:]
    # The divergence of the code's distribution from the standard normal.
    para.penalty(R(CODE), 0.5)(mean**2 + log_variance.exp() - log_variance - 1)
    code = mean + (log_variance / 2).exp() * (para.zero(R(CODE)) >> para.noise(R(CODE)))()
    return network(CODE, PIXELS).named("decoder")(code)


def train(x, epochs, seed):
    model = plr.Model(plr.Backprop(STEP, "logistic", optimizer="adam")(vae), seed)
    return model.fit(x, x, epochs, BATCH)


def torch_loss(encoder, decoder, x):
    """The negative of the evidence lower bound, in nats an image, from one sample of each code."""
    mean, log_variance = encoder(x).split(CODE, dim=1)
    scores = decoder(mean + (log_variance / 2).exp() * torch.randn_like(mean))
    error = nn.functional.binary_cross_entropy_with_logits(scores, x, reduction="sum")
    return (error + 0.5 * (mean**2 + log_variance.exp() - log_variance - 1).sum()) / len(x)


def train_torch(x, epochs, seed):
    sizes = (PIXELS, 2 * CODE), (CODE, PIXELS)
    halves = [
        nn.Sequential(nn.Linear(n, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, m)) for n, m in sizes
    ]
    start_from(vae, seed, halves)
    x, optimizer = (
        torch.tensor(x),
        torch.optim.Adam(nn.ModuleList(halves).parameters(), STEP, fused=True),
    )
    for _ in range(epochs):
        for rows in torch.randperm(len(x)).split(BATCH):
            optimizer.zero_grad()
            torch_loss(*halves, x[rows]).backward()
            optimizer.step()
    return halves


def run(x, x_test, epochs=3, seed=0):
    """Each side's test loss and seconds of training, and 64 new images."""
    torch.manual_seed(seed)
    start = time.perf_counter()
    model = train(x, epochs, seed)
    middle = time.perf_counter()
    theirs = train_torch(x, epochs, seed)
    end = time.perf_counter()
    encoder, decoder = map(reloaded(model).part, ("encoder", "decoder"))
    # `model.loss` has the noise off, as when predicting, so one function scores both sides.
    ours = [lambda x, m=m: torch.tensor(m.predict(x.numpy())) for m in (encoder, decoder)]
    with torch.no_grad():
        results = {
            "paralearn": (torch_loss(*ours, torch.tensor(x_test)).item(), middle - start),
            "PyTorch": (torch_loss(*theirs, torch.tensor(x_test)).item(), end - middle),
        }
    scores = decoder.predict(np.random.default_rng(seed).normal(size=(64, CODE)))
    return results, 1 / (1 + np.exp(-scores))


def main():
    try:
        images, _, test_images, _ = plr.datasets.fashion_mnist()
    except FileNotFoundError:
        sys.exit("this example needs Debian's dataset-fashion-mnist")
    results, drawn = run(*(a.reshape(-1, PIXELS) / np.float32(255) for a in (images, test_images)))
    for name, (loss, seconds) in results.items():
        print(f"{name:10} test loss {loss:.1f} nats an image, trained in {seconds:.1f} s")
    path, sheet = (*sys.argv[1:], "vae.png")[0], drawn.reshape(4, 16, 28, 28).swapaxes(1, 2)
    Image.fromarray(np.uint8(255 * sheet.reshape(4 * 28, -1))).save(path)
    print(f"Wrote 64 new images to {path}")
    sys.exit(int(results["paralearn"][0] > 1.02 * results["PyTorch"][0]))


if __name__ == "__main__":
    main()
