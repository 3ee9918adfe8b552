"""A network built from its configuration and weights, by the classes of Transformers alone."""

import contextlib
import importlib
from collections.abc import Iterator
from typing import Any

import numpy as np

POOLINGS = "mean", "first", "last", "pooler"
# Settings that would have Transformers fetch or run something that it does not ship.
_CODE = "auto_map", "_implementation", "transformers_weights", "use_pretrained_backbone"


def libraries() -> tuple[Any, Any]:
    """PyTorch and Transformers, or one message that says how to get them."""
    try:
        return importlib.import_module("torch"), importlib.import_module("transformers")
    except ImportError as error:
        raise ImportError(
            f"a pretrained encoder needs {error.name or 'torch and transformers'}: "
            "run `pip install 'paralearn[pretrained]'`"
        ) from None


@contextlib.contextmanager
def undisturbed() -> Iterator[None]:
    """No chatter from Transformers, and no use of the caller's random numbers."""
    torch, transformers = libraries()
    logging = transformers.utils.logging
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


def without_code(settings: Any) -> Any:
    if not isinstance(settings, dict):
        return settings
    if settings.get("quantization_config"):
        raise ValueError("its weights are quantised; use the model that they were made from")
    return {k: without_code(v) for k, v in settings.items() if not any(w in k for w in _CODE)}


def read_config(settings: dict[str, Any]) -> Any:
    transformers, kind = libraries()[1], settings.get("model_type")
    if not isinstance(kind, str) or kind not in transformers.CONFIG_MAPPING or "timm" in kind:
        raise ValueError(
            f"its architecture, {kind!r}, is not one that Transformers has the code for, "
            "and a model's own code is never run"
        )
    return transformers.CONFIG_MAPPING[kind].from_dict(without_code(settings))


def tower(model: Any, name: str) -> Any:
    """The piece of a model that encodes: CLIP has one of each `name`, and T5 also a decoder."""
    if getattr(model.config, "is_encoder_decoder", False):
        return model.get_encoder()
    return getattr(model, name, model)


def build(settings: dict[str, Any], weights: dict[str, np.ndarray], name: str) -> Any:
    """The network, in evaluation mode: no dropout, and batch norm's statistics as they are."""
    torch, transformers = libraries()

    def blank() -> Any:
        options = {"trust_remote_code": False, "dtype": torch.float32}
        return tower(transformers.AutoModel.from_config(read_config(settings), **options), name)

    with undisturbed():
        # Without memory at first, so that a file's claims are checked before any is spent on them.
        with torch.device("meta"):
            shapes = {key: tuple(value.shape) for key, value in blank().state_dict().items()}
        if shapes != {key: array.shape for key, array in weights.items()}:
            raise ValueError("its weights do not fit its configuration")
        network = blank()
    network.load_state_dict({key: torch.from_numpy(array) for key, array in weights.items()})
    return network.eval().requires_grad_(False)


def pool(output: Any, mask: Any, pooling: str) -> Any:
    """One vector for each row, from a network's vectors for its tokens or for its patches."""
    if pooling == "pooler":
        return output.pooler_output.flatten(1)
    states = output.last_hidden_state
    if states.ndim == 4:
        return states.mean((2, 3))
    if pooling == "first":
        return states[:, 0]
    mask = states.new_ones(states.shape[:2]) if mask is None else mask
    if pooling == "last":
        return states[range(len(states)), mask.sum(1).long() - 1]
    return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
