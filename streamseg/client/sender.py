"""The sender, which streams one call's audio to a daemon that was started with `--accept`.

Audio is sent without waiting for replies, and the daemon reports how far it has segmented. A
sender blocks only when it is both a full window ahead of that position and ahead of the wall
clock. Real-time audio therefore never blocks, and a recording cannot overflow the daemon's queue.
"""

import logging
import math
import operator
import os
import secrets
import time
from contextlib import suppress
from typing import TYPE_CHECKING, NoReturn, Self, cast

import zmq

from streamseg.client.connection import connect_socket, read_curve_keys
from streamseg.client.handshake import HandshakeMonitor
from streamseg.errors import AudioError, DaemonLostError, RefusedError, SettingsError
from streamseg.protocol import ingest
from streamseg.sample_formats import SAMPLE_BYTES, is_bytes_like
from streamseg.text import escape_control_characters

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

#: The messages queued while the daemon is unreachable. Later ones are dropped, and become a gap.
SEND_QUEUE_MESSAGES = 1000
#: Longer audio is split into several messages, so that the daemon can interleave other calls.
MAX_PAYLOAD_SECONDS = 0.25
#: The send window: how far audio may be ahead of the daemon's progress. The smaller one applies.
WINDOW_SECONDS = 4
WINDOW_BYTES = 1 << 19
#: Audio that is at most this far ahead of the wall clock counts as real-time.
REAL_TIME_TOLERANCE_SECONDS = 0.5
#: The interval at which an unanswered request is repeated.
RETRY_INTERVAL_SECONDS = 0.5

# Plain integers, because operations on pyzmq's enums are slow for a path that every packet takes.
_NOBLOCK = int(zmq.NOBLOCK)
_EVENTS = int(zmq.EVENTS)
_POLLIN = int(zmq.POLLIN)

logger = logging.getLogger(__name__)


