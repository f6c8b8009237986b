"""Workers that keep state between calls, and are watched while they work.

A fit makes thousands of short calls. As tasks, each would pass through the scheduler, so the state
lives in one actor on each worker, and the client calls all of them at once.
"""

import asyncio
import pickle
import time
from collections.abc import Callable, Iterable, Sequence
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

    def __init__(self, build: Callable[..., Any], *arguments: Any) -> None:
        keep_freed_memory(self)
        self._state = build(*arguments)

    def run(self, message: bytes) -> _Reply:
        steps = pickle.loads(message)
        results = [function(self._state, *arguments) for function, arguments in steps]
        return _Reply.of(results[-1])


class Team:
    """The workers of the current client, for the length of one fit."""

    def __init__(self) -> None:
        try:
            self.client = distributed.get_client()
        except ValueError:
            raise ValueError(
                "There is no Dask client. Create a distributed.Client before calling fit."
            ) from None
        self.threads: dict[str, int] = dict(sorted(self.client.nthreads().items()))
        if not self.threads:
            raise ValueError("The Dask cluster has no workers. Call client.wait_for_workers first.")
        self.traffic = Traffic()
        self._hosts: dict[str, distributed.Future] = {}
        self._deferred: list[Step] = []
        self._seconds: dict[tuple[Any, ...], float] = {}  # that each kind of call last took

    def gather(self, futures: Sequence[distributed.Future]) -> list[Any]:
        """Return the results of ordinary tasks."""
        self._await_tasks(futures)
        return self._await(self.client.gather(futures, asynchronous=True))

    def settle(self, build: Callable[..., Any], arguments: dict[str, tuple[Any, ...]]) -> None:
        """Give each of these workers the state `build(*its arguments)`, and dismiss the others."""
        self.threads = {address: self.threads[address] for address in arguments}
        for address, own in arguments.items():
            self._hosts[address] = self.client.submit(
                _Host, build, *own, workers=[address], actor=True, pure=False
            )
        self._await_tasks(list(self._hosts.values()))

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
        for host in self._hosts.values():
            host.release()

    async def _ask_all(self, message: bytes, is_brief: bool) -> list[_Reply]:
        # A brief call may hold up the worker's event loop, which saves waking a thread and back.
        call = {"function": "run", "args": [message]}
        return await asyncio.gather(
            *(
                self._ask(address, actor=host.key, kwargs={"separate_thread": not is_brief}, **call)
                for address, host in self._hosts.items()
            )
        )

    async def _ask(self, address: str, **request: Any) -> _Reply:
        """Send the request that a `distributed.Actor` would, without its wrapping of arguments."""
        try:
            if self.client.direct_to_workers is False:
                request["op"] = "actor_execute"
                reply = await self.client.scheduler.proxy(worker=address, msg=request)
            else:
                reply = await self.client.rpc(address).actor_execute(**request)
        except Exception as error:  # Dask's own; those of the actor's code come in the reply
            # A worker that was restarted on a fixed port answers, but with a KeyError for the
            # actor. The scheduler passes on only its text.
            if isinstance(error, OSError) or request["actor"] in str(error):
                raise WorkerLostError(address) from error
            raise
        if reply["status"] != "OK":
            raise reply["exception"]
        return reply["result"]

    def _await_tasks(self, futures: Iterable[distributed.Future]) -> None:
        async def finish() -> None:
            await distributed.wait(futures)  # gives an awaitable only on the client's event loop

        self._await(finish())
        for future in futures:
            if future.status == "error":
                future.result()  # raises the task's own exception

    def _await(self, coroutine: Any) -> Any:
        """Wait for a result, but only as long as the scheduler knows every worker of the team."""
        loop = self.client.loop.asyncio_loop  # type: ignore[union-attr]
        pending = asyncio.run_coroutine_threadsafe(coroutine, loop)
        try:
            while True:
                try:
                    return pending.result(_WATCH_SECONDS)
                except TimeoutError:
                    if pending.done():
                        return pending.result()
                if lost := self.threads.keys() - self.client.nthreads().keys():
                    raise WorkerLostError(min(lost))
        finally:
            pending.cancel()
