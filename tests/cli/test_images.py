"""Folders of images and of IDX files."""

import csv
import gzip
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import paralearn as plr
from paralearn._readers.images import files_under, on_one_scale
from paralearn._readers.options import Format, Roles
from paralearn._readers.sources import read_examples, rows_to_predict
from paralearn._readers.text import Refusal
from paralearn.learners import _pictures
from paralearn.learners._pictures import read_image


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
        patch.setattr(_pictures, "MOST_PIXELS", 100)
        assert "00.png is past the limit of 100 pixels" in paralearn.refusal("train pets -o m")
    assert "past the limit of 1,024" in paralearn.refusal("train pets -o m --size 9999")
    assert "nor a subfolder of images" in paralearn.refusal("train pets/cat -o m")
    cut = Path("pets/cat/00.png")
    cut.write_bytes(cut.read_bytes()[:200])
    assert "cat/00.png is a damaged image" in paralearn.refusal("train pets -o m")
    Path("pets/cat").rename("pets/train")
    Path("pets/not_cat").rename("pets/test")
    assert "which are not classes" in paralearn.refusal("train pets -o m")


def chunk(kind, data, error=0):
    check = struct.pack(">I", zlib.crc32(kind + data) ^ error)
    return struct.pack(">I", len(data)) + kind + data + check


def png(values, *extra):
    """In 16-bit colour, which Pillow does not write."""
    head = struct.pack(">IIBBBBB", *values.shape[1::-1], 16, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    chunks = chunk(b"IHDR", head), *extra, chunk(b"IDAT", rows), chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


@pytest.mark.parametrize("depth", ["grey", "colour", "float"])
def test_deep_images_share_one_scale_from_the_training_rows(depth):
    ramp = np.arange(16).reshape(4, 4)
    for row, (name, base) in enumerate([("a", 7600), ("a", 7610), ("b", 7636), ("b", 9000)]):
        (path := Path("deep", name, str(row))).parent.mkdir(parents=True, exist_ok=True)
        if depth == "colour":
            path.write_bytes(png(np.dstack([base + ramp] * 3)))
        else:
            values = (base + ramp).astype(np.uint16 if depth == "grey" else np.float32)
            Image.fromarray(values).save(path, "TIFF")
    data = on_one_scale(read_examples(Path("deep"), Format(), Roles(size=4)), np.arange(3))
    assert data.reading.levels == (7600, 7651)
    np.testing.assert_allclose(data.images[1, ..., 2], 5 * (10 + ramp))
    ((alone, _),) = rows_to_predict(Path("deep/a/1"), Format(), data.reading)
    np.testing.assert_array_equal(alone[0], data.images[1])


@pytest.mark.parametrize("suffix", ["png", "tiff"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_each_orientation_is_turned_as_pillow_turns_it(orientation, suffix):
    image = Image.fromarray(np.arange(9, dtype=np.uint8).reshape(3, 3))
    image.getexif()[0x0112] = orientation
    image.save(path := Path(f"a.{suffix}"), exif=image.getexif())
    upright = np.asarray(ImageOps.exif_transpose(image))
    np.testing.assert_array_equal(read_image(path, (3, 3, 1))[..., 0], upright)


def test_odd_metadata_does_not_matter():
    turn, text = struct.pack("<HHII", 274, 3, 1, 3), struct.pack("<HHI4s", 282, 2, 3, b"72")
    exif = b"II*\0" + struct.pack("<IH", 8, 2) + turn + text + bytes(4)
    profile = chunk(b"iCCP", b"p\0\0" + zlib.compress(bytes(2**21)))
    values = 256 * np.arange(12).reshape(2, 2, 3)
    Path("a").write_bytes(png(values, chunk(b"eXIf", exif), chunk(b"tEXt", b"a\0b", 1), profile))
    np.testing.assert_array_equal(read_image(Path("a"), (2, 2, 3)), values[::-1, ::-1] // 256)


@pytest.mark.parametrize(
    ("folders", "classes", "test", "validation"),
    [
        ("test_set/cat test_set/dog training_set/cat training_set/dog", "cat dog", [0, 1], None),
        ("Train/a Train/b val2017/a test predict", "a b", None, [2]),
        ("seg_test/seg_test/a seg_train/seg_train/a seg_train/seg_train/b", "a b", [0], None),
        ("train/a train/b test/unknown", "a b", None, None),
        ("fold1/a fold1/b fold2/a", "a b", None, None),
        ("bus train", "bus train", None, None),
        ("bus/city train/steam train/diesel", "bus train", None, None),
        ("valid invalid", "invalid valid", None, None),
        ("test_negative test_positive", "test_negative test_positive", None, None),
    ],
)
def test_a_split_is_no_class(folders, classes, test, validation):
    for folder in folders.split():
        Path("set", folder).mkdir(parents=True)
        Image.new("L", (2, 2)).save(f"set/{folder}/0.png")
    data = read_examples(Path("set"), Format(), Roles(size=2))
    assert data.target.keys == classes.split()
    np.testing.assert_equal([data.test, data.validation], [test, validation])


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
        read_examples(Path("idx"), Format(), Roles())
    write_idx("t10k-labels.idx1-ubyte", labels[39:])
    with pytest.raises(Refusal, match=r"has 12 images, but .* \(11,\)"):
        read_examples(Path("idx"), Format(), Roles())
    write_idx("t10k-labels.idx1-ubyte", labels[38:])

    assert paralearn.json("train idx --out m --widths 8 --epochs 30")["rows"]["test"] == 12
    rows = csv.DictReader(paralearn("predict m idx").stdout.splitlines())
    assert [int(row["prediction"]) for row in rows] == labels[38:].tolist()
