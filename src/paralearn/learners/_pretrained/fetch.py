"""From a model on the Hugging Face Hub, or in a folder, to an encoder that is plain data."""

import contextlib
import dataclasses
import inspect
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from ...protocol import Learner, Positive, whole_number
from .network import libraries, read_config, tower, undisturbed
from .part import Encoder, ImageEncoder, TextEncoder

# Nothing else is downloaded: no Python, and no pickle.
_FILES = "*.json", "*.txt", "*.model", "model*.safetensors"
_LOCAL = {"local_files_only": True, "trust_remote_code": False}
_SENTENCE_POOLINGS = {"pooling_mode_cls_token": "first", "pooling_mode_lasttoken": "last"}


def _first_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:300]


@contextlib.contextmanager
def _opened(source: str | os.PathLike[str], kind: str, step: float | None) -> Iterator[Path]:
    """The model's folder. Whatever goes wrong with it becomes one line."""
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"{kind} encoder is given by a model's name or folder; got {source!r:.60}")
    if step is not None:
        Positive()(step, "an encoder's step")
    libraries()
    name = os.fspath(source)
    if not (folder := Path(name).expanduser()).is_dir() or not name:
        import huggingface_hub

        try:
            folder = Path(huggingface_hub.snapshot_download(name, allow_patterns=list(_FILES)))
        except Exception as error:  # Its HTTP client has exceptions of its own.
            raise ValueError(
                f"{name!r} is not a folder, and cannot be fetched from the Hugging Face Hub "
                f"({_first_line(error)}). Check the name and the network, or give a folder"
            ) from None
    try:
        with undisturbed():
            yield folder
    except Exception as error:
        raise ValueError(f"{name!r} cannot be {kind} encoder: {_first_line(error)}") from None


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}


def _network(folder: Path, half: str, reads: str) -> tuple[bytes, bytes, Any, bool]:
    """Its configuration and weights as files, the network, and whether it has a trained pooler."""
    torch, transformers = libraries()
    if not (folder / "config.json").exists():
        raise ValueError("it has no config.json")
    config = read_config(_json(folder / "config.json"))
    if not any(folder.glob("model*.safetensors")):
        raise ValueError("it has no model.safetensors, and weights in a pickle are never opened")
    options = {"use_safetensors": True, "dtype": torch.float32, "output_loading_info": True}
    model, found = transformers.AutoModel.from_pretrained(
        folder, config=config, **options, **_LOCAL
    )
    network = tower(model, half)
    if reads not in inspect.signature(network.forward).parameters:
        raise ValueError(f"it is a {config.model_type} model, which takes another kind of input")
    weights = network.state_dict()
    prefix = next((f"{key}." for key, own in model.named_modules() if key and own is network), "")
    absent = {key for key in weights if prefix + key in found["missing_keys"]}
    if needed := sorted(key for key in absent if "pooler" not in key):
        raise ValueError(f"its file lacks {len(needed)} of its weights, such as {needed[0]}")
    arrays = {key: value.contiguous().numpy() for key, value in weights.items()}
    settings = (folder / "config.json").read_bytes()
    return settings, safetensors.numpy.save(arrays), network, not absent


def _measured(encoder: Encoder, sample: Any) -> Learner:
    """With the size that it gives on a sample, which also shows that its data is complete."""
    sized = dataclasses.replace(encoder, size=encoder.features([sample], {}).shape[1])
    vars(sized)["_network"] = encoder._network  # Building it again would take seconds.
    return Learner.of(sized)


