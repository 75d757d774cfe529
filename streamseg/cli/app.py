"""The entry point: it registers the commands, and prints a user error as one line on stderr."""

import gc
import os
import signal
import sys
from collections.abc import Callable
from typing import Annotated

import typer

import streamseg
from streamseg.batch.signals import exit_for_signal
from streamseg.cli import (
    listen,
    live,
    plot,
    provisioning,
    scoring,
    segment,
    send,
    serve,
    status,
    summary,
    train,
)
from streamseg.cli.reporting import configure_logging, print_to_stderr
from streamseg.errors import StreamsegError

#: In the order in which the help lists them.
COMMANDS: dict[str, Callable[..., None]] = {
    "demo": live.run_demo,
    "live": live.watch_source,
    "serve": serve.run_daemon,
    "send": send.send_source,
    "listen": listen.listen_to_daemon,
    "status": status.show_status,
    "devices": provisioning.list_devices,
    "keys": provisioning.generate_keys,
    "segment": segment.segment_files,
    "summary": summary.summarize_files,
    "plot": plot.plot_recording,
    "evaluate": scoring.evaluate_engine,
    "tune": scoring.tune_engine,
    "train": train.run_training,
    "warm-up": provisioning.compile_engine,
}
#: The extra that installs each optional module.
EXTRAS_BY_MODULE = {
    "distributed": "dask",
    "huggingface_hub": "accurate",
    "matplotlib": "plot",
    "safetensors": "accurate",
    "torch": "accurate",
}
#: Imports allocate many long-lived objects. With a low threshold, collecting them takes a fifth of
#: the start-up time.
GC_ALLOCATION_THRESHOLD = 100_000
USAGE_ERROR_EXIT_CODE = 2

app = typer.Typer(
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command_name, command_function in COMMANDS.items():
    app.command(command_name)(command_function)


@app.callback(invoke_without_command=True)
def handle_global_options(
    context: typer.Context,
    show_version: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.")
    ] = False,
) -> None:
    """Find where speech, words and phones begin and end, live and with no transcript."""
    if show_version:
        print(f"streamseg {streamseg.__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())
        raise typer.Exit


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status: 1 for an error, 2 for bad usage."""
    _configure_process()
    try:
        sys.exit(app(prog_name="streamseg", standalone_mode=False))
    except StreamsegError as error:
        print_to_stderr(error)
    except OSError as error:
        print_to_stderr(f"{error.filename}: {error.strerror}" if error.filename else error)
    except ModuleNotFoundError as error:
        if error.name not in EXTRAS_BY_MODULE:
            raise
        extra = EXTRAS_BY_MODULE[error.name]
        print_to_stderr(f"the module {error.name} is not installed; install streamseg[{extra}]")
    except typer.TyperException as error:
        print_to_stderr(f"{error.format_message()} (see --help)")
        sys.exit(USAGE_ERROR_EXIT_CODE)
    sys.exit(1)


def _configure_process() -> None:
    """Set the process-wide state that the library must leave to its caller."""
    # The matrices are small, so additional BLAS threads would only busy-wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(GC_ALLOCATION_THRESHOLD)
    configure_logging()
    # `SystemExit` unwinds the stack, which removes any partly written temporary file.
    signal.signal(signal.SIGTERM, lambda signal_number, _frame: exit_for_signal(signal_number))
