"""Finds or downloads the weights of a Whisper encoder, which are too large to bundle."""

import logging
from pathlib import Path

from streamseg.errors import ModelError

ENCODER_FILE = "model.safetensors"

logger = logging.getLogger(__name__)


def locate_encoder_file(encoder_name: str, directory: Path | None) -> Path:
    """Return the path of an encoder's weights.

    Args:
        encoder_name: the model's name on Hugging Face.
        directory: holds ENCODER_FILE. With None, Hugging Face's cache is used, and the file is
            downloaded if it is not there.

    Raises:
        ModelError: if `directory` lacks the file, or the download fails.
    """
    if directory:
        path = directory / ENCODER_FILE
        if not path.is_file():
            raise ModelError(f"{directory} has no {ENCODER_FILE}; copy it from {encoder_name}")
        return path
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached_path = try_to_load_from_cache(encoder_name, ENCODER_FILE)
    if isinstance(cached_path, str):
        return Path(cached_path)
    logger.warning("downloading %s from huggingface.co, once; no audio is sent", encoder_name)
    try:
        return Path(hf_hub_download(encoder_name, ENCODER_FILE))
    except Exception as error:
        # The download's errors come from several libraries, and have no common base class.
        raise ModelError(
            f"{encoder_name} cannot be downloaded ({type(error).__name__});"
            f" set accurate.encoder to a directory that contains its {ENCODER_FILE}"
        ) from None
