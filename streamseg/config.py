"""Loads a TOML config file, and applies command-line options over it.

In order of precedence, a value comes from an option, a source's own table, the top level of the
file, or the preset. docs/reference/settings.md documents each key.
"""

import os
import re
import tomllib
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from streamseg.errors import SettingsError
from streamseg.events import Tier, validate_tiers
from streamseg.sample_formats import Encoding
from streamseg.settings import FilePath, Preset, Section, Settings, preset_settings, validate_model
from streamseg.sources.options import MICROPHONE_INPUT, SourceOptions, is_microphone, is_url
from streamseg.text import escape_control_characters, read_text

if TYPE_CHECKING:
    from streamseg.model.loading import Model

MAX_FILE_BYTES = 1_000_000
MAX_NAME_CHARACTERS = 255
#: Leaves space for the suffix, such as "-2", that makes a default name unique.
MAX_DEFAULT_NAME_CHARACTERS = MAX_NAME_CHARACTERS - 8

_STDIN_INPUT = "-"
#: A quoted URL, from the end of its scheme to the last quote on the line.
_QUOTED_URL_PATTERN = re.compile(r"://.*(?=['\"])")
#: A bracketed IPv6 address, or a host name up to its port, path, query or fragment.
_HOST_PATTERN = re.compile(r"\[[^]/]*\]|[^:/?#]+")

#: Accepts a single string as a list of one.
type StringList = Annotated[
    list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]
type TierList = Annotated[StringList, AfterValidator(lambda names: list(validate_tiers(names)))]


class CurveSettings(Section):
    """The [daemon.curve] table."""

    secret_key: FilePath
    #: A directory with the public key of each client that may connect.
    clients: FilePath


class DaemonSettings(Section):
    """The [daemon] table. Times are in seconds, and `queue` is in messages."""

    publish: StringList = Field(default_factory=list)
    accept: StringList = Field(default_factory=list)
    max_calls: int = Field(default=200, ge=1, le=10_000)
    call_timeout: float = Field(default=5.0, ge=0.1, le=3600)
    group_access: bool = False
    open: bool = False
    curve: CurveSettings | None = None
    metrics: str | int | None = None
    speed: float = Field(default=1.0, ge=0)
    wait_for_subscriber: bool = False
    audio: bool = False
    period: float = Field(default=0.04, ge=0.02, le=0.5)
    buffer: float = Field(default=2.0, ge=0.5, le=600)
    queue: int = Field(default=10_000, ge=10, le=10_000_000)
    heartbeat: float = Field(default=0.25, ge=0.02, le=1)


class Source(Section):
    """A [sources.NAME] table. `preset`, `tiers` and `audio` default to the file's values."""

    #: "mic", "mic:NAME", a path, "-" or a URL. Omitted from the repr, as a URL may hold a password.
    input: str = Field(repr=False)
    channel: int | None = Field(default=None, ge=1)
    rate: int | None = Field(default=None, ge=1)
    encoding: Encoding | None = None
    track: int | None = Field(default=None, ge=1)
    preset: Preset | None = None
    tiers: TierList | None = None
    audio: bool | None = None

    @model_validator(mode="after")
    def _reject_microphone_decoding_options(self) -> Self:
        for key, value in (("encoding", self.encoding), ("track", self.track)):
            if value and is_microphone(self.input):
                raise ValueError(f"{key} = {value!r} is for files and pipes, not for a microphone")
        return self

    @property
    def options(self) -> SourceOptions:
        """The keys that select and describe the audio."""
        return SourceOptions(
            channel=self.channel, sample_rate=self.rate, encoding=self.encoding, track=self.track
        )

    def has_same_input(self, other: Source) -> bool:
        """Return whether `other` reads the same audio, whatever its processing settings."""
        return self.input == other.input and self.options == other.options


class _ConfigFile(Settings):
    tiers: TierList | None = None
    daemon: DaemonSettings = Field(default_factory=DaemonSettings)
    sources: dict[str, Source] | None = None


