"""The encoders, on tiny models with random weights. Transformers' own classes are the reference."""

import dataclasses
import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import paralearn as plr
from paralearn.learners import image_encoder, text_encoder

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "film", "very", "a"]
TEXTS = ["a very good film", "bad", "good", "a very very bad film", "good film", "bad film"]
LIKED = np.array([1, 0, 1, 0, 1, 0])
SMALL = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
PIXELS = np.random.default_rng(0).integers(0, 256, (4, 20, 30, 3), np.uint8)
HEAD = plr.Backprop(0.05, "softmax", optimizer="adam")(plr.para.dense(8, 2))


def saved(factory, make, reader):
    torch.manual_seed(0)
    folder, model = factory.mktemp("model"), make().eval()
    model.save_pretrained(folder)
    reader.save_pretrained(folder)
    return folder, model, reader


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    config = transformers.BertConfig(vocab_size=10, max_position_embeddings=16, **SMALL)
    tokenizer = transformers.BertTokenizer(vocab={word: i for i, word in enumerate(WORDS)})
    return saved(tmp_path_factory, lambda: transformers.BertModel(config), tokenizer)


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
    processor = transformers.ConvNextImageProcessorPil(size={"shortest_edge": 16})
    return saved(tmp_path_factory, lambda: transformers.ResNetModel(config), processor)


@pytest.fixture
def copied(bert, tmp_path):
    return shutil.copytree(bert[0], tmp_path / "copy")


def encoded(encoder, rows):
    return plr.Model(encoder).predict(rows)


def tokens(bert, text):
    return bert[1](**bert[2](text, return_tensors="pt")).last_hidden_state[0].detach().numpy()


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_text_is_the_mean_of_its_tokens_and_a_missing_one_is_zero(bert):
    found = encoded(text_encoder(bert[0]), [*TEXTS, None, " ", np.nan, TEXTS[1]])
    np.testing.assert_allclose(found[:6], [tokens(bert, t).mean(0) for t in TEXTS], atol=1e-5)
    assert not found[6:9].any() and (found[9] == found[1]).all()


def test_a_long_text_is_cut(bert):
    short = encoded(text_encoder(bert[0], max_tokens=4), TEXTS[:1])
    np.testing.assert_allclose(short[0], tokens(bert, "a very").mean(0), atol=1e-5)
    long, longer = encoded(text_encoder(bert[0]), ["good " * 20, "good " * 500])
    np.testing.assert_allclose(long, longer, atol=1e-6)


def test_a_sentence_model_has_its_own_pooling(bert, copied):
    (copied / "1_Pooling").mkdir()
    (copied / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    (copied / "modules.json").write_text('[{"type": "sentence_transformers.models.Normalize"}]')
    first = tokens(bert, TEXTS[0])[0]
    found = encoded(text_encoder(copied), TEXTS)[0]
    np.testing.assert_allclose(found, first / np.linalg.norm(first), atol=1e-5)


def test_paths_pictures_and_arrays_give_the_same_features(resnet, tmp_path):
    folder, network, processor = resnet
    pictures = [Image.fromarray(pixels) for pixels in PIXELS]
    expected = network(**processor(pictures, return_tensors="pt")).pooler_output.detach()
    pictures[0].save(tmp_path / "0.png")
    encoder = image_encoder(folder)
    for rows in (PIXELS, [tmp_path / "0.png", pictures[1], PIXELS[2], PIXELS[3] / 255]):
        np.testing.assert_allclose(encoded(encoder, rows), expected.flatten(1), atol=1e-5)
    grey = PIXELS[0, ..., 0]
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    shallow, deep, missing = encoded(encoder, [grey, str(tmp_path / "deep.png"), ""])
    np.testing.assert_allclose(deep, shallow, atol=1e-6)
    assert shallow.any() and not missing.any()


def test_a_pooler_that_the_file_lacks_is_not_used(tmp_path_factory):
    config = transformers.ViTConfig(image_size=16, patch_size=8, **SMALL)
    processor = transformers.ViTImageProcessorPil(size={"height": 16, "width": 16})
    make = lambda: transformers.ViTForImageClassification(config)  # noqa: E731
    folder, model, _ = saved(tmp_path_factory, make, processor)
    expected = model.vit(**processor(list(PIXELS), return_tensors="pt")).last_hidden_state[:, 0]
    np.testing.assert_allclose(encoded(image_encoder(folder), PIXELS), expected.detach(), atol=1e-5)


def test_a_frozen_encoder_runs_once_for_each_row(bert, monkeypatch):
    model, seen, forward = plr.Model(text_encoder(bert[0]) >> HEAD), [], type(bert[1]).forward

    def counted(self, input_ids, **others):
        seen.append(len(input_ids))
        return forward(self, input_ids, **others)

    monkeypatch.setattr(type(bert[1]), "forward", counted)
    model.fit(TEXTS, LIKED, epochs=5, batch_size=2, validation=(TEXTS[:2], LIKED[:2]))
    model.predict(["very good", *TEXTS])
    assert sum(seen) == 6 + 1


def test_levels_scale_deep_pictures_and_a_changed_file_is_read_again(resnet, tmp_path):
    encoder, path = image_encoder(resnet[0], levels=(100, 4180)), tmp_path / "deep.png"
    for grey in PIXELS[0, ..., 0], PIXELS[1, 1:, :, 0]:
        Image.fromarray(100 + 16 * grey.astype(np.uint16)).save(path)
        np.testing.assert_allclose(*encoded(encoder, [grey, path]), atol=1e-6)


def test_fine_tuning_is_pytorchs_adam_and_resumes_exactly(bert, tmp_path):
    targets = np.random.default_rng(0).normal(size=(6, 8)).astype(np.float32)
    weights = np.array([0, 1, 2, 1, 1.5, 0.5], np.float32)
    network = transformers.BertModel.from_pretrained(bert[0])
    adam, given = torch.optim.Adam(network.parameters(), 0.01), bert[2]
    for _ in range(3):
        rows = [
            network(**given(t, return_tensors="pt")).last_hidden_state[0].mean(0) for t in TEXTS
        ]
        errors = 0.5 * ((torch.stack(rows) - torch.tensor(targets)) ** 2).sum(1)
        adam.zero_grad()
        (errors * torch.tensor(weights)).mean().backward()
        adam.step()
    model = plr.Model(text_encoder(bert[0], step=0.01))
    model.fit(TEXTS, targets, epochs=2, weights=weights).save(tmp_path / "model")
    found = [
        each.fit(TEXTS, targets, weights=weights).predict(TEXTS)
        for each in (plr.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)), model)
    ]
    expected = [tokens((None, network, given), text).mean(0) for text in TEXTS]
    np.testing.assert_allclose(found[2], expected, atol=2e-3)
    np.testing.assert_array_equal(found[:2], [found[2]] * 2)


