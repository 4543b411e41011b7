"""The airline's own FastAPI application: a chat for customers, and sayso's console for staff."""

import os
import secrets
from contextlib import asynccontextmanager
from typing import Annotated

import support
import uvicorn
from fastapi import Body, Depends, FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse

import sayso

# These stand for the airline's database and its sign-in.
BOOKINGS = {
    "SEA101": {"customer": "customer-1", "flight": "SEA to SFO", "fare": 120, "refunded": False},
    "JFK202": {"customer": "customer-1", "flight": "JFK to LHR", "fare": 1450, "refunded": False},
    "ORD303": {"customer": "customer-2", "flight": "ORD to DEN", "fare": 90, "refunded": False},
}
STAFF = {"finance-1": ["finance"], "support-1": ["support"]}
SESSIONS = {secrets.token_urlsafe(): user for user in ["customer-1", "customer-2", *STAFF]}

runtime = sayso.Runtime([support.agent(os.environ.get("MODEL"))], db="airline.db", deps=BOOKINGS)


@asynccontextmanager
async def lifespan(app: FastAPI):
    async with runtime:
        yield


def signed_in(request: Request) -> str | None:
    return SESSIONS.get(request.headers.get("authorization", "").removeprefix("Bearer "))


def customer(user: Annotated[str | None, Depends(signed_in)]) -> str:
    if user is None or user in STAFF:
        raise HTTPException(401, "Sign in as a customer.")
    return user


def staff(request: Request) -> sayso.server.Identity | None:
    user = signed_in(request)
    return sayso.server.Identity(user, roles=["review"], groups=STAFF[user]) if user in STAFF else None


app = FastAPI(lifespan=lifespan)
app.mount("/approvals", sayso.server.app(runtime, authenticate=staff))


@app.exception_handler(sayso.Invalid)
@app.exception_handler(sayso.NotFound)
def refuse(request: Request, error: sayso.SaysoError):
    return JSONResponse({"detail": error.code}, 404 if isinstance(error, sayso.NotFound) else 422)


@app.post("/chat")
async def ask(message: Annotated[str, Body(embed=True)], user: Annotated[str, Depends(customer)]):
    run = await runtime.start("support", message, context={"customer": user}, by=user)
    return await answer(run.id, user)


@app.get("/chat/{id}")
async def answer(id: str, user: Annotated[str, Depends(customer)]):
    if (await runtime.run(id)).started_by != user:
        raise sayso.NotFound("This chat is someone else's.")
    run = await runtime.wait(id, timeout=30)
    reply = "Our finance team is looking at this." if run.status == "paused" else run.output
    return {"id": run.id, "status": run.status, "reply": reply}


if __name__ == "__main__":
    port = int(os.environ.get("PORT", "8000"))
    tokens = {user: token for token, user in SESSIONS.items()}
    print(f"As a customer:  export TOKEN={tokens['customer-1']}")
    print(f"As finance:     http://127.0.0.1:{port}/approvals/#token={tokens['finance-1']}", flush=True)
    uvicorn.run(app, port=port)
