"""Loads a batch's settings, and lists the files that they come from."""

from collections.abc import Sequence
from pathlib import Path

from streamseg.config import Config, load_config
from streamseg.model.loading import get_model_directory
from streamseg.segmenter import Segmenter
from streamseg.settings import Settings


def load_validated_config(
    config_path: Path | None,
    *,
    preset: str | None = None,
    model_directory: Path | None = None,
    tiers: Sequence[str] | None = None,
) -> Config:
    """Load a config and check it against its model, so an error is not repeated for every file.

    Arguments that are not None override the file.

    Raises:
        SettingsError: if a setting is invalid, or the model does not support it.
        ModelError: if the model cannot be loaded.
    """
    config = load_config(config_path, preset=preset, model=model_directory, tiers=tiers)
    Segmenter(settings=config.settings, tiers=config.tiers)
    return config


def list_settings_files(settings: Settings, config_path: Path | None) -> list[Path]:
    """Return the model's files and the config file, which no output may overwrite."""
    paths = list(get_model_directory(settings).iterdir())
    if config_path:
        paths.append(config_path)
    return paths
