"""Folders of images and of IDX files."""

import csv
import gzip
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import paralearn as plr
from paralearn._cli.dataset import training_set
from paralearn._cli.learners import stock_learner
from paralearn._cli.readers import limits
from paralearn._cli.readers.images import files_under, read_image
from paralearn._cli.readers.options import Format, Roles
from paralearn._cli.readers.text import Refusal
from paralearn._cli.recipe import Recipe


def stripes(rng, across, shape):
    pixels = rng.integers(0, 60, shape) + 150 * (np.arange(shape[1]) * 6 // shape[1] % 2)
    return (pixels.T if across else pixels).astype(np.uint8)


def pets(count):
    """Stripes run one way for cats. Some files are on their side, and say so in EXIF."""
    rng = np.random.default_rng(0)
    for name in ("cat", "not_cat"):
        Path("pets", name).mkdir(parents=True)
        for i in range(count):
            image = Image.fromarray(stripes(rng, name == "cat", rng.integers(20, 60, 2)))
            if i % 2:
                exif = Image.Exif()
                exif[0x0112] = 6
                image.rotate(90, expand=True).save(f"pets/{name}/{i:02}.JPG", exif=exif)
            else:
                image.convert(["RGB", "RGBA", "P"][i % 3]).save(f"pets/{name}/{i:02}.png")
    for stray in ("pets/README", "pets/cat/Thumbs.db", "pets/cat/.DS_Store"):
        Path(stray).write_text("no image")


def test_a_folder_of_images_trains_a_convolutional_classifier(paralearn):
    pets(20)
    result = paralearn.json("train pets --out m --size 16 --epochs 15")
    assert result["classes"] == ["cat", "not_cat"] and sum(result["rows"].values()) == 40
    assert result["scores"]["model"]["accuracy"] == 1
    assert "Skipped 1 file, as not images: 'cat/Thumbs.db'." in result["notes"]
    assert "conv" in plr.load("m").learner.parts

    paralearn("predict m pets --out p.csv")
    rows = list(csv.DictReader(Path("p.csv").read_text().splitlines()))
    assert len(rows) == 40 and rows[1]["file"] == "cat/01.JPG"
    assert all(row["file"].split("/")[0] == row["prediction"] for row in rows)
    assert "is not an image" in paralearn.refusal("predict m pets/README")


def test_by_default_it_is_the_learner_of_the_talk():
    pets(4)
    data = training_set(Path("pets"), Format(), Roles())
    assert data.x.train.shape[1:] == (100, 100, 3)
    recipe = Recipe().completed("images", 5, (100, 100, 3), "classification")
    learner = stock_learner(recipe, plr.R(100, 100, 3), plr.R(2), "classification", 5)
    assert (learner.dom, learner.cod) == (plr.R(100, 100, 3), plr.R(2))


@pytest.mark.parametrize(
    ("mode", "colour", "name", "wanted"),
    [
        ("L", 90, "a.png", (90, 90, 90)),
        ("1", 1, "a.bmp", (255, 255, 255)),
        ("I;16", 257 * 90, "a.png", (90, 90, 90)),
        ("F", 0.2, "a.tiff", (51, 51, 51)),
        ("RGBA", (0, 0, 0, 0), "a.png", (255, 255, 255)),
        ("CMYK", (255, 0, 0, 0), "a.tiff", (0, 255, 255)),
    ],
)
def test_modes(mode, colour, name, wanted):
    Image.new(mode, (9, 5), colour).save(name)
    np.testing.assert_array_equal(read_image(Path(name), (2, 2, 3)), np.full((2, 2, 3), wanted))


def test_broken_folders_are_refused(paralearn, monkeypatch):
    pets(4)
    with monkeypatch.context() as patch:
        patch.setattr(limits, "IMAGE_PIXELS", 100)
        assert "00.png is past the limit of 100 pixels" in paralearn.refusal("train pets -o m")
    assert "past the limit of 1,024" in paralearn.refusal("train pets -o m --size 9999")
    assert "nor a subfolder of images" in paralearn.refusal("train pets/cat -o m")
    cut = Path("pets/cat/00.png")
    cut.write_bytes(cut.read_bytes()[:200])
    assert "cat/00.png is a damaged image" in paralearn.refusal("train pets -o m")
    Path("pets/cat").rename("pets/train")
    Path("pets/not_cat").rename("pets/test")
    assert "which are not classes" in paralearn.refusal("train pets -o m")


def test_linked_folders_are_read_once():
    Path("a").mkdir()
    Path("b").mkdir()
    Path("b/1.png").touch()
    Path("a/link").symlink_to("../b")
    Path("b/loop").symlink_to("../a")
    assert files_under(Path("a")) == [Path("a/link/1.png")]


def write_idx(name, array):
    header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    content = header + array.astype(np.uint8).tobytes()
    Path("idx").mkdir(exist_ok=True)
    Path("idx", name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)


def test_idx_files_keep_their_own_test_rows(paralearn):
    rng, labels = np.random.default_rng(0), np.array([3, 7] * 25)
    images = np.stack([stripes(rng, label == 3, (6, 6)) for label in labels])
    write_idx("train-images-idx3-ubyte.gz", images[:38])
    write_idx("train-labels-idx1-ubyte", labels[:38])
    write_idx("t10k-images.idx3-ubyte", images[38:])
    with pytest.raises(Refusal, match="no file of labels"):
        training_set(Path("idx"), Format(), Roles())
    write_idx("t10k-labels.idx1-ubyte", labels[39:])
    with pytest.raises(Refusal, match=r"has 12 images, but .* \(11,\)"):
        training_set(Path("idx"), Format(), Roles())
    write_idx("t10k-labels.idx1-ubyte", labels[38:])

    assert paralearn.json("train idx --out m --widths 8 --epochs 30")["rows"]["test"] == 12
    rows = csv.DictReader(paralearn("predict m idx").stdout.splitlines())
    assert [int(row["prediction"]) for row in rows] == labels[38:].tolist()
