"""Print word boundaries using only pyzmq and msgpack: plain_subscriber.py ENDPOINT"""

import sys

import msgpack
import zmq

with zmq.Context() as context, context.socket(zmq.SUB) as socket:
    socket.subscribe("boundary/word/")
    socket.subscribe("status/")
    socket.connect(sys.argv[1])
    while True:
        _topic, body = socket.recv_multipart()
        event = msgpack.unpackb(body)
        if event["type"] == "boundary":
            print(event["stream"], event["edge"], event["sample"], flush=True)
        elif event["type"] == "end":
            break
