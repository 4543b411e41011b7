"""Limits on how fast one caller may send requests to this process, and on how many it may keep open."""

import math
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from cachetools import FIFOCache

from sayso.errors import TooMany
from sayso.server import bounds

_TRACKED = 10_000
_STREAM = re.compile(r"api/(events|agents/.+/ag-ui)")
_ABOUT_A_CLAIM = re.compile(r"api/calls/[^/]+/(claim|renew|result)")
_FULL_RETRY_SECONDS = 5


class Rates:
    """Each caller has a burst to spend, which refills at a steady rate."""

    def __init__(self) -> None:
        self._full_at: FIFOCache[str, float] = FIFOCache(_TRACKED)
        """When each caller's burst will be whole again."""

    def admit(self, caller: str, doing: str, per_second: float, burst: float) -> None:
        """Count one request, or raise `TooMany`. `doing` goes into its message, as in "sends requests"."""
        now, interval = time.monotonic(), 1 / per_second
        full_at = max(self._full_at.get(caller, now), now)
        too_early = full_at - now - (burst - 1) * interval
        self._full_at[caller] = full_at if too_early > 0 else full_at + interval
        if too_early > 0:
            raise TooMany(
                f"{caller} {doing} faster than the limit of {per_second:g} a second. "
                "Nothing was recorded. Slow down, and send this one again.",
                retry_after=math.ceil(too_early),
            )


class RequestLimits:
    """Counts each caller's requests by its name, so that a second token gives nobody more."""

    def __init__(self, requests_per_second: float, open_streams: int, open_waits: int) -> None:
        self._per_second = requests_per_second
        self._most = {"streams": open_streams, "waits": open_waits}
        self._requests, self._claims = Rates(), Rates()
        self._open: Counter[tuple[str, str]] = Counter()

    @contextmanager
    def admit(self, caller: str, path: str, *, waits: bool) -> Iterator[None]:
        """Count a request during the block, or raise `TooMany`. `path` has no leading slash."""
        # Counted apart, so that a flood of other requests cannot keep a running tool's result from the record.
        if _ABOUT_A_CLAIM.fullmatch(path):
            rates, per_second = self._claims, self._per_second * bounds.CLAIM_RATE_FACTOR
        else:
            rates, per_second = self._requests, self._per_second
        rates.admit(caller, "sends requests", per_second, max(per_second * bounds.BURST_SECONDS, 1))
        kind = "streams" if _STREAM.fullmatch(path) else "waits" if waits else "others"
        if kind in self._most and self._open[caller, kind] >= self._most[kind]:
            raise TooMany(
                f"{caller} has {self._most[kind]:,} open {kind} on this server, which is the limit. "
                f"Close some and try again, or raise `open_{kind}` in the server's settings.",
                retry_after=_FULL_RETRY_SECONDS,
            )
        self._open[caller, kind] += 1
        try:
            yield
        finally:
            self._open[caller, kind] -= 1
            if not self._open[caller, kind]:
                del self._open[caller, kind]
