"""What a gated function raises when it did not run."""

from typing import Any

from sayso.errors import SaysoError, quoted
from sayso.gate import outcomes
from sayso.records import Call, Pause


class Refused(SaysoError):
    """The call was rejected, denied or aborted, or it expired. `call.status` says which."""

    code = "refused"

    def __init__(self, call: Call) -> None:
        super().__init__(str(outcomes.told(call)))
        self.call = call
        self.reason = call.message
        """The reviewer's message, or the policy's."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.call,)  # so that it can cross from a worker process


class Pending(SaysoError):
    """The call still waits for a person. Make the same call again, from any process, to go on with it."""

    code = "pending"

    def __init__(self, pause: Pause) -> None:
        state = "may or may not have run" if pause.call.status == "unknown" else "has not run"
        super().__init__(
            f"The call to {quoted(pause.shown.name)} {state}, and waits for a person in pause {pause.id}. "
            "Make the same call again once they have decided."
        )
        self.pause = pause
        self.call = pause.call

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.pause,)
