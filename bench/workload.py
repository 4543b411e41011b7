"""The work that every contender does: a scripted model, one call a step, a 200-character result."""

import asyncio
import itertools

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

RESULT = "r" * 200
USAGE = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}


class Work:
    """One run's script, and the proof that the run did it."""

    def __init__(self, steps):
        self.steps = steps
        self.ran = []
        self._next = itertools.count()

    def next_step(self):
        """The number of the call to propose, or `None` when it is time to answer."""
        step = next(self._next)
        return step if step < self.steps else None

    def tool(self):
        async def fetch(n: int) -> str:
            """Fetch record n."""
            self.ran.append(n)
            return RESULT

        return fetch

    def check(self):
        assert self.ran == list(range(self.steps)), "the run did not make each call once"


class Scripted(BaseChatModel):
    """A LangChain model whose `script` maps the messages to the next call's number, or to `None`."""

    script: object
    seconds: float = 0

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        step = self.script(messages)
        calls = [] if step is None else [{"name": "fetch", "args": {"n": step}, "id": f"call-{step}"}]
        reply = AIMessage("" if calls else "done", tool_calls=calls, usage_metadata=USAGE)
        return ChatResult(generations=[ChatGeneration(message=reply)])

    async def _agenerate(self, messages, stop=None, run_manager=None, **options):
        if self.seconds:
            await asyncio.sleep(self.seconds)
        return self._generate(messages)
