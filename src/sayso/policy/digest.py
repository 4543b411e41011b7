"""A digest of a policy's settings, which each call keeps to show which policy judged it."""

import inspect
import weakref
from collections.abc import Sequence
from functools import partial
from hashlib import sha256

from canonicaljson import encode_canonical_json

from sayso.policy.functions import Function, name_of
from sayso.policy.settings import PolicySettings

_by_identity: dict[int, str] = {}
"""A policy is frozen, but holds dicts, so it cannot be a key itself."""


def digest_of(policies: Sequence[PolicySettings]) -> str:
    """The digest of each policy, with spaces between them."""
    return " ".join([_by_identity.get(id(policy)) or _digest(policy) for policy in policies])


def _digest(policy: PolicySettings) -> str:
    # Defaults are left out so that a new setting changes no digest, and the folder because it differs by machine.
    settings = policy.model_dump(mode="json", exclude_defaults=True, exclude={"folder"}, fallback=_described)
    _by_identity[id(policy)] = digest = sha256(encode_canonical_json(settings)).hexdigest()[:32]
    weakref.finalize(policy, _by_identity.pop, id(policy), None)
    return digest


def _described(function: Function) -> str:
    """A function counts with its own source, if Python can find that, and otherwise with its name."""
    try:
        return inspect.getsource(function.func if isinstance(function, partial) else function)
    except (OSError, TypeError):
        return name_of(function)
