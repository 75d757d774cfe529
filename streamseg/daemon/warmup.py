"""Loads models and compiles kernels before any audio is read, so that no stream waits for them."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from streamseg.config import Config, StreamConfig
from streamseg.daemon.meter import LevelMeter
from streamseg.engine.grid import SAMPLE_RATE
from streamseg.errors import OutputError
from streamseg.kernel_cache import get_cache_directories, prepare_writable_directory
from streamseg.model.loading import Model
from streamseg.segmenter import Segmenter
from streamseg.settings import Settings, preset_settings

PRECOMPILED_PRESETS = ("default", "paper")


def warm_up(settings: Settings, tiers: Iterable[str] | None = None) -> Model:
    """Run every kernel that a stream with `settings` and `tiers` needs, and return its model.

    Raises:
        ModelError: the model cannot be loaded, or does not support `settings`.
    """
    LevelMeter().feed(np.zeros(1, np.float32), SAMPLE_RATE)
    return Segmenter(settings=settings, tiers=tiers).model


def load_models(config: Config) -> Config:
    """Return `config` with a warmed-up model in each `StreamConfig`. Raises as `warm_up` does."""
    warm_up_once = cache(warm_up)

    def attach_model(stream_config: StreamConfig) -> StreamConfig:
        model = warm_up_once(stream_config.settings, stream_config.tiers)
        return replace(stream_config, model=model)

    streams = {name: attach_model(stream_config) for name, stream_config in config.streams.items()}
    calls = attach_model(config.calls) if config.calls else None
    return replace(config, streams=streams, calls=calls)


def precompile_engine() -> Path:
    """Compile the kernels, and return the directory that caches them.

    Raises:
        OutputError: no cache directory is writable.
    """
    for preset in PRECOMPILED_PRESETS:
        warm_up(preset_settings(preset))
    directories = get_cache_directories()
    kernel_directory = prepare_writable_directory()
    if kernel_directory and kernel_directory.parent in directories:
        return kernel_directory.parent
    raise OutputError(
        f"the compiled engine cannot be cached in any of {', '.join(map(str, directories))};"
        " set NUMBA_CACHE_DIR to a writable directory"
    )
