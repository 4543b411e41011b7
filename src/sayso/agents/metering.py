"""What a model's reply cost, and its text on the way to whoever listens."""

from collections.abc import AsyncIterator, Iterator
from typing import Any, TypeVar
from uuid import UUID

from langchain_core.callbacks import AsyncCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGenerationChunk, GenerationChunk

from sayso.gate import Gate
from sayso.policy.prices import measure
from sayso.proposals import Seat

T = TypeVar("T")


def count(gate: Gate, seat: Seat, reply: BaseMessage, *, model: str | None, offline: bool) -> None:
    """Add one reply to the run's usage. `model` is the name to price it by if it gives none itself."""
    about = reply.response_metadata
    usage = measure(
        getattr(reply, "usage_metadata", None),
        model=about.get("model_name") or about.get("model") or model,
        provider=about.get("model_provider"),
        prices={name: price for policy in reversed(seat.policies) for name, price in policy.prices.items()},
        estimated=offline,
    )
    gate.meter.spend(seat, usage)


class Speaker(AsyncCallbackHandler):
    """Has models stream, and passes their text to the gate."""

    run_inline = True

    def __init__(self, gate: Gate, seat: Seat) -> None:
        self._gate, self._seat = gate, seat

    async def on_llm_new_token(
        self, token: Any, *, chunk: GenerationChunk | ChatGenerationChunk | None = None, **kwargs: Any
    ) -> None:
        if chunk and chunk.text:
            self._gate.say(self._seat, chunk.text)

    # A model streams when one of its handlers has these two methods.

    def tap_output_aiter(self, run_id: UUID, output: AsyncIterator[T]) -> AsyncIterator[T]:
        return output

    def tap_output_iter(self, run_id: UUID, output: Iterator[T]) -> Iterator[T]:
        return output
