"""Imports what `sayso.toml` names as "module:name". The file's own folder is searched first."""

import re
import sys
import traceback
from importlib import import_module
from pathlib import Path
from typing import Any

from sayso.config.section import Section
from sayso.errors import SaysoError, quoted, suggest


def imported(section: Section, path: str) -> Any:
    """The object that `path` names. `section` is where the file has that path."""
    match = re.fullmatch(r"(\w+(?:\.\w+)*)(?<!\.py):(\w+(?:\.\w+)*)", path.strip())
    if not match:
        raise section.error(
            f'{quoted(path)} should be "module:name", as "shop:refund" is for refund in shop.py.'
        )
    module, names = match.groups()
    folder = section.file.resolve().parent
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    top = module.partition(".")[0]
    own, taken = folder / f"{top}.py", sys.modules.get(top)
    if taken and own.exists() and Path(getattr(taken, "__file__", None) or "").resolve() != own.resolve():
        raise section.error(f"{own.name} has the name of a module that Python already uses. Rename it.")
    try:
        found = import_module(module)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            nearby = suggest(module, [each.stem for each in folder.glob("*.py")])
            raise section.error(
                f"there is no module {quoted(module)} in {folder} or installed.{nearby}"
            ) from None
        cause = error.message if isinstance(error, SaysoError) else f"{type(error).__name__}: {error}"
        raise section.error(f"importing {module} failed{_place(error, folder)}: {cause}") from None
    for name in names.split("."):
        if not hasattr(found, name):
            public = [each for each in dir(found) if not each.startswith("_")]
            raise section.error(f"{module} has nothing named {quoted(name)}.{suggest(name, public)}")
        found = getattr(found, name)
    return found


def _place(error: BaseException, folder: Path) -> str:
    """The last line of the user's own code that the error passed through."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        file = Path(frame.filename)
        if file.is_relative_to(folder) and "site-packages" not in file.parts:
            return f" at {file.relative_to(folder)}, line {frame.lineno}"
    return ""
