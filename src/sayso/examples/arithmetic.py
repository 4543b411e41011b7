"""Reads arithmetic as people type it. It works nothing out: that is left to the calculator's tools."""

import ast
import math
import re
import unicodedata
from collections.abc import Collection

from sayso.errors import quoted
from sayso.limits import DIGITS

Number = int | float

MOST_OPERATIONS = 200

NUMBER = r"(?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+|(?=\.[0-9]))(?:\.[0-9]+)?(?:e[-+]?[0-9]+)?"
_TOKEN = re.compile(rf"({NUMBER})|(multiplied by|divided by|(?<![a-z0-9)])x[0-9]+|[a-z'\u2019]+|\S)")
_SIGNS = {
    "+": "+", "plus": "+", "-": "-", "minus": "-", "\N{MINUS SIGN}": "-", "\N{EN DASH}": "-",
    "*": "*", "x": "*", "\N{MULTIPLICATION SIGN}": "*", "times": "*", "multiplied by": "*",
    "/": "/", "\N{DIVISION SIGN}": "/", "over": "/", "divided by": "/", "(": "(", "[": "(", ")": ")", "]": ")",
}  # fmt: skip
_AROUND = re.compile(
    r"what(['\u2019]?s)?|is|does|how|much|can|could|you|please|tell|me|now|and|the|value|result|of|calculate|compute"
    r"|evaluate|solve|work|out|equals?|hi|hello|thanks|for|[?.,:=\"'`\ufeff]"
)
"""What may stand before and after an expression. Any other word could change its meaning."""


class Unreadable(Exception):
    """Says what is wrong with the text, as a sentence."""


def number(text: str) -> Number:
    plain = text.replace(",", "")
    if len(plain.lstrip("-")) > DIGITS:
        raise Unreadable(f"It has a number of more than {DIGITS:,} digits.")
    if plain.lstrip("-").isdigit():
        return int(plain)
    if not math.isfinite(value := float(plain)):
        raise Unreadable(f"{quoted(text)} is too large.")
    return value


def read(text: str, names: Collection[str] = ()) -> ast.expr:
    """A tree of numbers, `names`, signs and the four operations."""
    if any(unicodedata.category(each) == "No" for each in set(text)):
        raise Unreadable("Write powers and fractions with * and /.")
    tokens = _TOKEN.findall(" ".join(unicodedata.normalize("NFKC", text).lower().split()))
    inside = [place for place, (_, word) in enumerate(tokens) if not _AROUND.fullmatch(word)]
    if not any(digits or word in names for digits, word in tokens):
        raise Unreadable("There is no number in it that I know.")
    if len(tokens) > 10 * MOST_OPERATIONS:
        raise Unreadable(f"It is too long: I do up to {MOST_OPERATIONS} operations.")
    source = [""]
    for digits, word in tokens[inside[0] : inside[-1] + 1]:
        if not (digits or word in _SIGNS or word in names):
            raise Unreadable(f"I do not know what {quoted(word)} means here.")
        part = repr(number(digits)) if digits else _SIGNS.get(word, word)
        if (source[-1] == ")" and part not in "+-*/)") or (part == "(" and source[-1] not in "+-*/("):
            source.append("*")  # as in 2(3 + 4)
        source.append(part)
    if sum(part in ("+", "-", "*", "/") for part in source) > MOST_OPERATIONS:
        raise Unreadable(f"It is too long: I do up to {MOST_OPERATIONS} operations.")
    try:
        tree = ast.parse(" ".join(source[1:]), mode="eval").body
    except SyntaxError:
        tree = None
    if tree is None or any(isinstance(node, ast.Tuple | ast.Starred) for node in ast.walk(tree)):
        raise Unreadable("A number, a sign or a bracket is missing or out of place.")
    return tree


def literal(node: ast.expr) -> Number | None:
    """The number that the node spells, with any signs before it."""
    match node:
        case ast.Constant(value=int() | float() as value):
            return value
        case ast.UnaryOp(op=sign, operand=operand) if (inner := literal(operand)) is not None:
            return -inner if isinstance(sign, ast.USub) else inner
    return None


def operation(node: ast.expr) -> ast.BinOp | None:
    """The node as an operation on two operands, unless it is a number or a name."""
    while isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.UAdd):
        node = node.operand
    if isinstance(node, ast.UnaryOp) and literal(node) is None:
        return ast.BinOp(ast.Constant(0), ast.Sub(), node.operand)
    return node if isinstance(node, ast.BinOp) else None
