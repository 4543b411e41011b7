"""Finds what a command such as `sudo`, `xargs`, `find -exec` or `sh -c` would run in its turn.

It also tells what keeps a command from being allowed by a pattern of its words.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sayso.policy.shell.line import Command, Word

_SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh", "ash", "fish", "csh", "tcsh", "source", "."})
_WRAPPERS = {
    "!": "", "builtin": "", "busybox": "", "caffeinate": "tw", "chroot": "", "chrt": "DPT", "command": "",
    "coproc": "", "doas": "Cu", "env": "aCPSu", "exec": "a", "flock": "Ew", "gtimeout": "ks", "ionice": "cnp",
    "nice": "n", "nocorrect": "", "noglob": "", "nohup": "", "nsenter": "GSt", "pkexec": "", "runuser": "Ggu",
    "setsid": "", "stdbuf": "eio", "strace": "EIOPSUXabeopsu", "sudo": "CDRTUacghprtu", "taskset": "",
    "time": "fo", "timeout": "ks", "unshare": "GRSw", "watch": "nq", "xargs": "EIJLPRSadns",
}  # fmt: skip
"""The commands that run their arguments, each with the letters of its options that take a value."""
_WITH_OPERAND = frozenset({"chroot", "chrt", "flock", "gtimeout", "taskset", "timeout"})
"""The wrappers that take one more word, such as a duration, before the command."""
_SCRIPT_OPTIONS = {"env": ("S", "--s"), "su": ("c", "--c")} | dict.fromkeys(
    ("flock", "runuser", "script"), ("c", "--com")
)
"""The letter of the option whose value is a line of shell, and how its long form starts."""
_FIND_ACTIONS = frozenset({"-exec", "-execdir", "-ok", "-okdir"})
_SETS_VARIABLES = {
    "alias", "declare", "enable", "export", "getopts", "hash", "let", "local", "mapfile", "read", "readarray",
    "readonly", "typeset", "unset",
}  # fmt: skip
_NAMES_VARIABLE = {"printf": r"-v|(?s:.*)%[-+#' \d.*]*[hjlLtz]*n", "test": "-v", "[": "-v", "wait": "-p"}
"""The word with which a builtin takes the name of a variable. `printf %n PATH` sets one, too."""


def wrapped_commands(command: Command) -> Iterator[list[Word]]:
    """The words of each command that this one may run. Where its options leave a choice, each possibility."""
    program, words = command.program, command.words
    if program == "find":
        yield from _find_actions(words)
    elif program == "command" and words[1:] and words[1].text in ("-v", "-V"):
        return  # it only looks the name up
    elif program == "xargs":
        for start in _starts(program, words):
            options = " ".join(word.text for word in words[1:start])
            marks = re.findall(r"(?:(?<!\S)-\w*?(?:[IJ] ?|i)|--r[a-z]*=)(\S+)", options)  # as in -I%
            yield [*_filled_in(words[start:], marks), _any_text(command)]
    elif program in _WRAPPERS:
        yield from (words[start:] for start in _starts(program, words))


def wrapped_scripts(command: Command) -> Iterator[Word]:
    """Each text that this command would run as a line of shell."""
    program, arguments = command.program, command.words[1:]
    if program in _SHELLS and [word.text for word in arguments] not in (["--version"], ["--help"]):
        options, operands = _shell_arguments(command)
        if operands and ("c" in options or not operands[0].known):
            yield operands[0]
        elif "s" in options or not operands or operands[0].text.startswith(("/dev/", "/proc/")):
            yield from command.input or [_any_text(command)]  # it runs its input
    elif program == "eval" and arguments:
        yield _joined(arguments[arguments[0].text == "--" :] or arguments)
    elif program == "trap":
        yield from [word for word in arguments if not word.text.startswith("-")][:1]
    elif program == "watch":
        yield from map(_joined, wrapped_commands(command))
    elif program in _SCRIPT_OPTIONS:
        letter, long = _SCRIPT_OPTIONS[program]
        for place, word in enumerate(arguments):
            if option := re.match(rf"-[a-zA-Z0]*?{letter}|{long}[a-z-]*=?", word.text):
                yield _joined([replace(word, text=word.text[option.end() :]), *arguments[place + 1 :]])
                return


def script_file(command: Command) -> list[Word]:
    """The file that a shell is told to run and the words after it, or no words."""
    options, operands = _shell_arguments(command)
    return operands if command.program in _SHELLS and not {"c", "s"} & set(options) else []


def obstacle(command: Command) -> str | None:
    """Why the command's words do not tell all that it does, so that no pattern can allow it."""
    program, words, reads = command.program, command.words, command.reads
    texts = [word.text for word in words]
    if command.writes:
        return "it writes to a file"
    has_open_glob = any(word.glob for word in (*words[:1], *reads))
    if has_open_glob or not all(word.known for word in (*words, *reads, *command.input)):
        return "one of its words is not known until the line runs"
    if any(word.text.startswith(("/dev/tcp/", "/dev/udp/")) for word in reads):
        return "it opens a network connection"
    if reads and not words:
        return "it opens a file for no command or for several"
    naming = _NAMES_VARIABLE.get(program)
    if program in _SETS_VARIABLES or (naming and any(re.match(naming, text) for text in texts)):
        return "it sets or evaluates a variable"
    own = texts[1 : max(_starts(program, words), default=len(texts))] if program in _WRAPPERS else []
    if any(re.match(r"[^-=][^=]*=", text) for text in own):
        return "it sets a variable"
    if (
        program in ("chroot", "nsenter", "pkexec", "unshare")
        or (program in ("env", "sudo") and any(re.match(r"-\w*[CDRi]|--(ch|l)", text) for text in own))
        or (program == "find" and {"-execdir", "-okdir"} & set(texts))
    ):
        return "it runs a command in another folder or environment"
    return None