def text_encoder(
    name_or_folder: str | os.PathLike[str],
    *,
    step: float | None = None,
    max_tokens: int = 256,
    name: str = "text_encoder",
) -> Learner:
    """A pretrained language model, from `Set("text")` to R(d). It needs the `pretrained` extra.

    A text's vector is the mean over its tokens, unless a Sentence Transformers model names another
    pooling or asks for unit length. None, NaN and a blank text are missing, and give zeros. A saved
    model holds the whole encoder. No code that comes with a model is ever run.

    Args:
        name_or_folder: A model's name on the Hugging Face Hub, or a folder with its files.
        step: Adam's step for fine-tuning, such as 2e-5. With None it is frozen.
        max_tokens: Longer texts are cut here, or at the model's own limit if that is lower.

    Returns:
        A learner, whose `cod.size` is d.

    Raises:
        ImportError: If the extra is not installed.
        ValueError: If the model cannot be fetched, or is not an encoder of texts.

    Examples:
        >>> import paralearn as plr
        >>> name = "sentence-transformers/all-MiniLM-L6-v2"
        >>> plr.learners.text_encoder(name).cod  # doctest: +SKIP
        R(384)
    """
    max_tokens = whole_number(max_tokens, "max_tokens", 3)
    with _opened(name_or_folder, "a text", step) as folder:
        config, weights, network, _ = _network(folder, TextEncoder.half, "input_ids")
        own = libraries()[1].AutoTokenizer.from_pretrained(folder, config=network.config, **_LOCAL)
        if not hasattr(own, "backend_tokenizer") or len(own) <= len(own.all_special_tokens):
            raise ValueError("it has no tokenizer.json")
        # Some models keep their first two positions for padding.
        positions = getattr(network.config, "max_position_embeddings", np.inf)
        limit = own.model_max_length if own.model_max_length <= positions else positions - 2
        tokenizer = own.backend_tokenizer
        tokenizer.enable_truncation(int(min(max_tokens, limit)))
        tokenizer.enable_padding(pad_id=own.pad_token_id or 0)
        modes = _json(folder / "1_Pooling/config.json")
        pooling = next((way for key, way in _SENTENCE_POOLINGS.items() if modes.get(key)), "mean")
        unit = any(
            module["type"].endswith("Normalize") for module in _json(folder / "modules.json")
        )
        files = config, tokenizer.to_str().encode(), weights
        return _measured(TextEncoder(*files, 1, pooling, unit, step, name), "a text")


def image_encoder(
    name_or_folder: str | os.PathLike[str],
    *,
    step: float | None = None,
    levels: tuple[float, float] | None = None,
    name: str = "image_encoder",
) -> Learner:
    """A pretrained vision model, from `Set("image")` to R(d). It needs the `pretrained` extra.

    A row is a path, a PIL image, or an array of shape (height, width) or (height, width, channels),
    of whole numbers to 255 or of floats to 1. It is resized and scaled as the model expects. Its
    vector is the model's pooled output, or else its first token's. None, NaN and "" are missing,
    and give zeros. A saved model holds the whole encoder. No code that comes with one is ever run.

    Args:
        name_or_folder: A model's name on the Hugging Face Hub, or a folder with its files.
        step: Adam's step for fine-tuning, such as 2e-5. With None it is frozen.
        levels: The values that stand for black and for white in images of more than 8 bits, such
            as (0, 4095). By default they are 0 and 65,535, or 0 and 1 for small floats.

    Returns:
        A learner, whose `cod.size` is d.

    Raises:
        ImportError: If the extra is not installed.
        ValueError: If the model cannot be fetched, or is not an encoder of images.

    Examples:
        >>> import paralearn as plr
        >>> plr.learners.image_encoder("facebook/dinov2-small").cod  # doctest: +SKIP
        R(384)
    """
    with _opened(name_or_folder, "an image", step) as folder:
        config, weights, network, trained = _network(folder, ImageEncoder.half, "pixel_values")
        processor = libraries()[1].AutoImageProcessor.from_pretrained(
            folder, backend="pil", **_LOCAL
        )
        files = config, processor.to_json_string().encode(), weights
        encoder = ImageEncoder(*files, 1, "pooler", False, step, name, levels)
        sample = np.zeros((64, 64, 3), np.uint8)
        with libraries()[0].no_grad():
            pooled = getattr(network(**encoder.prepare([sample])), "pooler_output", None)
        pooling = "pooler" if trained and pooled is not None else "first"
        return _measured(dataclasses.replace(encoder, pooling=pooling), sample)
