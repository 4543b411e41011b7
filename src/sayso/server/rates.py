"""A limit on how fast one caller may propose calls to this process."""

import math
import time

from cachetools import FIFOCache

from sayso.errors import TooMany
from sayso.server import bounds

_TRACKED = 10_000


class ProposalRates:
    """Each caller has a burst of proposals to spend, which refills at a steady rate."""

    def __init__(self) -> None:
        self._full_at: FIFOCache[str, float] = FIFOCache(_TRACKED)
        """When each caller's burst will be whole again."""

    def admit(self, caller: str) -> None:
        now, each = time.monotonic(), 1 / bounds.PROPOSALS_PER_SECOND
        full_at = max(self._full_at.get(caller, now), now)
        too_early = full_at - now - (bounds.PROPOSAL_BURST - 1) * each
        self._full_at[caller] = full_at if too_early > 0 else full_at + each
        if too_early > 0:
            raise TooMany(
                f"{caller} proposes calls faster than the limit of {bounds.PROPOSALS_PER_SECOND:g} a second. "
                "Nothing was recorded. Slow down, and send this one again.",
                retry_after=math.ceil(too_early),
            )
