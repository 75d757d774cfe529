"""`devices`, `keys` and `warm-up`: the commands that prepare a machine."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from streamseg.cli.reporting import print_to_stderr
from streamseg.errors import AudioError


def list_devices() -> None:
    """List the microphones. Select one with --source mic:NAME, where NAME may be a substring."""
    from streamseg.display.tables import print_table
    from streamseg.sources.microphone.process import list_input_devices

    devices = list_input_devices()
    if not devices:
        raise AudioError("there is no audio input device; connect one, or check your permissions")
    rows = (
        [device["name"], device["channels"], device["rate"], "yes" if device["default"] else ""]
        for device in devices
    )
    print_table(["name", "channels", "rate", "default"], rows)


def generate_keys(
    name: Annotated[Path, Argument(help="The files are NAME.key and NAME.key_secret.")],
) -> None:
    """Generate a CURVE key pair, for a daemon or a client on TCP."""
    from streamseg.protocol.key_generation import generate_key_pair

    public_path, secret_path = generate_key_pair(name)
    print(f"{public_path}: give this to the other side")
    print(f"{secret_path}: keep this secret")


def compile_engine() -> None:
    """Compile and cache the engine, so that no later start has to. For installers and images."""
    from streamseg.daemon.warmup import precompile_engine

    print_to_stderr(f"the engine is compiled, in {precompile_engine()}")
