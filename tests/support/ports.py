"""TCP ports on loopback."""

import socket


def find_free_port():
    """Return a port that is unused at this moment."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
