"""The parameters that several commands share, and their conversion to library values.

These are plain assignments and not `type` aliases. Typer does not unwrap a `type` alias, and would
silently drop the option's name, help and choices.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, BadParameter, Option

from streamseg.events import Tier
from streamseg.sources.options import SourceOptions

PRESET_NAMES = ("default", "low-latency", "accurate", "paper")
TierChoice = Literal["speech", "word", "syllable", "phone"]


def _require_single_value(values: list[int] | None) -> int | None:
    if not values:
        return None
    if len(values) > 1:
        raise BadParameter(f"give it only once, not as {', '.join(map(str, values))}")
    return values[0]


# The engine.

Preset = Annotated[
    str | None,
    Option(
        "--preset",
        metavar="NAME",
        help="The preset: default, low-latency, accurate or paper.",
        autocompletion=lambda: PRESET_NAMES,
    ),
]
ConfigPath = Annotated[
    Path | None, Option("--config", metavar="FILE", help="A TOML file of settings.")
]
ModelDirectory = Annotated[
    Path | None, Option("--model", metavar="DIRECTORY", help="A model that `train` wrote.")
]
Tiers = Annotated[
    list[TierChoice] | None,
    Option(
        "--tier",
        metavar="NAME",
        help="Compute only this tier: speech, word, syllable or phone. Repeatable.",
    ),
]

# The audio input.

AudioPaths = Annotated[
    list[Path], Argument(help="Recordings, directories, or - for standard input.")
]
if TYPE_CHECKING:
    Channel = int | None
    Track = int | None
else:
    # Typer keeps the last value of a repeated option. These are lists so that the callback can
    # reject a repetition; the command receives the single value.
    Channel = Annotated[
        list[int] | None,
        Option(
            "--channel",
            min=1,
            metavar="N",
            callback=_require_single_value,
            help="Read this channel instead of the downmix.",
        ),
    ]
    Track = Annotated[
        list[int] | None,
        Option(
            "--track",
            min=1,
            metavar="N",
            callback=_require_single_value,
            help="Read this audio track instead of the default one.",
        ),
    ]
SampleRate = Annotated[
    int | None, Option("--rate", metavar="HZ", help="The sample rate of raw mono audio.")
]
Encoding = Annotated[
    Literal["s16le", "f32le", "mulaw", "alaw"] | None,
    Option(
        "--encoding",
        metavar="NAME",
        help="The encoding of raw mono audio: s16le (the default), f32le, mulaw or alaw.",
    ),
]
Speed = Annotated[
    float | None,
    Option("--speed", metavar="X", help="Play files at X times real time; 0 is unlimited."),
]
EachChannel = Annotated[
    bool, Option("--each-channel", help="Process each channel separately, as one speaker.")
]

# The output.

LabelAlphabet = Annotated[
    Literal["arpabet", "ipa", "class", "mouth", "none"],
    Option("--labels", help="The alphabet of the phone labels."),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace existing files.")]
Json = Annotated[bool, Option("--json", help="Print JSON Lines.")]

# Batches and reference labels.

CorpusPaths = Annotated[
    list[Path], Argument(help="Recordings or directories, with label files beside each recording.")
]
ProcessCount = Annotated[
    int, Option("--jobs", "-j", min=0, help="The number of processes; 0 is one for each core.")
]
DaskAddress = Annotated[
    str | None, Option("--dask", metavar="ADDRESS", help="Run on this Dask scheduler.")
]
SpeechTierName = Annotated[
    str | None, Option("--speech-tier", metavar="NAME", help="The TextGrid tier of speech.")
]
WordTierName = Annotated[
    str | None, Option("--word-tier", metavar="NAME", help="The TextGrid tier of words.")
]
SyllableTierName = Annotated[
    str | None, Option("--syllable-tier", metavar="NAME", help="The TextGrid tier of syllables.")
]
PhoneTierName = Annotated[
    str | None, Option("--phone-tier", metavar="NAME", help="The TextGrid tier of phones.")
]

# Connections.

ServerKey = Annotated[
    Path | None, Option("--server-key", metavar="FILE", help="For CURVE, the daemon's .key file.")
]
SecretKey = Annotated[
    Path | None, Option("--secret-key", metavar="FILE", help="For CURVE, your .key_secret file.")
]


def build_source_overrides(source_options: SourceOptions) -> dict[str, object]:
    """Return `source_options` by config key, which is also the name of each one's flag."""
    return {
        "channel": source_options.channel,
        "track": source_options.track,
        "rate": source_options.sample_rate,
        "encoding": source_options.encoding,
    }


def build_tier_names(
    *,
    speech: str | None = None,
    word: str | None = None,
    syllable: str | None = None,
    phone: str | None = None,
) -> dict[Tier, str]:
    """Return the TextGrid tier name of each tier for which one is given."""
    names: dict[Tier, str | None] = {
        "speech": speech,
        "word": word,
        "syllable": syllable,
        "phone": phone,
    }
    return {tier: name for tier, name in names.items() if name}
