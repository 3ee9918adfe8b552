"""`paralearn train --image-encoder` on 15 pictures a class, beside logistic regression.

    python benchmarks/pretrained.py [--encoder NAME] [--draws 2] [--test 40]

The pictures are Fashion-MNIST's photographs of garments (Xiao, Rasul and Vollgraf, 2017), which
are grey and 28 pixels wide, from Debian's dataset-fashion-mnist. The peer's features come straight
from Transformers, and it is scikit-learn's default on them, as they are and standardised.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import paralearn as plr

SHOTS = 15


def draw(images, labels, count, seed, folder):
    """Write `count` pictures of each class into a folder for each. Returns paths and classes."""
    rng, paths = np.random.default_rng(seed), []
    for label in np.unique(labels):
        (folder / f"class{label}").mkdir(parents=True)
        for i in rng.choice(np.flatnonzero(labels == label), count, replace=False):
            paths.append(folder / f"class{label}" / f"{i}.png")
            Image.fromarray(images[i].reshape(28, 28)).save(paths[-1])
    return paths, np.array([path.parent.name for path in paths])


def command(*arguments):
    words = [sys.executable, "-m", "paralearn", *map(str, arguments), "--json"]
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--encoder", default="facebook/dinov2-small")
    parser.add_argument("--draws", type=int, default=2, help="sets of training pictures")
    parser.add_argument("--test", type=int, default=40, help="test pictures of each class")
    options = parser.parse_args()
    network = transformers.AutoModel.from_pretrained(options.encoder)
    processor = transformers.AutoImageProcessor.from_pretrained(options.encoder, backend="pil")

    @torch.no_grad()
    def features(paths):
        pixels = (processor(Image.open(path).convert("RGB"), return_tensors="pt") for path in paths)
        return np.stack([network(**each).pooler_output.flatten().numpy() for each in pixels])

    images, labels, test_images, test_labels = plr.datasets.fashion_mnist()
    print("| Draw | The command | Logistic regression | The same, standardised |")
    print("| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        test, truth = draw(test_images, test_labels, options.test, 0, root / "test")
        x_test, model, out = features(test), root / "model.safetensors", root / "out.csv"
        for seed in range(options.draws):
            paths, y = draw(images, labels, SHOTS, seed, folder := root / f"train{seed}")
            command("train", folder, "--image-encoder", options.encoder, "--out", model)
            command("predict", model, root / "test", "--out", out)
            with out.open(newline="") as file:
                rows = list(csv.reader(file))[1:]
            scores = [np.mean([Path(row[0]).parent.name == row[1] for row in rows])]
            x, peer = features(paths), LogisticRegression(max_iter=2000)
            for each in (peer, make_pipeline(StandardScaler(), peer)):
                scores.append(each.fit(x, y).score(x_test, truth))
            print(f"| {seed} | {' | '.join(f'{score:.1%}' for score in scores)} |", flush=True)
            model.unlink()


if __name__ == "__main__":
    main()
