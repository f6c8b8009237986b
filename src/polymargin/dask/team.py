"""Workers that keep state between calls, and are watched while they work.

A fit makes thousands of short calls. As tasks, each would pass through the scheduler, so the state
lives in one actor on each worker, and the client calls all of them at once. The scheduler does not
see these calls, so a task that lasts as long as the actor tells it that the worker is busy.
"""

import asyncio
import pickle
import threading
import time
import uuid
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import distributed
import numpy as np
from distributed.protocol.pickle import dumps

from polymargin.dask.heap import keep_freed_memory

_WATCH_SECONDS = 0.5
_BRIEF_SECONDS = 0.05
_SMALL_BYTES = 2**14

Step = tuple[Callable[..., Any], tuple[Any, ...]]


class WorkerLostError(ConnectionError):
    """A worker died or could not be reached, so the fit stopped rather than go on without it."""

    def __init__(self, address: str) -> None:
        super().__init__(
            f"Training stopped, as the Dask worker {address} died or cannot be reached. "
            "If it ran out of memory, add workers. Then fit again; "
            "with a checkpoint, boosting goes on where it was."
        )


@dataclass
class Traffic:
    """What has passed between the client and the first worker, Dask's own headers aside."""

    round_trips: int = 0
    bytes_sent: int = 0
    bytes_received: int = 0


@dataclass
class _Reply:
    """A pickle whose large arrays lie outside it, so that sending them needs no copy."""

    head: bytes
    buffers: list[np.ndarray]

    @classmethod
    def of(cls, result: Any) -> Self:
        buffers = []

        def stays_inside(buffer: pickle.PickleBuffer) -> bool:
            if is_large := buffer.raw().nbytes > _SMALL_BYTES:
                buffers.append(np.asarray(buffer.raw()))
            return not is_large

        return cls(pickle.dumps(result, 5, buffer_callback=stays_inside), buffers)

    @property
    def n_bytes(self) -> int:
        return len(self.head) + sum(buffer.nbytes for buffer in self.buffers)


class _Host:
    """The actor. Messages are pickled whole, which is faster than Dask's walk through them."""

    def __init__(self, name: str) -> None:
        keep_freed_memory(self)
        self.state: Any = None
        _hosts[name] = self

    def run(self, message: bytes) -> _Reply | Exception:
        """Return an error rather than raise it, to tell it from a fault of the connection."""
        try:
            steps = pickle.loads(message)
            results = [function(self.state, *arguments) for function, arguments in steps]
            return _Reply.of(results[-1])
        except Exception as error:
            return error

    async def run_briefly(self, message: bytes) -> _Reply | Exception:
        """Hold up the worker's event loop, which saves waking a thread and back."""
        return self.run(message)


# The actors of this process, for tasks to find. Dask frees one when its client lets go or dies.
_hosts: weakref.WeakValueDictionary[str, _Host] = weakref.WeakValueDictionary()


def _build_state(name: str, build: Callable[..., Any], *arguments: Any) -> None:
    _hosts[name].state = build(*arguments)


def _stay_busy(name: str) -> None:
    """Last as long as the actor, so that neither `adapt` nor an idle timeout takes the worker."""
    freed = threading.Event()
    with suppress(KeyError):
        weakref.finalize(_hosts[name], freed.set)
        distributed.secede()  # leaves the worker's threads to other tasks
        freed.wait()


@dataclass
class _Member:
    """What the client holds of one worker."""

    name: str
    host: distributed.Future
    actor: Any = None
    busy: distributed.Future | None = None

    def release(self) -> None:
        # Not `release`, as the actor's handle has a claim of its own, which a traceback can keep.
        with suppress(Exception):  # the client may have lost its scheduler
            self.host.client.cancel(list(filter(None, (self.busy, self.host))))


