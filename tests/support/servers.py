"""A live HTTP and RTSP server on loopback, which can simulate disconnects and stalls."""

import base64
import itertools
import socketserver
import struct
import threading
import time
from contextlib import suppress

import numpy as np

#: The sample rate in Hz.
SAMPLE_RATE = 8000
#: The samples in each packet.
PACKET_SAMPLES = 160
#: A sample's value is the time since the server started, in whole units of this many seconds.
TICK_SECONDS = 0.01
PASSWORD = "hunter2"

_AUTHORIZATION = "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()
#: The "fmt " chunk of 16-bit mono PCM, in a header whose lengths are unknown.
_WAV_FORMAT = struct.pack("<IHHIIHH", 16, 1, 1, SAMPLE_RATE, 2 * SAMPLE_RATE, 2, 16)
_WAV_HEADER = b"RIFF\xff\xff\xff\xffWAVEfmt " + _WAV_FORMAT + b"data\xff\xff\xff\xff"
_RTP_VERSION_2 = 0x80
_RTP_PAYLOAD_TYPE = 96
_SESSION_DESCRIPTION = (
    "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=clock\r\nt=0 0\r\n"
    f"m=audio 0 RTP/AVP {_RTP_PAYLOAD_TYPE}\r\n"
    f"a=rtpmap:{_RTP_PAYLOAD_TYPE} L16/{SAMPLE_RATE}/1\r\na=control:sound\r\n"
).encode()


class ClockServer(socketserver.ThreadingTCPServer):
    """Streams audio whose sample values are timestamps, so a test can verify each sample's time.

    Attributes:
        state: "up"; "down", which closes connections; or "frozen", which sends nothing on them.
        files: static HTTP bodies by path. Any other path serves the live audio.
        skipped_packets: the indices of the RTP packets that each connection omits.
    """

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.state = "up"
        self.files = {}
        self.skipped_packets = range(0)
        self._started_at = time.monotonic()
        options = {"poll_interval": 0.05}
        threading.Thread(target=self.serve_forever, kwargs=options, daemon=True).start()

    def build_url(self, scheme, path="live", password=PASSWORD):
        """Return a URL for this server, with credentials."""
        return f"{scheme}://me:{password}@127.0.0.1:{self.server_address[1]}/{path}"

    def generate_packets(self):
        """Yield (index, samples) in real time, from the current packet until `state` is "down"."""
        packet_seconds = PACKET_SAMPLES / SAMPLE_RATE
        first_index = int((time.monotonic() - self._started_at) / packet_seconds)
        for index in itertools.count(first_index):
            due_at = self._started_at + (index + 1) * packet_seconds
            time.sleep(max(0, due_at - time.monotonic()))
            if self.state == "down":
                return
            if self.state == "up":
                sample_indices = index * PACKET_SAMPLES + np.arange(PACKET_SAMPLES)
                yield index, sample_indices // round(TICK_SECONDS * SAMPLE_RATE)


class _RequestHandler(socketserver.StreamRequestHandler):
    """Handles both protocols, which have the same message syntax."""

    def handle(self):
        with suppress(ConnectionError):
            while self.server.state != "down":
                request_line = self.rfile.readline().decode()
                if not request_line:
                    return
                method, path, self._version = request_line.split()
                self._headers = self._read_headers()
                self._respond_to_request(method, path)
                if method == "PLAY":
                    self._stream_rtp()
                if method in ("GET", "PLAY"):
                    return

    def _read_headers(self):
        lines = iter(lambda: self.rfile.readline().decode().strip(), "")
        return dict(line.split(": ", 1) for line in lines)

    def _respond_to_request(self, method, path):
        body = _SESSION_DESCRIPTION if method == "DESCRIBE" else self.server.files.get(path)
        if self._headers.get("Authorization") != _AUTHORIZATION:
            challenge = 'WWW-Authenticate: Basic realm="clock"'
            self._send_response("401 Unauthorized", challenge, "Content-Length: 0")
        elif body:
            self._send_response("200 OK", f"Content-Length: {len(body)}", body=body)
        elif method == "GET":
            self._send_response("200 OK", body=_WAV_HEADER)
            for _, samples in self.server.generate_packets():
                self.wfile.write(samples.astype("<i2").tobytes())
        else:
            transport = "Transport: RTP/AVP/TCP;unicast;interleaved=0-1"
            self._send_response("200 OK", "Session: 1", transport)

    def _send_response(self, status, *headers, body=b""):
        lines = [f"{self._version} {status}", f"CSeq: {self._headers.get('CSeq')}", *headers]
        self.wfile.write("\r\n".join(lines).encode() + b"\r\n\r\n" + body)

    def _stream_rtp(self):
        for connection_index, (index, samples) in enumerate(self.server.generate_packets()):
            if connection_index in self.server.skipped_packets:
                continue
            # FFmpeg treats a timestamp of 0 as missing.
            timestamp = (index + 1) * PACKET_SAMPLES
            header = struct.pack(
                ">BBHII", _RTP_VERSION_2, _RTP_PAYLOAD_TYPE, index % 65536, timestamp, 1
            )
            packet = header + samples.astype(">i2").tobytes()
            interleaving_header = struct.pack(">cBH", b"$", 0, len(packet))
            self.wfile.write(interleaving_header + packet)
