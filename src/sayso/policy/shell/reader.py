"""Finds every command in a line of shell.

tree-sitter-bash gives the structure: where each command and each substitution is. It is made for editors, and
splits some words and here-documents in another way than bash does. So the words of each command are read again
here, and every character of the line has to be accounted for. Whatever is left over is reported as unreadable.
"""

import re
from dataclasses import replace

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from sayso import limits
from sayso.policy.shell.heredocs import DELIMITER, last_row, long_bodies
from sayso.policy.shell.line import Command, Line, Word
from sayso.policy.shell.words import read_word
from sayso.policy.shell.wrappers import obstacle, script_file, wrapped_commands, wrapped_scripts

_BASH = Language(tree_sitter_bash.language())

# Types of node in tree-sitter's grammar.
_SIMPLE = {
    "command", "declaration_command", "unset_command", "variable_assignment", "variable_assignments",
    "file_redirect", "herestring_redirect", "file_descriptor", "<<", "<<-", "[",
}  # fmt: skip
_GROUPS = {
    "program", "list", "pipeline", "subshell", "compound_statement", "negated_command", "redirected_statement",
    "heredoc_redirect", "test_command", "if_statement", "elif_clause", "else_clause", "while_statement",
    "do_group", "for_statement", "c_style_for_statement", "case_statement", "case_item", "function_definition",
    "ERROR",
}  # fmt: skip
_SUBSTITUTIONS = {"command_substitution", "process_substitution", "expansion", "arithmetic_expansion"}
_OPERATORS = {";", "&", "&&", "||", "|", "|&", "(", ")", ";;", ";&", ";;&"}
_KEYWORDS = {
    "if", "then", "elif", "else", "fi", "while", "until", "do", "done", "{", "}", "!", "in", "esac",
    "for", "select", "case", "function",
}  # fmt: skip
_NEVER_ALLOWED = {
    "for_statement": "the loop sets a variable",
    "c_style_for_statement": "the loop sets a variable",
    "case_statement": "it is a case statement",
    "function_definition": "it defines a function",
}

_BLANKS = re.compile(r"(?:[ \t]|\\\n)+")
_COMMENT = re.compile("#.*")
_NOT_BLANK = re.compile(r"\S")
_REDIRECTION = re.compile(r"\d{0,4}([<>]&[ \t]*-|<<<|<<-?|>>|>\||[<>]&|<>|[<>](?!\())|(&>>?)")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*(?:\[[^\]]*\])?\+?=", re.ASCII)
_BACKTICKS = re.compile(r"`((?:\\.|[^`\\])*)`", re.DOTALL)
_EMBEDDED = re.compile(r"\\.|(\$\((?!\()|`|[<>]\()", re.DOTALL)
_UNCLEAR = "shells may read it in different ways"


def read_line(source: str) -> Line:
    """Never raises: a line that is past a limit, or is not shell, comes back with `unreadable` parts."""
    line = Line()
    try:
        _Reader(line, source, 0, len(source), depth=0).read()
    except _PastLimit as limit:
        line.unreadable = line.unreadable or (0, len(source), str(limit))
    line.commands.sort(key=lambda command: command.start)
    return line


class _PastLimit(Exception):
    pass


def _check_limit(amount: int, limit: int, what: str) -> None:
    if amount > limit:
        raise _PastLimit(f"it is over the limit of {limit:,} {what}")


