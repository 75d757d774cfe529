"""Live speech, word and phone boundaries, with no transcript."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamseg.chunking.chunker import Chunker
    from streamseg.chunking.splitter import Chunk
    from streamseg.client import Subscriber
    from streamseg.client.sender import Sender
    from streamseg.errors import DaemonLostError, RefusedError, StreamsegError
    from streamseg.events import (
        Audio,
        Boundary,
        BoundaryEvent,
        End,
        Event,
        Gap,
        Heartbeat,
        Idle,
        Lost,
        Start,
        Status,
    )
    from streamseg.offline import Segmentation, segment
    from streamseg.segmenter import Segmenter
    from streamseg.settings import preset_settings

__all__ = [
    "Audio",
    "Boundary",
    "BoundaryEvent",
    "Chunk",
    "Chunker",
    "DaemonLostError",
    "End",
    "Event",
    "Gap",
    "Heartbeat",
    "Idle",
    "Lost",
    "RefusedError",
    "Segmentation",
    "Segmenter",
    "Sender",
    "Start",
    "Status",
    "StreamsegError",
    "Subscriber",
    "preset_settings",
    "segment",
]

# Each name is imported on first use, so that a subscriber does not load NumPy or the engine.
_MODULE_BY_NAME = {
    "Audio": "events",
    "Boundary": "events",
    "BoundaryEvent": "events",
    "End": "events",
    "Event": "events",
    "Gap": "events",
    "Heartbeat": "events",
    "Idle": "events",
    "Lost": "events",
    "Start": "events",
    "Status": "events",
    "Chunk": "chunking.splitter",
    "Chunker": "chunking.chunker",
    "DaemonLostError": "errors",
    "RefusedError": "errors",
    "Sender": "client.sender",
    "Segmentation": "offline",
    "Segmenter": "segmenter",
    "StreamsegError": "errors",
    "Subscriber": "client",
    "preset_settings": "settings",
    "segment": "offline",
}


def __getattr__(name: str) -> Any:
    """Import and return a public name, or look up the installed version."""
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    """List the public names, including those that are not imported yet."""
    return [*__all__, "__version__"]
