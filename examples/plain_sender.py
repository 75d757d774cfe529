"""Send 8 kHz mu-law using only pyzmq and msgpack: plain_sender.py ENDPOINT NAME < call.ul"""

import secrets
import sys
import time

import msgpack
import zmq

SAMPLE_RATE = 8000
#: 20 ms, at one byte per sample.
PACKET_BYTES = 160
REPLY_TIMEOUT_MS = 10_000

endpoint, stream = sys.argv[1:]
header = {
    "v": 1,
    "stream": stream,
    "token": secrets.token_hex(8),
    "sample_rate": SAMPLE_RATE,
    "encoding": "mulaw",
}


def receive_reply(socket: zmq.Socket[bytes]) -> str:
    """Return the type of the daemon's next reply, or exit with the reason for a refusal."""
    reply = msgpack.unpackb(socket.recv())
    if reply["type"] == "refused":
        sys.exit(reply["reason"])
    return str(reply["type"])


with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
    socket.rcvtimeo = REPLY_TIMEOUT_MS
    socket.linger = 0
    socket.connect(endpoint)
    sample_count = 0
    start_time = time.monotonic()
    while payload := sys.stdin.buffer.read(PACKET_BYTES):
        message = header | {"type": "audio", "sample": sample_count, "payload": payload}
        socket.send(msgpack.packb(message))
        sample_count += len(payload)
        while socket.poll(0):
            receive_reply(socket)
        # Pace the packets to real time.
        next_send_time = start_time + sample_count / SAMPLE_RATE
        time.sleep(max(0, next_send_time - time.monotonic()))
    socket.send(msgpack.packb(header | {"type": "close", "sample": sample_count}))
    while receive_reply(socket) != "closed":
        pass
