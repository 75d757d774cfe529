"""The messages that a daemon and its clients exchange, and the endpoints that carry them."""
