"""The seven templates. This page says what each consists of, and `graphs` how it is wired."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Template:
    roles: tuple[str, ...]
    """Each can have its own model and prompt."""
    plans: bool = False

    @property
    def has_workers(self) -> bool:
        return "supervisor" in self.roles


TEMPLATES = {
    "react": Template(("agent",)),
    "react-critic": Template(("agent", "critic")),
    "planner-executor": Template(("planner", "executor", "writer"), plans=True),
    "planner-executor-critic": Template(("planner", "executor", "writer", "critic"), plans=True),
    "meta": Template(("supervisor",)),
    "planner-meta": Template(("planner", "supervisor", "writer"), plans=True),
    "hybrid": Template(("agent",), plans=True),
}
