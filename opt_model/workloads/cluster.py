"""A Dask cluster as a `concurrent.futures` executor."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager
from typing import Any, TypeVar

from opt_model.errors import InputError, shown

_CONNECT_SECONDS = 10

T = TypeVar("T")


class _Cluster(Executor):
    """In place of Dask's own executor, whose futures never end if the scheduler dies while a result is fetched."""

    def __init__(self, client: Any, losses: tuple[type[BaseException], ...], lost: InputError) -> None:
        self._client, self._losses, self._lost = client, losses, lost

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()

        def settle(remote: Any) -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(remote.result())
                except BaseException as error:
                    is_lost = isinstance(error, self._losses) or self._client.status != "running"
                    future.set_exception(self._lost if is_lost else error)

        if self._client.status != "running":
            raise self._lost
        self._client.submit(function, *args, pure=False, **kwargs).add_done_callback(settle)
        return future


@contextmanager
def dask_executor(address: str, say: Callable[[str], None] = lambda text: None) -> Iterator[Executor]:
    """An executor on the Dask scheduler at `address`."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'tileproof[dask]'") from None
    if not address.strip():  # Dask would start a cluster of its own
        raise InputError("the scheduler's address is empty")
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {shown(address)}: {error}") from None
    with client:
        if not client.nthreads():
            say(f"the scheduler at {address} has no workers yet; waiting for one")
        lost = InputError(f"the cluster at {address} lost its scheduler or its workers; run the command again to go on")
        yield _Cluster(client, (CancelledError, KilledWorker, OSError), lost)
