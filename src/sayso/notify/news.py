"""What there is to tell about a pause. It is worked out from the pause, so no process has to have seen it happen."""

from typing import Literal, NamedTuple

from sayso.records import Pause


class News(NamedTuple):
    kind: Literal["opened", "escalated", "voted", "closed"]
    number: int = 0
    """Which of the pause's escalations or votes it is about."""
    groups: tuple[str, ...] = ()
    """Whom it is for."""

    @property
    def id(self) -> str:
        return f"{self.kind}_{self.number}"


CLOSED = News("closed")
ANYONE = ""
"""Stands in for the group of a pause that names none."""


def news_of(pause: Pause) -> list[News]:
    """In order. Once a pause has closed, nothing else about it is worth telling."""
    if pause.status != "open":
        return [CLOSED]
    escalated = [
        News("escalated", number, (*each.tell, *each.reviewers))
        for number, each in enumerate(pause.escalated)
    ]
    concerned = (*(pause.reviewers or [ANYONE]), *(group for each in escalated for group in each.groups))
    voted = [News("voted", len(pause.decisions))] if pause.decisions else []
    return [News("opened", groups=concerned), *escalated, *voted]
