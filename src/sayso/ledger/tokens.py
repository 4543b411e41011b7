"""Access tokens. The ledger keeps a digest of each secret, never the secret."""

import hashlib
import secrets
from collections.abc import Iterable
from datetime import datetime, timedelta

from sqlalchemy import bindparam, select

from sayso.errors import NotFound, quoted, suggest
from sayso.ledger import tables
from sayso.ledger.transaction import Tx, new_id
from sayso.records import Record

PREFIX = "sayso_"

_tokens = tables.tokens.c
_LIVE = (
    tables.tokens.select()
    .where(
        _tokens.revoked_at.is_(None), _tokens.expires_at.is_(None) | (_tokens.expires_at > bindparam("now"))
    )
    .order_by(_tokens.seq)
)
_LIVE_IDS = _LIVE.with_only_columns(_tokens.id)
_BY_DIGEST = _LIVE.where(_tokens.digest == bindparam("digest"))


class Token(Record):
    """`name` is who holds it. Two tokens of one name are one person, which is how a token is rotated."""

    id: str
    name: str
    roles: list[str]
    groups: list[str]
    created_at: datetime
    expires_at: datetime | None


def digest(secret: str) -> str:
    """A secret is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode()).hexdigest()


def add(
    tx: Tx, name: str, roles: Iterable[str], groups: Iterable[str] = (), lifetime: timedelta | None = None
) -> tuple[Token, str]:
    """The new token, and its secret."""
    secret = PREFIX + secrets.token_urlsafe(32)
    token = Token(
        id=new_id(),
        name=name,
        roles=list(roles),
        groups=list(groups),
        created_at=tx.now,
        expires_at=None if lifetime is None else tx.now + lifetime,
    )
    tx.insert(tables.tokens, {**dict(token), "digest": digest(secret)})
    return token, secret


def find(tx: Tx, secret: str) -> Token | None:
    rows = tx.rows(_BY_DIGEST, digest=digest(secret), now=tx.now)
    return Token.model_validate(rows[0]) if rows else None


def live(tx: Tx) -> list[Token]:
    """Those that are neither revoked nor expired, oldest first."""
    return [Token.model_validate(row) for row in tx.rows(_LIVE, now=tx.now)]


def live_ids(tx: Tx) -> set[str]:
    return {row["id"] for row in tx.rows(_LIVE_IDS, now=tx.now)}


def other_spellings(tx: Tx, name: str) -> list[str]:
    """The names of threads' owners and of live tokens that differ from this one only in letter case."""
    # The comparison is made here, because SQLite knows the letter case of ASCII alone.
    owners = tx.execute(select(tables.threads.c.started_by).distinct()).scalars()
    known = dict.fromkeys([*owners, *(token.name for token in live(tx))])
    return [each for each in known if each and each != name and each.strip().casefold() == name.casefold()]


def revoke(tx: Tx, which: str) -> list[Token]:
    """Revoke the token with this id, or every token of this name."""
    known, wanted = live(tx), which.strip().casefold()
    found = [token for token in known if wanted in (token.id, token.name.casefold())]
    if not found:
        nearest = suggest(which, [token.name for token in known])
        raise NotFound(f"No live token has the name or id {quoted(which)}.{nearest}")
    for token in found:
        tx.update(tables.tokens, token.id, {"revoked_at": tx.now})
    return found
