"""A rule's `when` in CEL, with numbers that behave as a person expects.

Stock CEL keeps integers and decimals apart: `2 * 1.5` is an error and `150 / 100` is 1. Here they mix,
division keeps its fraction, and text that holds a number can be ordered against one.
"""

import math
import operator
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from fractions import Fraction
from functools import cache, lru_cache, partial
from itertools import product
from typing import Any

from sayso.errors import quoted
from sayso.limits import mend

VARIABLES = ("args", "facts", "context", "usage")

_TEXT_OR_COMMENT = re.compile(
    r"""(\b[bB]?[rR](?:'''.*?'''|\"{3}.*?\"{3}|'[^']*'|"[^"]*")"""
    r"""|'''(?:\\.|.)*?'''|\"{3}(?:\\.|.)*?\"{3}|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|//[^\n]*)""",
    re.DOTALL,
)
_READ = re.compile(rf"(?<![\w.])({'|'.join(VARIABLES)})\b(?:\.([A-Za-z_]\w*+)(?!\s*\())?")
_ARITHMETIC = {"_+_": operator.add, "_-_": operator.sub, "_*_": operator.mul, "_/_": operator.truediv}
_ORDER = {"_<_": operator.lt, "_<=_": operator.le, "_>_": operator.gt, "_>=_": operator.ge}
_EQUALITY = {"_==_": operator.eq, "_!=_": operator.ne}
_PYTHON = {"and": "&&", "or": "||", "not": "!", "True": "true", "False": "false", "None": "null"}


class Expression:
    """A compiled condition. Whatever goes wrong with it, at load or on a call, raises `ValueError`."""

    def __init__(self, source: str) -> None:
        parts = _TEXT_OR_COMMENT.split(source)
        code = " ".join(parts[::2])
        if "\0" in source or mend(source) != source:
            raise ValueError("holds a NUL or half of a surrogate pair; remove it.")
        try:
            gives = _environment(checking=True).compile(source).return_type().name()
            parts[::2] = (part.replace("/", "* 1.0 /") for part in parts[::2])
            self._program = _environment(checking=False).compile("".join(parts), disable_check=True)
        except RuntimeError as error:
            raise ValueError(_readable_error(str(error), code)) from None
        if gives not in ("BOOL", "DYN"):
            raise ValueError(f"gives {gives.lower()}, not true or false. Compare it with something.")
        self.reads: dict[str, set[str]] = {}
        """The variables that it uses, each with the fields that it names."""
        for variable, field in _READ.findall(code):
            self.reads.setdefault(variable, set()).update([field] if field else [])

    def holds(self, values: Mapping[str, Any]) -> bool:
        result = self._program.eval(data={name: _to_cel(values[name], name) for name in self.reads})
        value = result.value()
        if result.type().name() == "ERROR":
            problem = re.sub(r"^[A-Z_]+: ", "", value).replace("Key not found in map :", "there is no field")
            raise ValueError(problem.replace("No matching overloads found :", "the types do not fit"))
        if not isinstance(value, bool):
            raise ValueError(f"it gave {quoted(result.plain_value())}, not true or false")
        return value


compiled = lru_cache(maxsize=4096)(Expression)


@cache
def _environment(*, checking: bool) -> Any:
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_lists, ext_math, ext_optional, ext_strings

    kind = cel.Type
    numbers = (kind.INT, kind.DOUBLE)
    mixed = [numbers, numbers[::-1]]
    textual = [*product([kind.STRING], numbers), *product(numbers, [kind.STRING])]

    def declare(name: str, apply: Callable[..., Any], pairs: list[Any], gives: Any) -> Any:
        impl = partial(_as_numbers, apply)
        overloads = [cel.Overload(f"{name}{n}", gives, pair, impl=impl) for n, pair in enumerate(pairs)]
        return cel.FunctionDecl(name, overloads)

    functions = [declare(name, apply, mixed + textual, kind.DOUBLE) for name, apply in _ARITHMETIC.items()]
    # CEL's evaluator can already compare an integer with a decimal. Only its type checker has to be told.
    ordered = textual + mixed if checking else textual
    functions += [declare(name, apply, ordered, kind.BOOL) for name, apply in _ORDER.items()]
    if checking:
        functions += [declare(name, apply, mixed, kind.BOOL) for name, apply in _EQUALITY.items()]
    return cel.NewEnv(
        variables=dict.fromkeys(VARIABLES, kind.Map(kind.STRING, kind.DYN)),
        extensions=[
            ext_strings.ExtStrings(),
            ext_lists.ExtLists(),
            ext_math.ExtMath(),
            ext_optional.ExtOptional(),
            cel.CelExtension("numbers", functions),
        ],
    )


def _as_numbers(apply: Callable[[Fraction, Fraction], Any], *operands: Any) -> Any:
    """Works on the numbers as they are written: in binary, 19.99 * 100 falls short of 1999."""
    numbers = [float(each) for each in operands]
    if not all(map(math.isfinite, numbers)):
        raise ValueError("a number is not finite")
    if apply is operator.truediv and not numbers[1]:
        raise ValueError("division by zero")
    result = apply(*(Fraction(repr(each)) for each in numbers))
    return result if isinstance(result, bool) else float(result)


def _to_cel(value: Any, where: str) -> Any:
    """The value as CEL takes it. Refuses what CEL would misread, which could otherwise slip past a rule."""
    if isinstance(value, Mapping):
        return {_to_cel(key, where): _to_cel(item, f"{where}.{key}") for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_cel(item, where) for item in value]
    if isinstance(value, str) and ("\0" in value or mend(value) != value):
        raise ValueError(f"{where} holds a NUL or half of a surrogate pair, which CEL cannot read")
    if isinstance(value, Decimal):
        value = float(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{where} is not a finite number")
    if isinstance(value, int) and value.bit_length() > 63:
        return float(value)
    return value


def _readable_error(error: str, code: str) -> str:
    """CEL's first error, with its pointer to the spot, and a hint where one is known."""
    first = error.split("ERROR: ")[1] if "ERROR: " in error else error
    text = re.sub(r"^<input>:(\d+):(\d+):", r"line \1, column \2:", first)
    text = re.sub(r" \(in container ''\)| \[[A-Z_]+\]$", "", text).rstrip()
    if words := [word for word in _PYTHON if re.search(rf"(?<!\.)\b{word}\b", code)]:
        return f"{text}\nCEL writes " + ", ".join(f"{_PYTHON[word]} for {word}" for word in words) + "."
    if "undeclared reference" in text:
        return f"{text}\nA condition reads {', '.join(VARIABLES)}, as in args.amount > 100."
    return text
