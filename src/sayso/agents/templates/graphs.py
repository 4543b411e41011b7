"""The nodes and edges of each template. The names of the nodes are part of the stored format."""

from functools import cache, partial

from langgraph.graph import END

from sayso.agents.langgraph.strides import StridingGraph, Wiring
from sayso.agents.templates import critic, loop, planning
from sayso.agents.templates.task import State


def _loop(role: str, calls: str, *, answer: str = END) -> Wiring:
    """The model of `role` replies, and the node `calls` runs what it asks for, until it answers."""
    return {
        role: (partial(loop.think, role), {"calls": calls, "answer": answer}),
        calls: (loop.act, {"results": role}),
    }


def _planned(role: str, calls: str, *, answer: str = END) -> Wiring:
    """A planner lists steps, `role` carries out each in a loop of its own, and a writer answers."""
    after_reply = {"calls": calls, "next step": role, "replan": "planner", "finished": "writer"}
    return {
        "planner": (planning.plan, {"steps": "plan", "answer": answer, "malformed": "planner"}),
        "plan": (planning.propose, {"accepted": role, "replan": "planner", "given up": "writer"}),
        role: (partial(planning.think_in_step, role), after_reply),
        calls: (planning.act_in_step, {"results": role}),
        "writer": (planning.write, {"answer": answer}),
    }


def _critic(*, again: str) -> Wiring:
    exits = {"low score": again, "passed": END, "last round": END, "malformed": "critic"}
    return {"critic": (critic.score, exits)}


_WIRINGS: dict[str, Wiring] = {
    "react": _loop("agent", "tools"),
    "react-critic": {**_loop("agent", "tools", answer="critic"), **_critic(again="agent")},
    "planner-executor": _planned("executor", "tools"),
    "planner-executor-critic": {**_planned("executor", "tools", answer="critic"), **_critic(again="planner")},
    "meta": _loop("supervisor", "workers"),
    "planner-meta": _planned("supervisor", "workers"),
    "hybrid": {
        "agent": (planning.think_or_plan, {"calls": "tools", "steps": "plan", "answer": END}),
        "tools": (loop.act, {"results": "agent"}),
        "plan": (planning.propose_own_plan, {"accepted": "agent", "refused": "agent"}),
    },
}


@cache
def wired(template: str) -> StridingGraph:
    """One graph serves every agent of a template. What differs between them comes in the `AgentTask`."""
    return StridingGraph(State, _WIRINGS[template], replayable=(loop.think, loop.act))
