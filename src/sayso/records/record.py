"""What all records have in common, and the list in which they are fetched."""

from collections.abc import Iterable
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from sayso.errors import Invalid

T = TypeVar("T")


class Record(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        defer_build=True,
        serialize_by_alias=True,
        validate_by_name=True,
        json_schema_serialization_defaults_required=True,
    )

    def to_json(self) -> dict[str, Any]:
        """The record as the command line and the API print it."""
        return self.model_dump(mode="json")


class StrictRecord(Record):
    """A record that a caller writes: an unknown or mistyped field raises `Invalid`."""

    model_config = ConfigDict(extra="forbid", json_schema_serialization_defaults_required=False)

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            problems = {".".join(map(str, each["loc"])): each["msg"] for each in error.errors()}
            listed = "; ".join(f"{field}: {problem}" for field, problem in problems.items())
            raise Invalid(f"{type(self).__name__}: {listed}.", fields=problems) from None

    # Tells pydantic that this wrapper adds no logic, so that parsing reports its errors in the usual way.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]


class Page(list[T], Generic[T]):
    """A list of records. Where there are more, `next` is the cursor that fetches them."""

    def __init__(self, items: Iterable[T] = (), next: str | None = None) -> None:
        super().__init__(items)
        self.next = next