@dataclass(frozen=True)
class StreamConfig:
    """The resolved configuration of one stream. `audio` is whether its audio is published."""

    source: Source
    settings: Settings
    tiers: tuple[Tier, ...]
    audio: bool
    #: The model as the daemon validated it, even if its directory changes; None until then.
    model: Model | None = field(default=None, compare=False)

    @property
    def model_identity(self) -> str | None:
        """The identity of `model`, which `==` ignores; None if it is not loaded."""
        return self.model.identity if self.model else None

    @property
    def window_delay_seconds(self) -> float:
        """The audio that may queue up while a real-time engine processes one whole window."""
        return self.settings.accurate.hop if self.settings.preset == "accurate" else 0.0


@dataclass(frozen=True)
class Config:
    """The resolved configuration. `settings` and `tiers` have no source's overrides."""

    settings: Settings
    tiers: tuple[Tier, ...]
    daemon: DaemonSettings
    #: The sources, by stream name.
    streams: dict[str, StreamConfig]
    #: Whether no source was specified, so that the only stream is the default microphone.
    has_default_source: bool = field(default=False, compare=False)
    #: Applies to every call; None if the daemon does not accept calls.
    calls: StreamConfig | None = None

    def resolve_reload(self, running_config: Config) -> Config:
        """Return this as a reload of `running_config`.

        A reload may keep the default microphone, but never opens it.
        """
        if self.has_default_source and not running_config.has_default_source:
            return replace(self, streams={}, has_default_source=False)
        return self


def load_config(
    path: Path | None = None,
    *,
    preset: str | None = None,
    model: Path | None = None,
    tiers: Sequence[str] | None = None,
    sources: Sequence[str] = (),
    source_options: Mapping[str, Any] | None = None,
    daemon_options: Mapping[str, Any] | None = None,
) -> Config:
    """Load the file at `path`, if any. Each argument or option that is not None overrides it.

    Args:
        path: a TOML file, whose relative paths are resolved against its directory.
        preset: applies to every stream.
        model: a model directory, for every stream.
        tiers: apply to every stream.
        sources: each is `NAME=SRC` or `SRC`; they replace the file's sources.
        source_options: keys of `Source`, applied to every source.
        daemon_options: keys of `DaemonSettings`.

    Raises:
        SettingsError: the file cannot be read, or a key or value is invalid.
    """
    file, engine_overrides = _read_config_file(path) if path else (_ConfigFile(), {})
    engine_overrides |= _drop_none_values({"model": model})
    daemon_overrides = _drop_none_values(daemon_options)
    daemon = validate_model(DaemonSettings, dict(file.daemon) | daemon_overrides)
    # Unlike the file's `daemon.audio`, the option overrides a source's own `audio`.
    source_overrides = _drop_none_values({"audio": daemon_overrides.get("audio")})
    source_overrides |= _drop_none_values(source_options)

    def resolve_stream(source: Source) -> StreamConfig:
        return StreamConfig(
            source=source,
            settings=preset_settings(preset or source.preset or file.preset, engine_overrides),
            tiers=validate_tiers(tiers or source.tiers or file.tiers),
            audio=daemon.audio if source.audio is None else source.audio,
        )

    has_default_source = not sources and file.sources is None and not daemon.accept
    specs = [MICROPHONE_INPUT] if has_default_source else sources
    sources_by_name = _parse_source_specs(specs) or file.sources or {}
    _reject_shared_stdin(sources_by_name)
    streams = {}
    for name, source in sources_by_name.items():
        _validate_source_name(name)
        streams[name] = resolve_stream(validate_model(Source, dict(source) | source_overrides))
    defaults = resolve_stream(Source(input=""))
    calls = defaults if daemon.accept else None
    return Config(defaults.settings, defaults.tiers, daemon, streams, has_default_source, calls)


def _read_config_file(path: Path) -> tuple[_ConfigFile, dict[str, Any]]:
    """Return the validated file, and only those keys of `Settings` that it sets."""
    try:
        values = tomllib.loads(read_text(path, limit=MAX_FILE_BYTES))
        engine_overrides = {key: values[key] for key in Settings.model_fields if key in values}
        settings = preset_settings(values.get("preset", "default"), engine_overrides)
        file = validate_model(_ConfigFile, values | dict(settings))
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}; check the path") from None
    except UnicodeError:
        raise SettingsError(f"{path} is not UTF-8 or UTF-16; save it as UTF-8") from None
    except ValueError as error:
        raise SettingsError(f"{path}: {_redact_urls(str(error))}") from None
    directory = path.absolute().parent
    if file.model:
        engine_overrides["model"] = _resolve_path(file.model, directory)
    if file.accurate.encoder:
        engine_overrides["accurate"]["encoder"] = _resolve_path(file.accurate.encoder, directory)
    return _resolve_source_and_key_paths(file, directory), engine_overrides


