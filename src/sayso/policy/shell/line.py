"""What a line of shell consists of, once it has been read."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Word:
    """One word with its quotes removed. `start` and `end` are its place in the whole line."""

    text: str
    start: int
    end: int
    known: bool = True
    """False if the shell works out the value as the line runs. `text` is then only the nearest guess."""
    glob: str | None = None
    """The word as a pattern for `fnmatch`, if the shell replaces it with the names of files."""
    in_home: bool = False
    """Whether the shell replaces its first character, a `~`, with the home folder."""
    has_braces: bool = False
    """Whether the shell makes several words of it, as of `{a,b}`."""


@dataclass
class Command:
    """One simple command. It has no words if it is only a redirection, an assignment or a loop's header."""

    text: str
    start: int
    end: int
    words: list[Word] = field(default_factory=list)
    reads: list[Word] = field(default_factory=list)
    writes: list[Word] = field(default_factory=list)
    """`reads` and `writes` are the files that its redirections open."""
    input: list[Word] = field(default_factory=list)
    """The text of its here-documents and here-strings."""
    values: list[Word] = field(default_factory=list)
    """What it puts in variables: each `name=value`, and the words that a `for` goes through."""
    obstacle: str | None = None
    """Why no pattern can allow it, as a clause such as "it writes to a file"."""
    is_script_file: bool = False
    """It is the `deploy.sh` of `bash deploy.sh`. Asks and denies see it, and it needs no allow of its own."""

    @property
    def program(self) -> str:
        """The first word without its folder. It is in lower case, as macOS finds `rm` under the name `RM`."""
        return self.words[0].text.rpartition("/")[2].lower() if self.words else ""


@dataclass
class Line:
    """Every command of a line, those in substitutions and those that other commands run included."""

    commands: list[Command] = field(default_factory=list)
    unreadable: tuple[int, int, str] | None = None
    """The start and end of the first stretch that a shell might read in another way than sayso does, and why."""
    has_loop: bool = False
    words: int = 0
    characters: int = 0
    """How many `words` and `characters` have been read, which both have a limit."""