class Sender:
    """Sends one call, which starts with the first `send` and ends with `close` or a `with` block.

    Real-time audio never blocks, even while the daemon restarts. Faster audio waits for the
    daemon; docs/guides/calls.md gives the limit. Use a sender from one thread at a time.

    Args:
        endpoint: the endpoint that the daemon's `--accept` names.
        stream: the name under which the call's events are published.
        sample_rate: in Hz, from 4,000 to 192,000.
        encoding: the encoding of the mono audio on the wire: "s16le", "f32le", "mulaw" or "alaw".
        timeout: the seconds to wait for the daemon's first reply, for space in the send window,
            and for the confirmation of `close`.
        server_key: for CURVE, the path of the daemon's `.key` file.
        secret_key: for CURVE, the path of this client's `.key_secret` file.

    Raises:
        SettingsError: an argument is invalid, or only one of the keys is given.
        EndpointError: the endpoint or a key file is unusable.
    """

    def __init__(
        self,
        endpoint: str,
        stream: str,
        sample_rate: int = 16_000,
        encoding: str = "s16le",
        *,
        timeout: float = 10.0,
        server_key: str | os.PathLike[str] | None = None,
        secret_key: str | os.PathLike[str] | None = None,
    ) -> None:
        self._header = _create_header(stream, sample_rate, encoding)
        self.endpoint = endpoint
        self.stream = stream
        self.sample_rate = self._header.sample_rate
        #: The index of the next sample to be sent.
        self.position = 0

        self._timeout_seconds = timeout
        self._sample_bytes = SAMPLE_BYTES[encoding]
        self._max_payload_bytes = min(
            int(MAX_PAYLOAD_SECONDS * self.sample_rate) * self._sample_bytes,
            ingest.MAX_PAYLOAD_BYTES,
        )
        self._window_samples = min(
            WINDOW_SECONDS * self.sample_rate, WINDOW_BYTES // self._sample_bytes
        )
        #: The trailing bytes of the last `send`, if it ended inside a sample.
        self._partial_sample = b""
        #: The position up to which the daemon has segmented the audio.
        self._acknowledged_position = 0
        #: The monotonic time of the first `send`; infinite before it.
        self._started_at = math.inf
        self._has_received_reply = False
        self._is_close_confirmed = False
        self._is_dropping = False

        keys = read_curve_keys(server_key, secret_key)
        context: zmq.Context[zmq.Socket[bytes]] = zmq.Context.instance()
        self._socket = context.socket(zmq.DEALER)
        self._socket.sndhwm = SEND_QUEUE_MESSAGES
        self._socket.maxmsgsize = ingest.MAX_FRAME_BYTES
        self._socket.linger = 0
        is_tcp = endpoint.startswith("tcp:")
        self._monitor = HandshakeMonitor(self._socket, probe_endpoint=endpoint) if is_tcp else None
        try:
            connect_socket(self._socket, endpoint, keys)
        except BaseException:
            self._close_sockets()
            raise

    def send(self, audio: bytes | bytearray | memoryview | ArrayLike) -> None:
        """Send the call's next audio. Empty bytes keep a call open while it has no audio.

        Args:
            audio: bytes in the sender's encoding, split at any offset; or an array shaped
                (samples,) of floats with full scale at 1, int16 or int32.

        Raises:
            AudioError: the sender is closed, or the array has an invalid shape or type.
            RefusedError: the daemon refused the call. The message gives its reason.
            DaemonLostError: `timeout` expired before the first reply, or in a full send window.
        """
        if self._socket.closed:
            raise AudioError(f"the sender of stream {self.stream!r} is closed; create another")
        self._started_at = min(self._started_at, time.monotonic())
        content = self._partial_sample + self._encode_audio(audio)
        whole_bytes = len(content) - len(content) % self._sample_bytes
        self._partial_sample = content[whole_bytes:]
        # Without any whole sample, one request is still sent, with an empty payload.
        for offset in range(0, max(whole_bytes, 1), self._max_payload_bytes):
            payload = content[offset : min(offset + self._max_payload_bytes, whole_bytes)]
            self._wait_for_send_window()
            self._send_request(payload)
            self.position += len(payload) // self._sample_bytes
        self._process_replies()
        elapsed_seconds = time.monotonic() - self._started_at
        if not self._has_received_reply and elapsed_seconds > self._timeout_seconds:
            self._raise_timeout()

    def skip(self, samples: int) -> None:
        """Declare that `samples` samples were lost. They become a gap, and later times stay true.

        Raises:
            AudioError: `samples` is negative.
        """
        if samples < 0:
            raise AudioError(f"cannot skip {samples} samples; samples must be 0 or more")
        self.position += operator.index(samples)
        self._partial_sample = b""

    def close(self) -> None:
        """End the call, and wait until the daemon has published its last events.

        Raises:
            RefusedError: the daemon refused the call. The message gives its reason.
            DaemonLostError: the daemon did not confirm within `timeout`.
        """
        try:
            deadline = time.monotonic() + self._timeout_seconds
            has_started = self._started_at < math.inf
            while has_started and not self._is_close_confirmed and not self._socket.closed:
                self._request_reply(None, deadline)
        finally:
            self._close_sockets()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        if exception_type is None:
            self.close()
            return
        # Closing must neither replace the exception in progress nor delay it for long.
        self._timeout_seconds = min(self._timeout_seconds, RETRY_INTERVAL_SECONDS)
        with suppress(RefusedError, DaemonLostError):
            self.close()

    def _encode_audio(self, audio: bytes | bytearray | memoryview | ArrayLike) -> bytes:
        if is_bytes_like(audio):
            return bytes(audio)
        from streamseg.pcm import encode_samples  # Imports NumPy, which bytes do not need.

        return encode_samples(audio, self._header.encoding)

    def _wait_for_send_window(self) -> None:
        deadline = time.monotonic() + self._timeout_seconds
        while (
            self.position - self._acknowledged_position > self._window_samples
            and self._is_ahead_of_real_time()
        ):
            self._request_reply(b"", deadline)  # An empty payload prompts a `progress` reply.

    def _is_ahead_of_real_time(self) -> bool:
        elapsed_seconds = time.monotonic() - self._started_at
        return self.position / self.sample_rate > elapsed_seconds + REAL_TIME_TOLERANCE_SECONDS

    def _request_reply(self, payload: bytes | None, deadline: float) -> None:
        """Send a request unless a reply is queued, and wait for one retry interval at most.

        Callers repeat this, because a daemon that restarts loses the request.
        """
        remaining_seconds = deadline - time.monotonic()
        if remaining_seconds <= 0:
            self._raise_timeout()
        if not self._socket.poll(0):
            self._send_request(payload)
            self._socket.poll(math.ceil(1000 * min(remaining_seconds, RETRY_INTERVAL_SECONDS)))
        self._process_replies()

    def _send_request(self, payload: bytes | None) -> None:
        """Queue one request without blocking, or drop it if ZeroMQ cannot take it."""
        try:
            self._socket.send(ingest.encode_request(self._header, self.position, payload), _NOBLOCK)
            self._is_dropping = False
        except zmq.Again:
            if not self._is_dropping:
                logger.warning(
                    "%s: cannot queue audio for %s; dropping it", self.stream, self.endpoint
                )
            self._is_dropping = True

    def _process_replies(self) -> None:
        """Process the queued replies without blocking. Raises `RefusedError` on a refusal."""
        self._check_handshake(wait=False)
        while cast("int", self._socket.get(_EVENTS)) & _POLLIN:
            self._has_received_reply = True
            # A monitor uses two more sockets, too many to keep for each of hundreds of calls.
            self._close_monitor()
            match ingest.decode_reply(self._socket.recv()):
                case ingest.ProgressReply(sample=sample):
                    self._acknowledged_position = sample
                case ingest.ClosedReply():
                    self._is_close_confirmed = True
                    return
                case ingest.RefusedReply(reason=reason) if reason != "":
                    self._raise_refusal(escape_control_characters(reason))

    def _check_handshake(self, *, wait: bool) -> None:
        if self._monitor and (refusal := self._monitor.read_refusal(wait=wait)):
            self._raise_refusal(refusal)

    def _raise_refusal(self, reason: str) -> NoReturn:
        self._close_sockets()
        raise RefusedError(f"{self.endpoint} refused {self.stream!r}: {reason}")

    def _raise_timeout(self) -> NoReturn:
        """Raise `DaemonLostError`, or `RefusedError` if a failed handshake explains the timeout."""
        self._check_handshake(wait=True)
        raise DaemonLostError(
            f"no reply from {self.endpoint} within the timeout of {self._timeout_seconds:g} s;"
            " start `streamseg serve --accept` there, or check the endpoint and keys"
        )

    def _close_monitor(self) -> None:
        if self._monitor:
            self._monitor.close()
            self._monitor = None

    def _close_sockets(self) -> None:
        self._close_monitor()
        self._socket.close()


def _create_header(stream: str, sample_rate: int, encoding: str) -> ingest.CallHeader:
    """Create a call's header with a random token. Raises `SettingsError` if it is invalid."""
    # A whole number of any numeric type is accepted; `validate` rejects any other.
    if sample_rate % 1 == 0:
        sample_rate = int(sample_rate)
    header = ingest.CallHeader(stream, secrets.token_hex(8), sample_rate, encoding)
    try:
        header.validate()
    except RefusedError as error:
        raise SettingsError(str(error)) from None
    return header
