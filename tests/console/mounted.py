"""An application with its own sessions that mounts sayso under a prefix. Run it with a port."""

import sys
from contextlib import asynccontextmanager

import uvicorn
from fastapi import FastAPI

import sayso
import sayso.server
from sayso import examples

runtime = sayso.Runtime(examples.agents()[:1], db="ledger.db")


def by_cookie(request):
    return (name := request.cookies.get("user")) and sayso.server.Identity(name, ["start"])


@asynccontextmanager
async def lifespan(_):
    async with runtime:
        yield


application = FastAPI(lifespan=lifespan)
application.mount("/tools/approvals", sayso.server.app(runtime, authenticate=by_cookie))

if __name__ == "__main__":
    uvicorn.run(application, port=int(sys.argv[1]), log_level="warning", timeout_graceful_shutdown=1)
