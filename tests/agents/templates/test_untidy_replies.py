"""Every template, on a plain LangChain model that answers as untidily as real ones do."""

import json

import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult

import sayso
from sayso.agents.settings import TEMPLATES
from tests.agents.templates.driving import names, play, send_tool

STYLES = {
    "fenced": lambda form: AIMessage(f"Sure! Here it is:\n```json\n{json.dumps(form, indent=2)}\n```\nOK?"),
    "with an example after": lambda form: AIMessage(f'{json.dumps(form)}\nThe call takes {{"to": "a"}}.'),
    "in blocks": lambda form: AIMessage(
        [{"type": "thinking", "thinking": '{"score": 0}'}, {"type": "text", "text": json.dumps(form)}]
    ),
    "as a call": lambda form: AIMessage("Here.", tool_calls=[{"name": "reply", "args": form, "id": "1"}]),
}


class Untidy(BaseChatModel):
    style: str
    tool: str = ""

    @property
    def _llm_type(self):
        return "untidy"

    def bind_tools(self, tools, **settings):
        return self.model_copy(update={"tool": tools[0]["function"]["name"]})

    def _generate(self, messages, *args, **settings):
        if "Your role is planner" in messages[0].text:
            reply = STYLES[self.style]({"steps": ["Send it."], "answer": None})
        elif "Your role is critic" in messages[0].text:
            reply = STYLES[self.style]({"feedback": ["Right.", "Short."], "score": "0.9"})
        elif self.tool and not isinstance(messages[-1], ToolMessage):
            args = {"to": "a"} if self.tool == "send" else {"task": "Send it."}
            reply = AIMessage("On it.", tool_calls=[{"name": self.tool, "args": args, "id": "1"}])
        else:
            reply = AIMessage([{"type": "text", "text": "Sent."}])
        return ChatResult(generations=[ChatGeneration(message=reply)])


@pytest.mark.parametrize(
    ("template", "style"),
    [(template, "fenced") for template in TEMPLATES]
    + [("planner-executor-critic", style) for style in STYLES if style != "fenced"],
)
async def test_a_plan_or_score_is_read_however_it_is_wrapped(template, style, effects, sqlite_db):
    model, means = Untidy(style=style), {"tools": [send_tool(effects)]}
    if "meta" in template:
        means = {"workers": [sayso.Agent("courier", model=model, **means)]}
    agent = sayso.Agent("office", model=model, template=template, **means)
    run, pauses = await play(agent, sqlite_db, interrupt=["send"])
    assert (run.output, names(pauses), effects.names()) == ("Sent.", ["send"], ["send"])
    assert run.passed is (True if "critic" in template else None)
