"""The Python names, signatures and JSON fields that programs rely on. A line may be added, never changed.

`python -m tests.test_surface` writes the snapshot anew. The flags and the routes have snapshots of their own.
"""

import ast
import dataclasses
import inspect
from pathlib import Path
from typing import Literal, get_args, get_origin, get_type_hints

from pydantic import BaseModel

import sayso
import sayso.server
import sayso.testing
from sayso import records

SNAPSHOT = Path(__file__).with_name("surface.txt")
# What sayso's own parts, or LangChain, call on the exported classes. The manual names none of these.
HOOKS = {
    "start_sign_in",
    "finish_sign_in",
    "load",
    "connect",
    "running",
    "verify",
    "needs_facts",
    "review",
    "tool",
    "bind_tools",
    "targets",
    "with_tool",
}


def parameters(name, function):
    """A line to a parameter, so that a new one changes no old line."""
    yield f"{name}()" + (" async" if inspect.iscoroutinefunction(function) else "")
    listed = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for place, each in enumerate(listed):
        plain = isinstance(each.default, str | int | float | tuple | None)
        default = "" if each.default is each.empty else f"={each.default!r}" if plain else "=…"
        position = f" at {place}" if each.kind is each.POSITIONAL_OR_KEYWORD else ""
        yield f"{name}({each.name}{default}){position}"


def describe(name, value):
    if inspect.isfunction(value):
        yield from parameters(name, value)
        return
    yield name + (f" code={value.code}" if hasattr(value, "code") else "")
    if get_origin(value) is Literal:
        yield from (f"{name} {each!r}" for each in get_args(value))
    if not inspect.isclass(value):
        return
    own = [kind for kind in value.__mro__ if kind.__module__.startswith("sayso")]
    if issubclass(value, BaseModel):
        declared = {field for kind in own for field in inspect.get_annotations(kind)}
        yield from (
            f"{name}.{each.alias or field}" for field, each in value.model_fields.items() if field in declared
        )
    if value is sayso.Toolbox:
        pass  # only `toolbox` makes one
    elif dataclasses.is_dataclass(value) or any("__init__" in vars(kind) for kind in own):
        yield from parameters(name, value.__init__)
    elif own and value.__init__ is object.__init__:
        yield f"{name}()"
    for member, each in members(value):
        if inspect.isfunction(each):
            yield from parameters(f"{name}.{member}", each)
        else:
            yield f"{name}.{member}"


def members(kind):
    """The public methods and properties that sayso gives a class."""
    own = [each for each in reversed(kind.__mro__) if each.__module__.startswith("sayso")]
    for name, member in {name: member for each in own for name, member in vars(each).items()}.items():
        is_hook = name in HOOKS and (kind, name) != (sayso.Gate, "tool")
        is_public = not (name.startswith(("_", "model_", "wrap_", "awrap_")) or is_hook)
        if is_public and (inspect.isfunction(member) or isinstance(member, property)):
            yield name, member


def adapter(name):
    """Read from its source, because the four frameworks cannot be installed side by side."""
    body = ast.parse(Path(sayso.__file__).with_name("adapters").joinpath(f"{name}.py").read_text()).body
    [exported] = [ast.literal_eval(each.value) for each in body if ast.unparse(each).startswith("__all__")]
    defined = {each.name: each for each in body if hasattr(each, "name")}
    for public in exported:
        is_class = isinstance(defined[public], ast.ClassDef)
        for each in defined[public].body if is_class else [defined[public]]:
            if getattr(each, "name", None) in (public, "__init__", "add_to", "tool_node"):
                for parameter in ast.walk(each.args):
                    parameter.annotation = None
                member = "" if each.name in (public, "__init__") else f".{each.name}"
                blank = eval(f"lambda {ast.unparse(each.args)}: None")
                yield from parameters(f"sayso.adapters.{name}.{public}{member}", blank)


def exported():
    return {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (sayso, sayso.server, sayso.testing)
        for name in module.__all__
    }


def surface():
    lines = {line for name, value in exported().items() for line in describe(name, value)}
    return sorted(lines.union(*map(adapter, ("adk", "langgraph", "openai_agents", "pydantic_ai"))))


def test_public_surface_is_as_pinned():
    assert surface() == SNAPSHOT.read_text().splitlines()


def handed_out(value):
    """The types that a function returns, or that a class's methods return and its records hold."""
    if inspect.isfunction(value):
        yield get_type_hints(value).get("return")
    elif inspect.isclass(value):
        for _, member in members(value):
            yield from handed_out(member.fget if isinstance(member, property) else member)
        if issubclass(value, records.Record):
            yield from (field.annotation for field in value.model_fields.values())
        elif dataclasses.is_dataclass(value):
            yield from (field.type for field in dataclasses.fields(value))
    else:
        yield value


def classes_in(hint):
    if inspect.isclass(kind := get_origin(hint) or hint) and kind.__module__.startswith("sayso"):
        yield kind
    for each in get_args(hint):
        yield from classes_in(each)


def unexported(named):
    return {
        f"{name} hands out {kind.__name__}"
        for name, value in named.items()
        for hint in handed_out(value)
        for kind in classes_in(hint)
        if kind not in named.values()
    }


def test_every_type_that_a_program_is_handed_can_be_imported():
    assert unexported(exported()) == set()


def test_a_type_is_missed_whether_it_is_returned_held_or_streamed():
    hidden = ("sayso.Page", "sayso.Vote", "sayso.TextEvent")
    assert unexported({name: value for name, value in exported().items() if name not in hidden}) == {
        "sayso.Runtime hands out Page",
        "sayso.Pause hands out Vote",
        "sayso.Runtime hands out TextEvent",
        "sayso.Event hands out TextEvent",
    }


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(surface()) + "\n")
