"""The events that the engine and the daemon emit.

The names and the order of the fields are those of the wire format and of JSON Lines output. A
subscriber imports this module, so it must not import NumPy at load time.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal, get_args

from streamseg.errors import SettingsError, suggest_valid_name

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

type Tier = Literal["speech", "word", "syllable", "phone"]
type Edge = Literal["start", "end", "both"]
type State = Literal["running", "waiting", "ended", "stopped", "failed"]
type Signal = Literal["ok", "silent", "clipping"]

PROTOCOL_VERSION = 1
#: Every tier, from the longest units to the shortest.
ALL_TIERS: tuple[Tier, ...] = get_args(Tier.__value__)
#: The tiers that are computed unless the user requests others.
DEFAULT_TIERS: tuple[Tier, ...] = ("speech", "word", "phone")
SIGNAL_WARNINGS: dict[Signal, str] = {
    "silent": "the input is silent; check that it is not muted",
    "clipping": "the input is clipping; lower its gain",
}


def validate_tier(name: str) -> None:
    """Raise `SettingsError` unless `name` is a tier."""
    if name not in ALL_TIERS:
        raise SettingsError(f"unknown tier {name!r}; {suggest_valid_name(name, ALL_TIERS)}")


def validate_tiers(names: Iterable[str] | None) -> tuple[Tier, ...]:
    """Validate the tiers that a user requests.

    Args:
        names: one tier name or several, or None for `DEFAULT_TIERS`.

    Returns:
        The tiers in the order of `ALL_TIERS`, without duplicates.

    Raises:
        SettingsError: `names` is empty or contains an unknown tier.
    """
    if names is None:
        return DEFAULT_TIERS
    requested_tiers = [names] if isinstance(names, str) else list(names)
    for name in requested_tiers:
        validate_tier(name)
    if not requested_tiers:
        raise SettingsError(f"tiers is empty; specify at least one tier of {', '.join(ALL_TIERS)}")
    return tuple(tier for tier in ALL_TIERS if tier in requested_tiers)


@dataclass(frozen=True, slots=True)
class Boundary:
    """A point at which a unit of one tier starts or ends, or one ends and the next starts."""

    type: ClassVar[Literal["boundary"]] = "boundary"

    tier: Tier
    edge: Edge
    #: The position on the source's timeline, as a sample index and in seconds.
    sample: int
    time: float
    #: The confidence, from 0 to 1.
    score: float
    #: The phone that starts here, such as "sh"; otherwise empty.
    label: str = ""


@dataclass(frozen=True, kw_only=True)
class Message:
    """The base class of everything that a daemon publishes."""

    type: ClassVar[str]

    stream: str
    #: An identifier that changes whenever the stream's sample count restarts.
    run: str
    #: The sequence number, counted from 0 for each topic and run.
    seq: int


@dataclass(frozen=True, kw_only=True)
class BoundaryEvent(Boundary, Message):
    """A boundary as a subscriber receives it."""

    type: ClassVar[Literal["boundary"]] = "boundary"


@dataclass(frozen=True, kw_only=True)
class Status(Message):
    """A stream's complete state, so that a subscriber can join at any time."""

    #: An identifier that changes whenever the daemon restarts.
    daemon: str
    #: The daemon's number of streams.
    streams: int
    state: State
    #: Why the stream is waiting, has stopped or has failed.
    detail: str
    #: In Hz; 0 until the source has been opened once.
    sample_rate: int
    preset: str
    model: str
    #: Whether the audio topic is published.
    audio: bool
    #: Per tier, the maximum seconds of audio processed past a boundary before it is emitted.
    latency: dict[Tier, float]
    #: The number of samples processed so far.
    sample: int
    #: The Unix time at which the last of those samples was read.
    wall_time: float
    #: For each tier that is computed, the sample before which no more boundaries will be emitted.
    watermarks: dict[Tier, int]
    #: Per topic kind (a tier, or "audio"), the number of messages sent in this run.
    sent: dict[str, int]
    #: The input's recent RMS level, in dBFS.
    level: float
    signal: Signal
    #: Seconds of audio that are queued for the worker.
    lag: float
    #: The total length of the gaps in this run.
    lost_samples: int
    #: Whether the daemon accepts calls, and therefore keeps running after its streams end.
    accepts: bool = False
    #: Whether this stream comes from a sender. No message follows a call's `end`.
    call: bool = False

    @property
    def ends_call(self) -> bool:
        """Whether this is the final message of a call."""
        return self.call and self.type == "end"


@dataclass(frozen=True, kw_only=True)
class Start(Status):
    """The status of a stream that has started running."""

    type: ClassVar[Literal["start"]] = "start"


@dataclass(frozen=True, kw_only=True)
class Heartbeat(Status):
    """The periodic status of a stream."""

    type: ClassVar[Literal["heartbeat"]] = "heartbeat"


@dataclass(frozen=True, kw_only=True)
class End(Status):
    """The status of a stream that has ended, stopped or failed."""

    type: ClassVar[Literal["end"]] = "end"


@dataclass(frozen=True, kw_only=True)
class Idle(Message):
    """The heartbeat of a daemon with no streams. `stream` is empty, and `run` is the daemon ID."""

    type: ClassVar[Literal["idle"]] = "idle"


@dataclass(frozen=True, kw_only=True)
class Alive(Message):
    """Replaces `Idle` while a daemon that accepts calls has streams. It is never yielded."""

    type: ClassVar[Literal["alive"]] = "alive"


@dataclass(frozen=True, kw_only=True)
class Gap(Message):
    """The source's samples in [start, end) were never segmented."""

    type: ClassVar[Literal["gap"]] = "gap"

    start: int
    end: int
    reason: str


@dataclass(frozen=True, kw_only=True)
class Audio(Message):
    """Mono audio that begins at `sample`, as 16-bit little-endian PCM."""

    type: ClassVar[Literal["audio"]] = "audio"

    sample: int
    sample_rate: int
    pcm: bytes

    @property
    def samples(self) -> NDArray[np.float32]:
        """The audio as float32 with full scale at 1, shaped (samples,)."""
        from streamseg.pcm import decode_samples

        return decode_samples(self.pcm, "s16le")


@dataclass(frozen=True, kw_only=True)
class Lost:
    """Created by the subscriber: it did not receive `count` messages on `topic`."""

    type: ClassVar[Literal["lost"]] = "lost"

    stream: str
    run: str
    topic: str
    count: int


#: A plain union and not a `type` alias, so that `isinstance` accepts it.
Event = BoundaryEvent | Start | Heartbeat | End | Idle | Gap | Audio | Lost
