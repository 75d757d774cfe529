"""The engine's settings and presets. docs/reference/settings.md explains each key.

Durations are in seconds.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from streamseg.errors import SettingsError, suggest_valid_name

type Preset = Literal["default", "low-latency", "accurate", "paper"]
type Voting = Literal["soft", "hard", "any"]
type Probability = Annotated[float, Field(gt=0, lt=1)]
type FilePath = Annotated[Path, Field(strict=False)]

#: A window must keep at least this much audio before its hop, as context.
_MIN_WINDOW_CONTEXT_SECONDS = 0.04
#: One frame, less a tolerance for rounding.
_MIN_LOOKAHEAD_DIFFERENCE_SECONDS = 0.0099


class Section(BaseModel):
    """An immutable table of values. Unknown keys and values of the wrong type are refused."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False, defer_build=True
    )


class SpeechSettings(Section):
    """The `speech` table. In every tier, a `threshold` of None selects the model's own."""

    threshold: Probability | None = None
    hangover: float = Field(default=0.4, ge=0.05, le=10)
    padding: float = Field(default=0.05, ge=0.03, le=0.15)
    squelch: float = Field(default=-200.0, ge=-200, le=0)
    max_length: float = Field(default=30.0, ge=2, le=3600)


class PhoneSettings(Section):
    """The `phone` table, which includes the stopping rule of Ward's method."""

    lookahead: float = Field(default=0.12, ge=0.05, le=0.24)
    threshold: Probability | None = None
    criterion: Literal["riemannian", "icr"] = "riemannian"
    fraction: Probability = 0.9
    icr_threshold: float = Field(default=3.05, gt=0)
    window: float = Field(default=3.0, ge=1, le=10)
    refresh: float = Field(default=2.0, ge=0.02, le=10)


class WordSettings(Section):
    """The `word` table."""

    lookahead: float = Field(default=0.25, ge=0.08, le=0.25)
    threshold: Probability | None = None
    voting: Voting = "soft"


class SyllableSettings(Section):
    """The `syllable` table. Syllables use the lookahead of words."""

    threshold: Probability | None = None


class AccurateSettings(Section):
    """The `accurate` table: the encoder's location, and the windows that it runs on."""

    #: A directory with the encoder's model.safetensors; by default it comes from Hugging Face.
    encoder: FilePath | None = None
    window: float = Field(default=8.0, ge=1, le=20)
    hop: float = Field(default=6.0, ge=0.1, le=20)
    lookahead: float = Field(default=0.8, ge=0.1, le=5)

    @model_validator(mode="after")
    def _validate_window(self) -> Self:
        if self.hop + self.lookahead > self.window - _MIN_WINDOW_CONTEXT_SECONDS:
            raise ValueError(
                f"hop={self.hop} plus lookahead={self.lookahead} must be at least"
                f" {_MIN_WINDOW_CONTEXT_SECONDS} s shorter than window={self.window}"
            )
        return self


class Settings(Section):
    """All settings of the engine. `preset_settings` creates them."""

    preset: Preset = "default"
    #: A model directory; by default the preset's bundled model.
    model: FilePath | None = None
    speech: SpeechSettings = Field(default_factory=SpeechSettings)
    phone: PhoneSettings = Field(default_factory=PhoneSettings)
    word: WordSettings = Field(default_factory=WordSettings)
    syllable: SyllableSettings = Field(default_factory=SyllableSettings)
    accurate: AccurateSettings = Field(default_factory=AccurateSettings)

    @model_validator(mode="after")
    def _validate_lookaheads(self) -> Self:
        if self.word.lookahead < self.phone.lookahead + _MIN_LOOKAHEAD_DIFFERENCE_SECONDS:
            raise ValueError(
                f"word.lookahead={self.word.lookahead} must exceed"
                f" phone.lookahead={self.phone.lookahead}, because words take phones' times"
            )
        return self


#: For each preset, the values that differ from the defaults.
PRESETS: dict[Preset, dict[str, Any]] = {
    "default": {},
    "low-latency": {
        "speech": {"hangover": 0.2},
        "phone": {"lookahead": 0.07},
        "word": {"lookahead": 0.10},
    },
    "accurate": {"phone": {"lookahead": 0.2}},
    "paper": {
        "speech": {"hangover": 0.6, "squelch": -59.0},
        "phone": {"lookahead": 0.2, "fraction": 0.9965, "refresh": 0.2},
        "word": {"lookahead": 0.22},
    },
}


def preset_settings(preset: str = "default", *layers: Mapping[str, Any]) -> Settings:
    """Return the settings of a preset, with overrides.

    Args:
        preset: "default", "low-latency", "accurate" or "paper".
        *layers: nested mappings, such as `{"word": {"threshold": 0.6}}`. Later ones win.

    Raises:
        StreamsegError: if the preset, a key or a value is invalid.
    """
    if not isinstance(preset, str) or preset not in PRESETS:
        raise SettingsError(f"unknown preset {preset!r}; {suggest_valid_name(preset, PRESETS)}")
    values: dict[str, Any] = {}
    for layer in (PRESETS[preset], *layers, {"preset": preset}):
        for key, value in layer.items():
            if isinstance(value, Mapping) and isinstance(values.get(key), Mapping):
                values[key] = {**values[key], **value}
            else:
                values[key] = value
    return validate_model(Settings, values)


def validate_model[Schema: BaseModel](schema: type[Schema], values: Mapping[str, Any]) -> Schema:
    """Return `values` as an instance of the Pydantic model `schema`.

    Raises:
        SettingsError: naming the first invalid key, its value, and the nearest valid one.
    """
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        # A misspelt key is reported as both unknown and missing; the first is the cause.
        details = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        raise SettingsError(_format_validation_error(schema, details)) from None


def _format_validation_error(schema: type[BaseModel], details: ErrorDetails) -> str:
    path = [str(part) for part in details["loc"]]
    key = ".".join(path)
    value = details["input"]
    match details["type"]:
        case "value_error":
            cause = details["ctx"]["error"]
            return f"{key}: {cause}" if key else str(cause)
        case "extra_forbidden":
            valid_keys = _get_field_type(schema, path[:-1]).model_fields
            return f"unknown setting {key!r}; {suggest_valid_name(path[-1], valid_keys)}"
        case "missing":
            return f"{key} is missing"
        case "literal_error":
            remedy = suggest_valid_name(value, get_args(_get_field_type(schema, path)))
        case "model_type" | "dict_type":
            remedy = "it should be a table"
        case _:
            remedy = details["msg"].replace("Input", "it")
    return f"{key} cannot be {value!r}; {remedy}"


def _get_field_type(schema: type[BaseModel], path: list[str]) -> Any:
    """Return the type at `path` through models and mappings, without `| None` or an alias."""
    field_type: Any = schema
    for key in path:
        fields = getattr(field_type, "model_fields", None)
        field_type = fields[key].annotation if fields else get_args(field_type)[-1]
        if type(None) in get_args(field_type):
            field_type = get_args(field_type)[0]
        field_type = getattr(field_type, "__value__", field_type)
    return field_type