def _starts(program: str, words: Sequence[Word]) -> Iterator[int]:
    """Where the wrapped command may start. A long option may or may not take the next word as its value."""
    with_value = _WRAPPERS[program]
    states = {(1, program in _WITH_OPERAND)}
    for place, word in enumerate(words):
        for needs_operand in (False, True):
            if (place, needs_operand) not in states:
                continue
            if not word.known or word.glob:  # it may be any number of words, the command among them
                yield place
                steps = [1]
            elif word.text.startswith("--"):
                steps = [1] if "=" in word.text or word.text == "--" else [1, 2]
            elif word.text.startswith("-"):
                first = next((at for at, letter in enumerate(word.text) if letter in with_value), None)
                steps = [2 if first == len(word.text) - 1 else 1]
            elif needs_operand:
                states.add((place + 1, False))
                continue
            elif "=" in word.text and program in ("env", "sudo", "time", "!", "coproc"):
                steps = [1]
            else:
                yield place
                continue
            states.update((place + step, needs_operand) for step in steps)


def _shell_arguments(command: Command) -> tuple[str, list[Word]]:
    """The letters of a shell's options, and the words after them."""
    options, place, words = "", 1, command.words
    while place < len(words) and words[place].known and words[place].text.startswith(("-", "+")):
        text = words[place].text
        letters = "c" if text == "--command" else "" if text.startswith("--") else text
        options += letters
        place += 1 + letters.lower().count("o") + (text in ("--rcfile", "--init-file"))
    return options, words[place:]


def _find_actions(words: Sequence[Word]) -> Iterator[list[Word]]:
    rest = iter(words)
    while any(word.text in _FIND_ACTIONS for word in rest):
        action: list[Word] = []
        for word in rest:
            if word.text == ";" or (word.text == "+" and action and action[-1].text == "{}"):
                break
            action.append(word)
        yield _filled_in(action)


def _filled_in(words: Sequence[Word], marks: Sequence[str] = ()) -> list[Word]:
    """The words, of which those that hold `{}` or another placeholder are not known."""
    marks = ["{}", *marks]
    return [
        replace(word, known=word.known and all(mark not in word.text for mark in marks)) for word in words
    ]


def _joined(words: Sequence[Word]) -> Word:
    known = all(word.known and not word.glob for word in words)
    return Word(" ".join(word.text for word in words), words[0].start, words[-1].end, known)


def _any_text(command: Command) -> Word:
    """Stands for what the command reads from its input."""
    return Word("", command.start, command.end, known=False)
