import gzip
import struct

import fashion_mnist
import numpy as np
import pytest

import paralearn as plr


def idx(array):
    return (
        struct.pack(f">3xB{array.ndim}I", array.ndim, *array.shape).replace(
            b"\0\0\0", b"\0\0\x08", 1
        )
        + array.astype(np.uint8).tobytes()
    )


@pytest.mark.slow
def test_the_fashion_example_learns_from_a_named_folder(tmp_path):
    rng = np.random.default_rng(0)
    patterns = rng.integers(200, size=(10, 28, 28))
    for name, rows in (("train", 256), ("t10k", 64)):
        labels = rng.integers(10, size=rows)
        images = patterns[labels] + rng.integers(50, size=(rows, 28, 28))
        (tmp_path / f"{name}-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(images)))
        (tmp_path / f"{name}-labels-idx1-ubyte").write_bytes(idx(labels))
    assert [accuracy for accuracy, _ in fashion_mnist.run(tmp_path, epochs=5).values()] == [1, 1]
    with pytest.raises(FileNotFoundError, match="has no train-images"):
        plr.datasets.fashion_mnist(tmp_path / "elsewhere")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a,b\n1,2\n", "not an IDX file"),
        (idx(np.ones((2, 3)))[:-1], "cut short"),
        (idx(np.ones((2, 3)))[:9], "cut short"),
        (idx(np.ones((2, 3))) + b"x", "past its end"),
        (gzip.compress(idx(np.ones((2, 3))), mtime=0)[:-9], "cut short"),
        (b"\0\0\x08\x02" + b"\xff" * 8, "past the limit"),
    ],
    ids=range(6),
)
def test_bad_idx_files_are_refused(tmp_path, content, message):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        plr.datasets.read_idx(tmp_path / "file")
