"""The one way in which the benchmarks time a call."""

import statistics
import time
from collections.abc import Callable
from typing import Any

SLOW = 3.0  # seconds; a longer call is timed once


def timed(call: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    """Return the median time of `call`, and its result."""
    times: list[float] = []
    while len(times) < repeats and min(times, default=0) < SLOW:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result
