"""Loads the encoder and head of a model of kind "whisper", onto a GPU if there is one."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open

from streamseg.engine.models.whisper import WhisperNetwork
from streamseg.engine.models.whisper_encoder import WhisperEncoder
from streamseg.engine.models.whisper_head import WhisperHead
from streamseg.errors import ModelError
from streamseg.model.encoder_download import locate_encoder_file
from streamseg.model.loading import Model
from streamseg.model.manifest import HEAD_FILE, MANIFEST_FILE, WhisperManifest

#: The start of the names of the encoder's tensors in a Whisper checkpoint.
_ENCODER_PREFIX = "model.encoder."


def load_encoder(
    encoder_name: str, output_layers: Sequence[int] | None, directory: Path | None
) -> WhisperEncoder:
    """Load an encoder. For the arguments, see `locate_encoder_file` and `WhisperEncoder`.

    Raises:
        ModelError: if the file is unavailable, or holds no such encoder.
    """
    path = locate_encoder_file(encoder_name, directory)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        with safe_open(path, "pt", device) as checkpoint:
            weights = {
                name.removeprefix(_ENCODER_PREFIX): checkpoint.get_tensor(name).float()
                for name in checkpoint.keys()  # noqa: SIM118  It is not a mapping.
                if name.startswith(_ENCODER_PREFIX)
            }
        return WhisperEncoder(weights, output_layers)
    except SafetensorError, LookupError, OSError:
        raise ModelError(
            f"{path} does not contain the encoder of {encoder_name}; download it again"
        ) from None


@lru_cache(maxsize=2)
def load_whisper_network(model: Model, encoder_directory: Path | None) -> WhisperNetwork:
    """Return the network of `model`, with the encoder from `encoder_directory` or Hugging Face.

    Raises:
        ModelError: if the encoder is not the one that the head was trained on, or if the head's
            weights do not match the manifest.
    """
    assert isinstance(model.manifest, WhisperManifest)
    parameters = model.manifest.head
    encoder = load_encoder(parameters.encoder_name, parameters.encoder_layers, encoder_directory)
    if encoder.fingerprint != parameters.encoder_fingerprint:
        raise ModelError(
            f"the encoder has fingerprint {encoder.fingerprint}, but"
            f" {model.directory / MANIFEST_FILE} expects {parameters.encoder_fingerprint};"
            f" use the encoder of {parameters.encoder_name}"
        )
    head = WhisperHead(parameters, encoder.output_size)
    with model.open_arrays(HEAD_FILE) as arrays:
        head.load_stored_tensors({name: torch.from_numpy(array) for name, array in arrays.items()})
    return WhisperNetwork(parameters, encoder, head.to(encoder.device).eval())
