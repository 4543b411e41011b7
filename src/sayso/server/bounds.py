"""Limits on what a client may send or ask for. Those on the values themselves are in `sayso.limits`."""

BODY_SIZE = 16_000_000
"""Bytes in a request's body."""
PAGE_SIZE = 1_000
DEFAULT_PAGE_SIZE = 50
WAIT_SECONDS = 120
"""The longest that `?wait=` holds a request."""
CLAIM_SECONDS = 86_400
"""The longest that a claim lasts without being renewed."""
PROPOSALS_PER_SECOND = 100
"""From one caller to one server process, once it has spent a burst of `PROPOSAL_BURST`."""
PROPOSAL_BURST = 2_000
REQUESTS_PER_SECOND = 200
"""From one caller to one server process, once it has spent a burst of `BURST_SECONDS` times as many."""
BURST_SECONDS = 20
CLAIM_RATE_FACTOR = 5
"""Requests that claim a call, renew the claim or report a result may come this many times as fast."""
OPEN_STREAMS = 500
OPEN_WAITS = 2_000
"""Requests of one caller that one server process holds, with `?wait=` or on `/mcp`."""
FAILED_SIGN_INS = 20
"""From one address within `SIGN_IN_SECONDS`."""
SIGN_IN_SECONDS = 60
RECHECK_SECONDS = 2.0
"""How old the last check of a stream's credential may be when an event is sent."""
