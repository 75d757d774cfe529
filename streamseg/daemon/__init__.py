"""The `serve` daemon: audio from sources and calls in, events out over ZeroMQ.

    source:  reader -> BoundedAudioQueue -> SourceStream -+
                                                          +-> BlockProcessor -> StreamPublisher
    call:    IngestServer ----------------> CallStream ---+                           |
                                                                                 EventSocket

A source is an input that the daemon opens itself. A call is a stream that a `Sender` pushes to it.
`Service` is the main thread, and `StreamRegistry` holds the streams of both kinds.
`supervisor` runs a private daemon for `live`, and `relay` sends a source to a daemon for `send`.
docs/internals/daemon-threads.md describes the threads, queues and locks.
"""
