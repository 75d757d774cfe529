"""Applies a job to many items: in this process, in a process pool, or on a Dask cluster."""

from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from streamseg.errors import EndpointError, StreamsegError
from streamseg.files import DISK_FULL_ERRNOS, DiskFullError
from streamseg.settings import Settings

DASK_CONNECT_TIMEOUT_SECONDS = 10
_JOBLIB_ALL_WORKERS = -1


@dataclass(frozen=True)
class Workers:
    """Where jobs run.

    Attributes:
        process_count: processes on this machine; 0 is one for each core, and 1 is this process.
        dask_address: of a Dask scheduler whose workers see the same absolute paths.
    """

    process_count: int = 1
    dask_address: str | None = None

    @property
    def base_directory(self) -> Path:
        """The prefix for relative paths, as a cluster's workers have other working directories."""
        return Path() if self.dask_address is None else Path.cwd()

    def rebase_path(self, path: Path | None) -> Path | None:
        """Return `path` below `base_directory`, which makes it valid on every worker."""
        return self.base_directory / path if path else None

    def rebase_model_path(self, settings: Settings) -> Settings:
        """Return `settings` with a model path that is valid on every worker."""
        return settings.model_copy(update={"model": self.rebase_path(settings.model)})

    def is_parallel(self, item_count: int) -> bool:
        """Return whether a batch of `item_count` items would run outside this process."""
        return self.dask_address is not None or (self.process_count != 1 and item_count > 1)

    def map_job[Item, Result](
        self, job: Callable[[Item], Result], items: Sequence[Item]
    ) -> Generator[Result | StreamsegError]:
        """Apply `job`, which must be picklable if `is_parallel`, to each of `items`.

        Yields:
            In the order of `items`, each result or the error that affected only that item.

        Raises:
            StreamsegError: if the scheduler is unreachable, a worker dies, or the disk is full.
            OSError: if a write fails in a way that would also fail for the remaining items.
        """
        if not self.is_parallel(len(items)):
            yield from (_run_catching_errors(job, item) for item in items)
            return
        import joblib

        address = self.dask_address
        uses_all_workers = address or self.process_count == 0
        worker_count = _JOBLIB_ALL_WORKERS if uses_all_workers else self.process_count
        with nullcontext() if address is None else _use_dask_backend(address):
            parallel = joblib.Parallel(worker_count, return_as="generator")
            try:
                yield from parallel(
                    joblib.delayed(_run_catching_errors)(job, item) for item in items
                )
            except BrokenExecutor:
                raise StreamsegError(
                    f"a worker was killed with --jobs {self.process_count},"
                    " perhaps for lack of memory; try fewer --jobs"
                ) from None


@contextmanager
def _use_dask_backend(address: str) -> Iterator[None]:
    import joblib
    from distributed import Client

    try:
        client = Client(address, timeout=DASK_CONNECT_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise EndpointError(f"no Dask scheduler at {address}: {error}") from None
    with client, joblib.parallel_config(backend="dask"):
        yield


def _run_catching_errors[Item, Result](
    job: Callable[[Item], Result], item: Item
) -> Result | StreamsegError:
    """Return the result or the error of `job`. Raise only errors that every item would get."""
    try:
        return job(item)
    except BrokenPipeError, DiskFullError:
        raise
    except StreamsegError as error:
        return error
    except OSError as error:
        if error.errno in DISK_FULL_ERRNOS:
            raise
        return StreamsegError(f"{error.filename or item}: {error.strerror}")
    except Exception as error:
        return StreamsegError(f"{item}: {error!r}; this is a bug in streamseg")
