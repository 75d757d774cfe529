"""Clients that receive a daemon's events or send it audio. They need only pyzmq and msgspec."""

from streamseg.client.subscriber import Subscriber

__all__ = ["Subscriber"]
