"""The settings with which each client skips a hook that is installed. Most of them do so without a word."""

import hashlib
import json
import os
import re
import sys
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from sayso.errors import ConfigError
from sayso.hooks.clients import CLAUDE_CODE, CODEX, GEMINI, Client
from sayso.hooks.entries import NAME, Entry
from sayso.hooks.settings_file import SettingsFile
from sayso.hooks.shell import why_unreadable

_MAC = sys.platform == "darwin"
_CLAUDE_CODE_SYSTEM = Path("/Library/Application Support/ClaudeCode" if _MAC else "/etc/claude-code")
_GEMINI_SYSTEM = Path("/Library/Application Support/GeminiCli" if _MAC else "/etc/gemini-cli")
_CODEX_SYSTEM = Path("/etc/codex")


def why_skipped(client: Client, settings: SettingsFile, entries: list[Entry], project: Path) -> Iterator[str]:
    """Each reason for which the client, started in `project`, would not run these entries."""
    unreadable = {
        "a comma before a closing bracket": settings.has_trailing_comma,
        "comments": settings.has_comments and client is not GEMINI,
        "a byte order mark": settings.text.startswith("\ufeff") and client is not CLAUDE_CODE,
    }
    for what in (what for what, found in unreadable.items() if found):
        yield f"{client.title} does not read a file that has {what}. Take that out."
    if problem := why_unreadable(client):
        yield problem
    if client is CLAUDE_CODE:
        yield from _claude_code(project)
    elif client is CODEX:
        yield from _codex(settings, entries, project)
    else:
        yield from _gemini(project)


def _claude_code(project: Path) -> Iterator[str]:
    own = CLAUDE_CODE.settings_file(project)
    managed = [
        _CLAUDE_CODE_SYSTEM / "managed-settings.json",
        *sorted(_CLAUDE_CODE_SYSTEM.glob("managed-settings.d/*.json")),
    ]
    files = [CLAUDE_CODE.settings_file(None), own, own.with_name("settings.local.json"), *managed]
    yield from _switched_off(files, "disableAllHooks", True)
    yield from _switched_off(managed, "allowManagedHooksOnly", True)
    for name in ("CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"):
        if os.environ.get(name, "").lower() in ("1", "true", "yes", "on"):
            yield f"{name} in the environment switches hooks off."


def _codex(settings: SettingsFile, entries: list[Entry], project: Path) -> Iterator[str]:
    user, required = CODEX.user_folder() / "config.toml", _CODEX_SYSTEM / "requirements.toml"
    files = [_CODEX_SYSTEM / "config.toml", user, project / CODEX.folder / "config.toml", required]
    yield from _switched_off(files, "features.hooks", False)
    yield from _switched_off(files, "features.codex_hooks", False)
    yield from _switched_off([required], "allow_managed_hooks_only", True)
    for key in settings.value.keys() - {"hooks", "description"}:
        yield f"Codex does not read a file that has the key {json.dumps(key)}. Take that out."

    root = next((each for each in (project, *project.parents) if (each / ".git").exists()), project)
    trust = [_setting(user, "projects", str(each), "trust_level") for each in (project, root)]
    if settings.path != CODEX.settings_file(None) and next(filter(None, trust), None) != "trusted":
        yield "Codex reads a project's hooks only once you trust the folder. Start codex there, and answer yes."
    known = dict(codex_trust(settings.path, entry) for entry in entries)
    if any(_setting(user, "hooks", "state", key, "trusted_hash") != digest for key, digest in known.items()):
        yield "Codex skips a hook until you trust it. Start codex, type /hooks, and trust each of sayso's."
    if any(_setting(user, "hooks", "state", key, "enabled") is False for key in known):
        yield "It is switched off in Codex. Start codex, type /hooks, and switch it on."


def codex_trust(file: Path, entry: Entry) -> tuple[str, str]:
    """The key under which Codex notes that a person trusts an entry, and the digest that it notes there."""
    event = re.sub("(?<=.)(?=[A-Z])", "_", entry.event).lower()
    identity = entry.group | {"event_name": event, "hooks": [{"async": False} | entry.handler]}
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    key = f"{file}:{event}:{entry.group_index}:{entry.index}"
    return key, f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"


def _gemini(project: Path) -> Iterator[str]:
    system = Path(os.environ.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or _GEMINI_SYSTEM / "settings.json")
    user = GEMINI.settings_file(None)
    files = [system.with_name("system-defaults.json"), user, GEMINI.settings_file(project), system]
    yield from _switched_off(files, "hooksConfig.enabled", False)
    for file in files:
        if isinstance(names := _setting(file, "hooksConfig", "disabled"), list) and NAME in names:
            yield f"{file} lists {NAME} under hooksConfig.disabled."
    checks_trust = not any(_switched_off([files[0], user, system], "security.folderTrust.enabled", False))
    trusted = os.environ.get("GEMINI_CLI_TRUST_WORKSPACE")
    if trusted == "false" or (trusted != "true" and checks_trust and not _gemini_trusts(project)):
        yield "Gemini CLI runs no hook in a folder that you have not trusted. Start gemini there, and trust it."


def _gemini_trusts(project: Path) -> bool:
    """The longest rule that covers the folder decides."""
    file = os.environ.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or GEMINI.user_folder() / "trustedFolders.json"
    rules = _setting(Path(file))
    for folder in sorted(rules, key=len, reverse=True):
        covered = Path(folder).parent if rules[folder] == "TRUST_PARENT" else Path(folder)
        if project.resolve().is_relative_to(covered.resolve()):
            return bool(rules[folder] != "DO_NOT_TRUST")
    return False


def _switched_off(files: Sequence[Path], key: str, off: bool) -> Iterator[str]:
    """Of the files that set the key, the last one counts."""
    for file in reversed(files):
        if (value := _setting(file, *key.split("."))) is not None:
            if value is off:
                yield f"{file} sets {key} to {json.dumps(off)}."
            return


def _setting(file: Path, *keys: str) -> Any:
    """The value under these keys, or `None`. A file that cannot be read sets nothing."""
    value: Any
    try:
        value = (
            tomllib.loads(file.read_text("utf-8-sig")) if file.suffix == ".toml" else SettingsFile(file).value
        )
    except (OSError, ValueError, ConfigError):
        value = {}
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
