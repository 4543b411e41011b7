"""How each template is wired. The names of the nodes are part of the stored format."""

from functools import cache, partial

from langgraph.graph import END

from sayso.agents.templates import critic, hybrid, loop, planner, steps
from sayso.agents.templates.wiring import Wired, Wiring

REACT: Wiring = {
    "agent": (partial(loop.think, "agent"), {"calls": "tools", "answer": END}),
    "tools": (loop.act, {"results": "agent"}),
}

REACT_CRITIC: Wiring = {
    "agent": (partial(loop.think, "agent"), {"calls": "tools", "answer": "critic"}),
    "tools": (loop.act, {"results": "agent"}),
    "critic": (critic.score, {"low score": "agent", "passed": END, "last round": END, "malformed": "critic"}),
}

PLANNER_EXECUTOR: Wiring = {
    "planner": (planner.plan, {"steps": "plan", "answer": END, "malformed": "planner"}),
    "plan": (planner.propose, {"accepted": "executor", "replan": "planner", "given up": "writer"}),
    "executor": (
        partial(steps.think, "executor"),
        {"calls": "tools", "next step": "executor", "replan": "planner", "finished": "writer"},
    ),
    "tools": (steps.act, {"results": "executor"}),
    "writer": (planner.write, {"answer": END}),
}

PLANNER_EXECUTOR_CRITIC: Wiring = {
    **PLANNER_EXECUTOR,
    "planner": (planner.plan, {"steps": "plan", "answer": "critic", "malformed": "planner"}),
    "writer": (planner.write, {"answer": "critic"}),
    "critic": (
        critic.score,
        {"low score": "planner", "passed": END, "last round": END, "malformed": "critic"},
    ),
}

META: Wiring = {
    "supervisor": (partial(loop.think, "supervisor"), {"calls": "workers", "answer": END}),
    "workers": (loop.act, {"results": "supervisor"}),
}

PLANNER_META: Wiring = {
    "planner": (planner.plan, {"steps": "plan", "answer": END, "malformed": "planner"}),
    "plan": (planner.propose, {"accepted": "supervisor", "replan": "planner", "given up": "writer"}),
    "supervisor": (
        partial(steps.think, "supervisor"),
        {"calls": "workers", "next step": "supervisor", "replan": "planner", "finished": "writer"},
    ),
    "workers": (steps.act, {"results": "supervisor"}),
    "writer": (planner.write, {"answer": END}),
}

HYBRID: Wiring = {
    "agent": (hybrid.think, {"calls": "tools", "steps": "plan", "answer": END}),
    "tools": (loop.act, {"results": "agent"}),
    "plan": (hybrid.propose, {"accepted": "agent", "refused": "agent"}),
}

_WIRINGS = {
    "react": REACT,
    "react-critic": REACT_CRITIC,
    "planner-executor": PLANNER_EXECUTOR,
    "planner-executor-critic": PLANNER_EXECUTOR_CRITIC,
    "meta": META,
    "planner-meta": PLANNER_META,
    "hybrid": HYBRID,
}


@cache
def wired(template: str) -> Wired:
    """One graph serves every agent of a template: all that is particular to an agent comes with the `Job`."""
    return Wired(_WIRINGS[template], replayable=(loop.think, loop.act))