def _resolve_source_and_key_paths(file: _ConfigFile, directory: Path) -> _ConfigFile:
    sources = file.sources
    if sources:
        sources = {name: _resolve_input(source, directory) for name, source in sources.items()}
    curve = file.daemon.curve
    if curve:
        curve = CurveSettings(
            secret_key=_resolve_path(curve.secret_key, directory),
            clients=_resolve_path(curve.clients, directory),
        )
    daemon = file.daemon.model_copy(update={"curve": curve})
    return file.model_copy(update={"sources": sources, "daemon": daemon})


def _resolve_input(source: Source, directory: Path) -> Source:
    if is_microphone(source.input) or is_url(source.input) or source.input == _STDIN_INPUT:
        return source
    return source.model_copy(update={"input": str(_resolve_path(source.input, directory))})


def _resolve_path(path: Path | str, directory: Path) -> Path:
    # Path.expanduser raises for an unknown user.
    return directory / os.path.expanduser(path)  # noqa: PTH111


def _drop_none_values(options: Mapping[str, Any] | None) -> dict[str, Any]:
    return {key: value for key, value in (options or {}).items() if value is not None}


def _reject_shared_stdin(sources_by_name: Mapping[str, Source]) -> None:
    count = sum(source.input == _STDIN_INPUT for source in sources_by_name.values())
    if count > 1:
        raise SettingsError(f"{count} sources have input '-'; only one can read standard input")


def _validate_source_name(name: str) -> None:
    if not name or "/" in name or not name.isprintable() or len(name) > MAX_NAME_CHARACTERS:
        raise SettingsError(
            f"a source cannot be named {_redact_urls(repr(name))};"
            f" use 1 to {MAX_NAME_CHARACTERS} printable characters with no '/'"
        )


def _parse_source_specs(specs: Sequence[str]) -> dict[str, Source]:
    """Return unvalidated sources by name, from specs of the form `NAME=SRC` or `SRC`."""
    sources: dict[str, Source] = {}
    for spec in specs:
        if _has_name_prefix(spec):
            name, _, source_input = spec.partition("=")
            if name in sources:
                raise SettingsError(f"two sources are named {name!r}; rename one")
        else:
            source_input = spec
            name = _make_name_unique(_derive_default_name(spec), sources)
        sources[name] = Source.model_construct(input=source_input)
    return sources


def _has_name_prefix(spec: str) -> bool:
    """Return whether `spec` is `NAME=SRC`, and not a path, URL or device that contains "="."""
    prefix, separator, _ = spec.partition("=")
    if not separator or "/" in prefix or ":" in prefix:
        return False
    return not os.path.exists(spec)  # noqa: PTH110


def _derive_default_name(source_input: str) -> str:
    if is_url(source_input):
        name = _get_url_host_or_scheme(source_input)
    elif is_microphone(source_input):
        name = MICROPHONE_INPUT
    elif source_input == _STDIN_INPUT:
        name = "stdin"
    else:
        name = Path(source_input).stem or "file"
    return escape_control_characters(name)[:MAX_DEFAULT_NAME_CHARACTERS]


def _make_name_unique(base_name: str, used_names: Container[str]) -> str:
    name = base_name
    suffix = 1
    while name in used_names:
        suffix += 1
        name = f"{base_name}-{suffix}"
    return name


def _get_url_host_or_scheme(url: str) -> str:
    """Return the host, or the scheme if an unescaped "@" makes the password's end ambiguous."""
    scheme, _, remainder = url.partition("://")
    user_info, _, location = remainder.rpartition("@")
    is_ambiguous = any(delimiter in user_info for delimiter in "/?#")
    host = _HOST_PATTERN.match(location)
    return host[0] if host and not is_ambiguous else scheme


def _redact_urls(message: str) -> str:
    """Remove all but the scheme of quoted URLs in `message`, since they may hold passwords."""
    return _QUOTED_URL_PATTERN.sub("://...", message)