class Team:
    """The workers of the current client, for the length of one fit."""

    def __init__(self) -> None:
        try:
            self.client = distributed.get_client()
        except ValueError:
            raise ValueError(
                "There is no Dask client. Create a distributed.Client before calling fit."
            ) from None
        self.traffic = Traffic()
        self.threads: dict[str, int] = {}
        self._members: dict[str, _Member] = {}
        self._deferred: list[Step] = []
        self._seconds: dict[tuple[Any, ...], float] = {}  # that each kind of call last took
        # Left undecided, Dask sends every call to an actor through the scheduler.
        self._route_was_open = self.client.direct_to_workers is None
        if self._route_was_open:
            self.client.direct_to_workers = True
        try:
            self._enlist()
        except BaseException:
            self.close()
            raise

    def _enlist(self) -> None:
        self.threads = dict(sorted(self.client.nthreads().items()))
        for address in self.threads:
            name = uuid.uuid4().hex
            self._members[address] = _Member(name, self._submit(address, _Host, name, actor=True))
        while self._members:
            try:
                self._await_tasks([member.host for member in self._members.values()])
                break
            except WorkerLostError:  # an adaptive cluster was just retiring it
                self._keep(sorted(self.client.nthreads().keys() & self.threads))
        if not self._members:
            raise ValueError("The Dask cluster has no workers. Call client.wait_for_workers first.")
        for address, member in self._members.items():
            member.busy = self._submit(address, _stay_busy, member.name)
            member.actor = member.host.result()

    def gather(self, futures: Sequence[distributed.Future]) -> list[Any]:
        """Return the results of ordinary tasks."""
        self._await_tasks(futures)
        return self._await(self.client.gather(futures, asynchronous=True))

    def settle(self, build: Callable[..., Any], arguments: dict[str, tuple[Any, ...]]) -> None:
        """Give each of these workers the state `build(*its arguments)`, and dismiss the others."""
        self._keep(arguments)
        self._await_tasks(
            [
                self._submit(address, _build_state, self._members[address].name, build, *own)
                for address, own in arguments.items()
            ]
        )

    def call(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Return `function(state, *arguments)` from each worker, in a fixed order."""
        steps, self._deferred = [*self._deferred, (function, arguments)], []
        message, kind = dumps(steps), tuple(function for function, _ in steps)
        start = time.perf_counter()
        replies = self._await(self._ask_all(message, self._seconds.get(kind, 1) < _BRIEF_SECONDS))
        self._seconds[kind] = time.perf_counter() - start
        self.traffic.round_trips += 1
        self.traffic.bytes_sent += len(message)
        self.traffic.bytes_received += replies[0].n_bytes
        return [pickle.loads(reply.head, buffers=reply.buffers) for reply in replies]

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return the sum of what `call` returns."""
        return sum(self.call(function, *arguments))

    def defer(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Have a step that returns nothing travel with the next call."""
        self._deferred.append((function, arguments))

    def close(self) -> None:
        """Free the workers' state."""
        self._keep([])
        if self._route_was_open:
            self.client.direct_to_workers = None

    def _keep(self, addresses: Iterable[str]) -> None:
        self.threads = {address: self.threads[address] for address in addresses}
        for address in self._members.keys() - self.threads:
            self._members.pop(address).release()

    def _submit(self, address: str, *call: Any, actor: bool = False) -> distributed.Future:
        return self.client.submit(*call, workers=[address], actor=actor, pure=False)

    async def _ask_all(self, message: bytes, is_brief: bool) -> list[_Reply]:
        method = "run_briefly" if is_brief else "run"
        calls = {at: getattr(self._members[at].actor, method)(message) for at in self.threads}
        replies = []
        for address, call in calls.items():
            try:
                replies.append(await call)
            except OSError as error:
                raise WorkerLostError(address) from error
            if isinstance(replies[-1], Exception):
                raise replies[-1]
        return replies

    def _await_tasks(self, futures: Iterable[distributed.Future]) -> None:
        async def finish() -> None:
            await distributed.wait(futures)  # gives an awaitable only on the client's event loop

        self._await(finish())
        for future in futures:
            if future.status == "error":
                future.result()  # raises the task's own exception

    def _await(self, coroutine: Any) -> Any:
        """Wait for a result, but only as long as every worker is there with its actor."""
        loop = self.client.loop.asyncio_loop  # type: ignore[union-attr]
        pending = asyncio.run_coroutine_threadsafe(coroutine, loop)
        try:
            while True:
                try:
                    return pending.result(_WATCH_SECONDS)
                except TimeoutError:
                    if pending.done():
                        return pending.result()
                lost = self.threads.keys() - self.client.nthreads().keys()
                # A worker that was restarted on a fixed port is there, but without its actor.
                lost |= {at for at, each in self._members.items() if each.busy and each.busy.done()}
                if lost:
                    raise WorkerLostError(min(lost))
        finally:
            pending.cancel()
