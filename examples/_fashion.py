"""A subset of Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017), flat and centred."""

import numpy as np

import paralearn as plr


def load(rows, validation=False):
    """The first `rows` training images and labels, then the 10,000 test ones.

    With `validation`, the last 10,000 training rows stand in for the test rows.
    """
    try:
        images, labels, held_images, held_labels = plr.datasets.fashion_mnist()
    except FileNotFoundError:
        raise SystemExit("this example needs Debian's dataset-fashion-mnist") from None
    if validation:
        held_images, held_labels = images[-10_000:], labels[-10_000:]
    x, held = (a.reshape(len(a), -1) / np.float32(255) for a in (images[:rows], held_images))
    centre = x.mean(axis=0)
    return x - centre, labels[:rows], held - centre, held_labels