@pytest.mark.slow
def test_a_saved_model_needs_no_folder_and_no_network(copied, resnet, tmp_path):
    head = plr.Backprop(0.05, "softmax")(plr.para.dense(16, 2))
    both = text_encoder(copied) @ image_encoder(resnet[0], step=0.01)
    model = plr.Model(both >> head).fit((TEXTS[:4], PIXELS), LIKED[:4], epochs=2)
    model.save(tmp_path / "model")
    np.savez(tmp_path / "rows", pixels=PIXELS, expected=model.predict((TEXTS[:4], PIXELS)))
    shutil.rmtree(copied)
    script = f"""
import os, socket
socket.socket.connect = lambda *_: os._exit(3)
import numpy as np, paralearn as plr
rows = np.load("rows.npz")
found = plr.load("model").predict(({TEXTS[:4]}, rows["pixels"]))
np.testing.assert_allclose(found, rows["expected"], atol=1e-6)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_a_models_own_code_is_never_run(bert, copied):
    (copied / "own.py").write_text(f"open({str(copied / 'ran')!r}, 'w')")
    own = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    edit_config(copied, auto_map=own, attn_implementation="nobody/kernel")
    found = encoded(text_encoder(copied), TEXTS[:1])
    np.testing.assert_allclose(found[0], tokens(bert, TEXTS[0]).mean(0), atol=1e-5)
    edit_config(copied, model_type="own")
    with pytest.raises(ValueError, match="own code is never run"):
        text_encoder(copied)
    assert not (copied / "ran").exists()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"), "pickle"),
        (lambda f: (f / "model.safetensors").write_bytes(b"short"), "header"),
        (lambda f: (f / "config.json").unlink(), "no config.json"),
        (lambda f: (f / "tokenizer.json").unlink(), "tokenizer"),
        (lambda f: edit_config(f, num_hidden_layers=2), "lacks 16 of its weights"),
    ],
)
def test_a_damaged_folder_gets_one_line(copied, damage, message):
    damage(copied)
    with pytest.raises(ValueError, match=f"cannot be a text encoder: [^\n]*{message}[^\n]*$"):
        text_encoder(copied)


def test_weights_that_do_not_fit_are_refused_before_memory_is_spent(bert):
    (box,) = text_encoder(bert[0]).parts.values()
    config = json.dumps(json.loads(box.config) | {"vocab_size": 10**12}).encode()
    with pytest.raises(plr.PartError, match="weights do not fit its configuration"):
        encoded(plr.Learner.of(dataclasses.replace(box, config=config)), TEXTS)


def test_the_wrong_kind_of_model_or_row_is_named(bert, resnet, tmp_path):
    for make, folder in ((text_encoder, resnet[0]), (image_encoder, bert[0])):
        with pytest.raises(ValueError, match="takes another kind of input"):
            make(folder)
    with pytest.raises(plr.PartError, match="reads texts, and got the int 3"):
        encoded(text_encoder(bert[0]), ["good", 3])
    encoder = image_encoder(resnet[0])
    for row, message in (
        (tmp_path / "absent.png", "cannot read the image .*absent.png: No such file"),
        (np.zeros((3, 20, 30)), r"channels last; got shape \(3, 20, 30\)"),
        (PIXELS[0] * 1.0, "floats from 0 to 1"),
    ):
        with pytest.raises(plr.PartError, match=message):
            encoded(encoder, [row])


def test_a_missing_extra_or_model_gets_one_line(monkeypatch):
    def unreachable(*_, **__):
        raise OSError("no route\nand more")

    monkeypatch.setattr("huggingface_hub.snapshot_download", unreachable)
    with pytest.raises(ValueError, match=r"'a/b' is not a folder.*\(no route\)\. Check the name"):
        text_encoder("a/b")
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ImportError, match=r"needs transformers.*paralearn\[pretrained\]"):
        image_encoder("a/b")