class _Reader:
    """Reads one piece of shell: the line itself, a substitution in it, or a script that it hands to a shell."""

    def __init__(self, line: Line, source: str, start: int, end: int, depth: int) -> None:
        self.line, self.source, self.start, self.end, self.depth = line, source, start, end, depth
        self.is_verbatim = len(source) == end - start
        """False if quotes were removed from the piece, so that all of it is placed at the word that holds it."""
        self.at = 0
        """Everything before this position has been accounted for."""
        self.commands: list[Command] = []
        self.heredocs: list[tuple[Command, Word, bool]] = []
        """Those whose body follows the next newline: its command, its delimiter, and whether tabs are dropped."""
        self.substitution_ends: dict[int, int] = {}
        self.hidden = long_bodies(source)
        """The bodies that tree-sitter is not shown. Each is taken off when it proves to be a here-document."""

    def read(self) -> None:
        root = self.parse()
        if root.has_error or "\0" in self.source:
            self.unreadable(0, len(self.source), "it cannot be parsed as shell")
        nodes = [root]
        while nodes:
            node = nodes.pop()
            # The node can start at the blanks before the substitution.
            if node.type in _SUBSTITUTIONS and (opening := _NOT_BLANK.search(self.source, node.start_byte)):
                self.substitution_ends[opening.start()] = node.end_byte
            nodes += node.children
        self.walk(root)
        self.skip_to(len(self.source))
        if self.heredocs:
            self.unreadable(self.heredocs[0][1].start, len(self.source), "a here-document has no end")
        for start, end in self.hidden:
            self.unreadable(start, end)
        for command in self.commands:
            self.add(command, self.depth)

    def parse(self) -> Node:
        self.line.characters += len(self.source)
        self.count(depth=self.depth)
        _check_limit(self.line.characters, limits.LINE_TEXT, "characters with its here-documents")
        size = len(self.source) - sum(end - start for start, end in self.hidden)
        _check_limit(size, limits.LINE_SIZE, "characters")
        # With one byte for each character, tree-sitter's offsets are those of the text.
        shown = bytearray(self.source, "ascii", "replace")
        for start, end in self.hidden:
            shown[start:end] = b"\n".rjust(end - start, b"?")
        # tree-sitter's time can grow with the square of their number.
        operators = sum(map(shown.count, (b"|", b"(", b"$", b"<<")))
        _check_limit(operators, limits.LINE_OPERATORS, "pipes, parentheses, dollar signs and here-documents")
        return Parser(_BASH).parse(bytes(shown)).root_node

    # The structure

    def walk(self, root: Node) -> None:
        nodes = [root]
        while nodes:
            node = nodes.pop()
            start, end = node.start_byte, node.end_byte
            self.skip_to(start)
            if end <= self.at:
                continue
            if node.type in _GROUPS and node.child_count:
                if node.type in _NEVER_ALLOWED:
                    self.new_command(start, end).obstacle = _NEVER_ALLOWED[node.type]
                self.line.has_loop |= node.type == "do_group"
                nodes += reversed(node.children)
            elif node.type in _SIMPLE:
                if start < self.at:
                    self.unreadable(start, end)
                self.simple_command()
            elif node.type in ("[[", "(("):
                self.expression(node)
            else:
                self.token(node)

    def token(self, node: Node) -> None:
        """An operator, a keyword, or a word of a `for`, a `case` or a function's name."""
        start, end = node.start_byte, node.end_byte
        if start == self.at and node.type in _OPERATORS:
            self.at = end
            return
        word = self.word()
        if word and node.is_named and node.parent and node.parent.type == "for_statement":
            self.commands[-1].values.append(self.placed(word))
        in_header = node.parent is not None and node.parent.type in (*_NEVER_ALLOWED, "case_item")
        if self.at != end or not (node.type in _KEYWORDS or in_header):
            self.unreadable(start, end)
            self.at = max(self.at, end)

    def expression(self, opening: Node) -> None:
        """A `[[ … ]]` or a `(( … ))`, which can set variables and evaluate their values as code."""
        closing: Node | None = opening
        while closing and closing.type not in ("]]", "))"):
            closing = closing.next_sibling
        self.at = (closing or opening).end_byte
        self.new_command(opening.start_byte, self.at).obstacle = "it evaluates an expression"
        if not closing or (opening.type == "[[" and self.source[opening.end_byte] not in " \t\n"):
            self.unreadable(opening.start_byte, self.at)
        self.embedded(opening.end_byte, self.at)

    def skip_to(self, position: int) -> None:
        """Pass over blanks, comments and the bodies of here-documents. Nothing else may lie between commands."""
        while self.at < position or self.source.startswith(("\n", " ", "\t", "\\\n", "#"), self.at):
            if self.source[self.at] == "\n":
                self.at += 1
                while self.heredocs:
                    self.heredoc_body(*self.heredocs.pop(0))
            elif not (self.skip(_COMMENT) or self.skip(_BLANKS)):
                self.unreadable(self.at, position)
                self.at = position

    def skip(self, pattern: re.Pattern[str]) -> bool:
        if found := pattern.match(self.source, self.at):
            self.at = found.end()
        return found is not None

    # One command

    def simple_command(self) -> None:
        start = end = self.at
        command = self.new_command(start, start)
        words_end_here = False
        while not self.source.startswith("#", self.at):
            begin = self.at
            if redirection := _REDIRECTION.match(self.source, begin):
                self.redirection(command, redirection)
                words_end_here |= bool(redirection[2])  # to a POSIX shell, the & of &> ends the command
            elif word := self.word():
                if words_end_here:
                    self.unreadable(begin, self.at)
                if assignment := _ASSIGNMENT.match(self.source, begin, self.at):
                    self.array(command, assignment.end())
                if assignment and not command.words:
                    command.obstacle = "it sets a variable"
                    command.values.append(self.placed(word))
                else:
                    command.words.append(self.placed(word))
            else:
                break
            end = self.at
            self.skip(_BLANKS)
        if command.program in (_KEYWORDS - {"!"}) | {"[[", "coproc"} or self.source.startswith("(", self.at):
            self.unreadable(start, end)
        command.text, command.end = self.source[start:end], self.span(start, end)[1]

    def array(self, command: Command, start: int) -> None:
        """Read the values in `name=(a b)`, if they begin at `start`."""
        if self.at == start and self.source.startswith("(", start):
            self.at += 1
            self.skip_to(self.at)
            while word := self.word():
                command.values.append(self.placed(word))
                self.skip_to(self.at)
            self.at += self.source.startswith(")", self.at)

    def redirection(self, command: Command, found: re.Match[str]) -> None:
        operator, self.at = found[1] or found[2], found.end()
        if operator.endswith("-") and operator != "<<-":  # it closes a descriptor
            return
        self.skip(_BLANKS)
        target = None if self.source.startswith("#", self.at) else self.word()
        if target is None:
            self.unreadable(found.start(), self.at)
            return
        if operator in ("<<", "<<-"):
            self.heredocs.append((command, target, operator == "<<-"))
        elif operator == "<<<":
            command.input.append(self.placed(target))
        elif operator == "<":
            command.reads.append(self.placed(target))
        elif not re.fullmatch("[0-9]+" if operator.endswith("&") else "/dev/null", target.text):
            command.writes.append(self.placed(target))

    def heredoc_body(self, command: Command, delimiter: Word, drops_tabs: bool) -> None:
        start, written = self.at, self.source[delimiter.start : delimiter.end]
        last = last_row(self.source, start, delimiter.text, drops_tabs)
        end, self.at = last.span() if last else (len(self.source), len(self.source))
        self.hidden.pop((start, end), None)
        body, is_quoted = self.source[start:end], written != delimiter.text
        if not last or not re.fullmatch(DELIMITER, written) or (not is_quoted and "\\\n" in body):
            self.unreadable(delimiter.start, self.at)
        known = is_quoted or not re.search(r"[$`\\]", body)
        if not known:
            self.embedded(start, end)
        command.input.append(self.placed(Word(body, start, end, known)))

    def word(self) -> Word | None:
        word = read_word(self.source, self.at, self.substitution)
        if word.end == word.start:
            return None
        self.count(1)
        self.at, written = word.end, self.source[word.start : word.end]
        is_descriptor = self.source.startswith(("<", ">"), word.end) and re.fullmatch(r"\d+|\{.*\}", written)
        # bash runs the $(…) in 'a[$(…)]' wherever it takes that text as a number or as a variable's name.
        is_subscript = re.search(r"\w\[(?:\$\(|`)", word.text)
        joins_rows = "\\\n" in written and re.search(r"(?:^[^'\"]*|\$)\\\n(?![ \t])", written)
        if is_descriptor or is_subscript or joins_rows:
            self.unreadable(word.start, word.end)
        return word

    # Commands inside words

    def substitution(self, start: int) -> int:
        """Read the substitution or the `${…}` that begins at `start`, and return where it ends."""
        self.count(1)
        source = self.source
        if ticks := _BACKTICKS.match(source, start):
            if '\\"' in ticks[1]:  # it is a quote or not, depending on the quotes around the backticks
                self.unreadable(*ticks.span())
            self.nested(re.sub(r"\\([$`\\])", r"\1", ticks[1]), *self.span(*ticks.span()))
            return ticks.end()
        end = self.substitution_ends.get(start, 0)
        if end < start + 3 or source[start] == "`":
            end = source.find(")", start) + 1 or len(source)
            self.unreadable(start, end)
        if source.startswith("(", start + 1) and not source.startswith("$((", start):
            # The reader of the substitution confirms the here-documents that are wholly inside it.
            self.hidden = {body: at for body, at in self.hidden.items() if at < start or body[1] >= end}
            self.nested(source[start + 2 : end - 1], *self.span(start + 2, end - 1))
            return end
        # Quotes inside an expansion move its end, `${ …; }` and `${x@P}` run commands, and so can `$((…) )`.
        inside = source[start + 2 : end - 1]
        has_list = source.startswith("$((", start) and ";" in inside
        if re.search(r"['\\\n]|^[\s|]|@P", inside) or inside.count('"') % 2 or has_list:
            self.unreadable(start, end)
        self.embedded(start + 2, end)
        return end

    def embedded(self, start: int, end: int) -> None:
        """Read the substitutions in a stretch of text that is not made of words."""
        while found := _EMBEDDED.search(self.source, start, end):
            start = self.substitution(found.start()) if found[1] else found.end()

    def nested(self, script: str, start: int, end: int, depth: int = 0) -> None:
        """Read a piece of shell that stands between `start` and `end` of the whole line."""
        if (
            self.is_verbatim
            and (found := self.source.find(script, start - self.start, end - self.start)) >= 0
        ):
            start, end = self.start + found, self.start + found + len(script)
        _Reader(self.line, script, start, end, max(depth, self.depth) + 1).read()

    # The result

    def add(self, command: Command, depth: int) -> None:
        """Put a command on the line, and after it each one that it runs."""
        self.line.commands.append(command)
        self.count(depth=depth)
        command.obstacle = command.obstacle or obstacle(command)
        for words in filter(None, wrapped_commands(command)):
            self.count(len(words))
            text = " ".join(word.text for word in words).strip()
            inner = Command(text, words[0].start, max(word.end for word in words), words, input=command.input)
            if inner.program in _KEYWORDS - {"!"}:  # as in `time { …; }`
                self.line.unreadable = self.line.unreadable or (command.start, command.end, _UNCLEAR)
            self.add(inner, depth + 1)
        if words := script_file(command):
            self.line.commands.append(replace(command, words=words, is_script_file=True))
        for script in wrapped_scripts(command):
            self.nested(script.text, script.start, script.end, depth)
            if not script.known or script.glob:
                self.add(replace(command, words=[replace(script, text="", known=False)]), depth + 1)

    def count(self, words: int = 0, depth: int = 0) -> None:
        self.line.words += words
        _check_limit(depth, limits.LINE_DEPTH, "levels of commands inside commands")
        _check_limit(max(len(self.commands), len(self.line.commands)), limits.LINE_COMMANDS, "commands")
        _check_limit(self.line.words, limits.LINE_WORDS, "words")

    def span(self, start: int, end: int) -> tuple[int, int]:
        """Where a stretch of this piece stands in the whole line."""
        return (self.start + start, self.start + end) if self.is_verbatim else (self.start, self.end)

    def new_command(self, start: int, end: int) -> Command:
        self.commands.append(Command(self.source[start:end], *self.span(start, end)))
        return self.commands[-1]

    def placed(self, word: Word) -> Word:
        start, end = self.span(word.start, word.end)
        return replace(word, start=start, end=end)

    def unreadable(self, start: int, end: int, why: str = _UNCLEAR) -> None:
        self.line.unreadable = self.line.unreadable or (*self.span(start, end), why)
