"""Reach a Dask cluster, and make sure that it can do weald's work."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from weald.errors import WealdError
from weald.version import __version__

if TYPE_CHECKING:
    from weald.cluster.executor import Cluster

_SECONDS_TO_CONNECT = 3
_SECONDS_FOR_A_WORKER = 10


@contextmanager
def connected(client: Any) -> Iterator["Cluster | None"]:
    """The cluster behind a `distributed.Client` or a scheduler's address. None stays None."""
    if client is None:
        yield None
        return
    if find_spec("distributed") is None:
        raise WealdError("A cluster needs Dask. Run: pip install 'weald[dask]'")
    from distributed import Client, KilledWorker
    from distributed.comm import CommClosedError

    from weald.cluster.executor import Cluster

    with ExitStack() as opened:
        if isinstance(client, str):
            opened.enter_context(_quiet_dask())
            client = opened.enter_context(_connect(client))
        if not isinstance(client, Client) or client.status != "running":
            raise WealdError(
                f"client is an open distributed.Client or a scheduler's address, not {client!r}."
            )
        try:
            _check_workers(client)
            yield Cluster(client)
        except KilledWorker as error:
            raise WealdError(
                "Several workers died on the same task, most likely for lack of memory. Give each "
                "more with --memory-limit, or fewer threads."
            ) from error
        except Exception as error:
            # Without its scheduler, a client fails in as many ways as it has methods.
            is_lost = isinstance(error, CancelledError | CommClosedError)
            if not is_lost and client.status == "running":
                raise
            raise WealdError(
                "The Dask scheduler has gone, or has cancelled the work. Check it, and run this "
                "again."
            ) from error


@contextmanager
def _quiet_dask() -> Iterator[None]:
    """A client of weald's own would log tracebacks beside the error that weald raises."""
    logger = logging.getLogger("distributed.client")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled


def _connect(address: str) -> Any:
    from distributed import Client

    if not address.strip():  # Dask would start a cluster of its own.
        raise WealdError("--scheduler is empty. Give an address, such as tcp://127.0.0.1:8786.")
    try:
        # A client keeps its timeout, and a busy scheduler needs a longer one than this first call.
        Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False).close()
        return Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise WealdError(
            f"Cannot reach a Dask scheduler at {address} ({str(error).rstrip('.')}). Start one "
            "with `dask scheduler`, and give the address that it prints."
        ) from None


def _check_workers(client: Any) -> None:
    """Wait for a worker, and make sure that the whole cluster has this version of weald."""
    from weald.cluster.broadcast import check_version

    try:
        client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
    except TimeoutError:
        address = client.scheduler.address
        raise WealdError(
            f"The scheduler at {address} has no workers. Start one with `dask worker {address}`."
        ) from None
    found = client.get_versions(packages=["weald"])
    workers = {f"The worker at {address}": each for address, each in found["workers"].items()}
    for who, versions in ({"The scheduler": found["scheduler"]} | workers).items():
        check_version(who, versions["packages"]["weald"], __version__)
