"""Example messages for the protocol and client tests."""

from streamseg.events import DEFAULT_TIERS, End, Heartbeat

ADDRESS = {"stream": "a", "run": "r", "seq": 0}


def build_status(daemon="d", stream="a", state="running", *, tiers=DEFAULT_TIERS, **overrides):
    """Build a `Heartbeat` of a running stream, or an `End` for any other state."""
    status_class = Heartbeat if state == "running" else End
    fields = {
        "stream": stream,
        "run": daemon,
        "seq": 0,
        "daemon": daemon,
        "streams": 1,
        "state": state,
        "detail": "",
        "sample_rate": 16_000,
        "preset": "default",
        "model": "",
        "audio": False,
        "latency": dict.fromkeys(tiers, 0.25),
        "sample": 0,
        "wall_time": 0.0,
        "watermarks": dict.fromkeys(tiers, 0),
        "sent": {},
        "level": -90.0,
        "signal": "ok",
        "lag": 0.0,
        "lost_samples": 0,
    }
    return status_class(**fields | overrides)
