"""Pretrained encoders of texts and images, run by Hugging Face Transformers.

`fetch` turns a model into plain data, `network` builds it again from that, and `part` is the box.
"""

from .fetch import image_encoder, text_encoder

__all__ = ["image_encoder", "text_encoder"]
