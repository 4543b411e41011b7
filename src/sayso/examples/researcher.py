"""A researcher that shows the action, cost and progress breakpoints."""

import re
from pathlib import Path

from langchain_core.messages import AIMessage, BaseMessage
from platformdirs import user_data_path

from sayso.agents.agent import Agent
from sayso.examples.offline import OfflineModel, PastCall, this_turn
from sayso.policy import Budget, Policy
from sayso.testing import call, reply

_FACTS = {
    "Mercury": "Mercury is the smallest planet, and goes round the Sun in 88 days.",
    "Venus": "Venus is the hottest planet, because its thick air of carbon dioxide traps heat.",
    "Earth": "Water covers about 71% of Earth's surface.",
    "Mars": "Mars has two small moons, Phobos and Deimos.",
    "Jupiter": "Jupiter has more than twice the mass of all the other planets together.",
    "Saturn": "Saturn's rings are mostly water ice.",
    "Uranus": "Uranus is tilted by about 98 degrees, so it goes round the Sun on its side.",
    "Neptune": "Neptune was found in 1846, where calculations had said that it would be.",
}
_SAMPLES = ("old_report.txt", "draft.txt", "notes.txt")
_UNKNOWN = "Nothing was found."
_TRIES = 4


def sample_folder() -> Path:
    """The only place where `delete_file` deletes. It is made, with its samples, whenever it is missing."""
    folder = user_data_path("sayso", appauthor=False) / "researcher"
    if not folder.exists():
        folder.mkdir(parents=True, exist_ok=True)
        for name in _SAMPLES:
            (folder / name).write_text("A sample for sayso's researcher. It is safe to delete.\n")
    return folder


def lookup_fact(topic: str) -> str:
    """Look up a fact about one planet of the solar system."""
    return _FACTS.get(topic.strip().capitalize(), _UNKNOWN)


def delete_file(name: str) -> str:
    """Delete a file from the sample folder, for good."""
    folder = sample_folder()
    files = {file.name: file for file in folder.iterdir()}  # picked from a listing, so no path can lead out
    if name not in files:
        left = ", ".join(sorted(files)) or "nothing"
        raise FileNotFoundError(f"{folder} has no {name!r}. It holds {left}. Remove it for fresh samples.")
    files[name].unlink()
    return f"Deleted {files[name]}."


class ResearcherModel(OfflineModel):
    """Deletes the files named, or looks up the topics one by one. It retries in vain, as stuck models do."""

    def rules(self, messages: list[BaseMessage]) -> AIMessage:
        task, outcomes = this_turn(messages)
        if re.search(r"\b(delete|remove)\b", task.text, re.IGNORECASE):
            return _delete(task.text, outcomes)
        topics = _topics(task.text)
        if not topics:
            return AIMessage(
                'I am an offline model, made of rules. I follow "Look up TOPIC" and "Delete the file NAME".'
            )
        for topic in topics:
            tried = [each for each in outcomes if each.args["topic"] == topic]
            if not tried:
                return reply(f"Looking up {topic}.", call("lookup_fact", topic=topic))
            if tried[-1].text == _UNKNOWN and len(tried) < _TRIES:
                return reply("Nothing yet. Trying again.", call("lookup_fact", topic=topic))
        return AIMessage("\n".join({each.args["topic"]: each.text for each in outcomes}.values()))


def _delete(text: str, outcomes: list[PastCall]) -> AIMessage:
    if outcomes:
        return AIMessage("\n".join(each.text for each in outcomes))
    words = (word.strip("\"'`,;!?").rstrip(".") for word in text.split())
    names = list(dict.fromkeys(word for word in words if "." in word))
    if not names:
        return AIMessage(f"Which file? The samples are {', '.join(_SAMPLES)}.")
    said = f"Deleting {', '.join(names)} from {sample_folder()}."
    return reply(said, *(call("delete_file", name=name) for name in names))


def _topics(text: str) -> list[str]:
    if named := [topic for topic in _FACTS if re.search(rf"\b{topic}\b", text, re.IGNORECASE)]:
        return named
    if re.search(r"\b(planets|every planet|everything)\b", text, re.IGNORECASE):
        return list(_FACTS)
    asked = re.search(r"\b(?:look ?up|research|about|what is)\s+(\S[^.?!\n]*)", text, re.IGNORECASE)
    return [asked[1].strip()] if asked else []


def agent() -> Agent:
    return Agent(
        "researcher",
        model=ResearcherModel(),
        tools=[lookup_fact, delete_file],
        prompt="You look up facts about the planets, and delete sample files when you are asked to.",
        policy=Policy(ask=["delete_file"], budget=Budget(tokens=2000), repeats=3),
        description="Looks up facts and deletes sample files. Pauses to delete, at its budget, and when stuck.",
        examples=["Delete the file old_report.txt", "Look up every planet", "Look up Atlantis"],
    )
