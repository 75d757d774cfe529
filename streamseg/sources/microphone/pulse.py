"""Finds which PulseAudio or PipeWire source this process records.

A sound server moves a recording to another source when its own disappears. Neither PortAudio nor
ALSA can prevent or report that, so this module queries libpulse directly. It recognizes this
process's recording by a property with a random name.
"""

import ctypes
import os
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int, c_uint8, c_uint32, c_uint64, c_void_p
from typing import Self

from streamseg.errors import AudioError

#: The name of a property that only this process's recording has.
TAG_PROPERTY = f"streamseg.{os.urandom(8).hex()}"

# Constants of libpulse.
_PA_CONTEXT_NOAUTOSPAWN = 1
_PA_CONTEXT_READY = 4
_PA_OPERATION_RUNNING = 0
_PA_SUBSCRIPTION_MASK_SOURCE_OUTPUT = 0x8


class _SourceInfo(ctypes.Structure):
    """The leading fields of `pa_source_info`."""

    _fields_ = (("name", c_char_p), ("index", c_uint32))


class _SourceOutputInfo(ctypes.Structure):
    """The leading fields of `pa_source_output_info`, which describes a recording."""

    _fields_ = (
        ("index", c_uint32),
        ("name", c_char_p),
        ("module_and_client", c_uint32 * 2),
        ("source", c_uint32),
        ("sample_spec", c_uint32 * 3),
        ("channels", c_uint8),
        ("channel_map", c_int * 32),
        ("latencies", c_uint64 * 2),
        ("resampler_and_driver", c_char_p * 2),
        ("properties", c_void_p),
    )


def route_recordings(source: str | None) -> None:
    """Tag this process's future recordings, and make `source`, if given, their default source."""
    # The last two properties keep PipeWire from moving a recording. PulseAudio has no equivalent.
    properties = f"{TAG_PROPERTY}=true node.dont-reconnect=true node.dont-fallback=true"
    os.environ["PULSE_PROP_OVERRIDE"] = properties
    os.environ["PIPEWIRE_PROPS"] = f"{{ {properties} }}"
    if source:
        os.environ["PULSE_SOURCE"] = source
        os.environ["PIPEWIRE_NODE"] = source


class SoundServer:
    """A connection to the sound server. Its queries raise `AudioError` if the server stops."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        self._mainloop = self._call_returning_pointer("pa_mainloop_new")
        api = self._call_returning_pointer("pa_mainloop_get_api", self._mainloop)
        self._context = self._call_returning_pointer("pa_context_new", api, b"streamseg")
        self._recorded_source = ""
        self._is_source_stale = True
        # libpulse keeps only a raw pointer, so this reference keeps the callback alive.
        self._event_callback = ctypes.CFUNCTYPE(None)(self._invalidate_source)

    @classmethod
    def connect(cls) -> Self | None:
        """Return a connection, or None if libpulse or the server is absent."""
        try:
            server = cls(ctypes.CDLL("libpulse.so.0"))
        except OSError:
            return None
        if not server._connect_context():
            return None
        server._subscribe_to_recordings()
        return server

    def list_sources(self) -> dict[int, str]:
        """Return the name of each source, by its index."""
        sources = self._query_list(
            "pa_context_get_source_info_list",
            _SourceInfo,
            lambda info: (info.index, info.name.decode()),
        )
        return dict(sources)

    def get_recorded_source(self) -> str:
        """Return the name of the source that this process records; empty if there is none.

        The server is queried only after it has announced a change to a recording.
        """
        while self._dispatch_events(block=False):
            pass
        # Another change may be announced during the query.
        while self._is_source_stale:
            self._is_source_stale = False
            self._recorded_source = self._query_recorded_source()
        return self._recorded_source

    def _connect_context(self) -> bool:
        """Connect to a running server, without starting one, and return whether that succeeded."""
        library = self._library
        if library.pa_context_connect(self._context, None, _PA_CONTEXT_NOAUTOSPAWN, None) < 0:
            return False
        while library.pa_context_get_state(self._context) < _PA_CONTEXT_READY:
            self._dispatch_events(block=True)
        return bool(library.pa_context_get_state(self._context) == _PA_CONTEXT_READY)

    def _subscribe_to_recordings(self) -> None:
        self._library.pa_context_set_subscribe_callback(self._context, self._event_callback, None)
        self._run_operation("pa_context_subscribe", _PA_SUBSCRIPTION_MASK_SOURCE_OUTPUT, None, None)

    def _invalidate_source(self) -> None:
        self._is_source_stale = True

    def _query_recorded_source(self) -> str:
        source_indices = self._query_list(
            "pa_context_get_source_output_info_list", _SourceOutputInfo, self._get_source_if_tagged
        )
        for index, name in self.list_sources().items():
            if index in source_indices:
                return name
        return ""

    def _get_source_if_tagged(self, recording: _SourceOutputInfo) -> int | None:
        properties = c_void_p(recording.properties)
        is_tagged = self._library.pa_proplist_contains(properties, TAG_PROPERTY.encode())
        return int(recording.source) if is_tagged else None

    def _query_list[Info: ctypes.Structure, Value](
        self, function_name: str, info_type: type[Info], extract_value: Callable[[Info], Value]
    ) -> list[Value]:
        """Run a list query, and return `extract_value` of each record.

        A record is valid only during the callback, so `extract_value` must copy what it needs.
        """
        values = []

        def collect_value(_context: int, info: ctypes._Pointer[Info]) -> None:
            if info:  # A null pointer ends the list.
                values.append(extract_value(info.contents))

        callback = ctypes.CFUNCTYPE(None, c_void_p, POINTER(info_type))(collect_value)
        self._run_operation(function_name, callback, None)
        return values

    def _run_operation(self, function_name: str, *arguments: object) -> None:
        """Start an asynchronous operation on the context, and wait until it completes."""
        operation = self._call_returning_pointer(function_name, self._context, *arguments)
        if not operation:
            raise AudioError("the sound server has stopped")
        while self._library.pa_operation_get_state(operation) == _PA_OPERATION_RUNNING:
            self._dispatch_events(block=True)
        self._library.pa_operation_unref(operation)

    def _dispatch_events(self, *, block: bool) -> bool:
        """Run one iteration of the main loop, and return whether it dispatched any event."""
        return bool(self._library.pa_mainloop_iterate(self._mainloop, block, None) > 0)

    def _call_returning_pointer(self, function_name: str, *arguments: object) -> c_void_p:
        function = getattr(self._library, function_name)
        function.restype = c_void_p
        return c_void_p(function(*arguments))
