import asyncio
from concurrent.futures import ThreadPoolExecutor

import sayso


def migrate(db):
    """Make a ledger's tables, once, so that each test can start from a copy."""

    async def open_and_close():
        async with sayso.Runtime(db=db):
            pass

    with ThreadPoolExecutor() as elsewhere:  # an async test may be the first to ask
        elsewhere.submit(asyncio.run, open_and_close()).result()
