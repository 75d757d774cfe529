"""The schema of a model's manifest. docs/reference/model-format.md describes it."""

from typing import Annotated, ClassVar, Literal, override

from pydantic import Field

from streamseg.engine.parameters import (
    BaselineParameters,
    DecoderParameters,
    FeatureParameters,
    PeakParameters,
    PhoneLabelParameters,
    StreamingNetworkParameters,
    Thresholds,
    WardParameters,
    WhisperHeadParameters,
)
from streamseg.settings import Preset, Section

FORMAT_VERSION = 3
MANIFEST_FILE = "manifest.json"
NETWORK_FILE = "network.npz"
HEAD_FILE = "head.npz"
PROJECTION_FILE = "projection.npz"
#: The name of the one array in PROJECTION_FILE.
PROJECTION_KEY = "axes"
#: The key in `Manifest.ensembles` of an ensemble that classifies single frames.
ANY_LOOKAHEAD = "any"

type FileName = Annotated[str, Field(pattern=r"^[\w-]+\.npz$")]


class Manifest(Section):
    """What every kind of model states. Each subclass adds the parameters of its front end."""

    #: The preset that this kind serves. "default" also stands for "low-latency".
    preset: ClassVar[Preset]

    format: Literal[3]
    kind: str
    name: str
    #: The SHA-256 of every other file.
    files: dict[FileName, str] = Field(max_length=16)
    features: FeatureParameters
    #: The labels of the phone classes and of a head's word classes, from class 1 on.
    phones: list[str]
    words: list[str]
    phone_labels: PhoneLabelParameters
    peaks: PeakParameters
    ward: WardParameters
    #: The word ensemble's file, by `format_lookahead_key` or ANY_LOOKAHEAD.
    ensembles: dict[str, FileName]
    decoder: DecoderParameters
    thresholds: Thresholds

    @property
    def has_syllables(self) -> bool:
        """Whether the model can compute the syllable tier."""
        return False


class StreamingManifest(Manifest):
    """A model with a streaming network."""

    preset = "default"

    kind: Literal["streaming"]
    network: StreamingNetworkParameters

    @property
    @override
    def has_syllables(self) -> bool:
        return self.network.has_syllable_output


class WhisperManifest(Manifest):
    """A model with a head on Whisper's encoder."""

    preset = "accurate"

    kind: Literal["whisper"]
    head: WhisperHeadParameters

    @property
    @override
    def has_syllables(self) -> bool:
        return True


class BaselineManifest(Manifest):
    """A model of the two papers' methods alone, with no network."""

    preset = "paper"

    kind: Literal["baseline"]
    baseline: BaselineParameters


MANIFEST_CLASSES: dict[str, type[Manifest]] = {
    "streaming": StreamingManifest,
    "whisper": WhisperManifest,
    "baseline": BaselineManifest,
}


def format_lookahead_key(lookahead_seconds: float) -> str:
    """Return the key in `Manifest.ensembles` for this `word.lookahead`, such as "0.25"."""
    return f"{lookahead_seconds:.2f}"
