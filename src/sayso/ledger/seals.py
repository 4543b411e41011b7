"""A seal is a small signed statement of how every chain stood at one moment. This is its format."""

import json
import re
from collections.abc import Iterable
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Literal, Self

from canonicaljson import encode_canonical_json
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from sayso import limits
from sayso.errors import Invalid, NotFound, SaysoError
from sayso.ledger import chain

_PRIME = 2**255 - 19
_Hex = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


def _a_time(text: str) -> str:
    """Check it, and keep it as it was signed."""
    datetime.fromisoformat(text)
    return text


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Summary(_Frozen):
    """The last digests of all chains, in a size that does not grow with their number."""

    threads: int
    digest: _Hex
    """The SHA-256 of a line for each chain, in order: its thread, a space and its last digest. This is the proof."""
    hint: tuple[_Hex, _Hex]
    """Two sums, which serve only to name the thread when a single one differs."""

    def only_difference(self, other: Self) -> str | None:
        """The thread in which two summaries differ, if it is just one.

        One sum adds up the last digests, and the other each digest times its thread's id. If a single digest
        differs, then dividing the difference of the second by that of the first leaves the id.
        """
        plain, weighted = (int(a, 16) - int(b, 16) for a, b in zip(self.hint, other.hint, strict=True))
        id = (weighted * pow(plain, -1, _PRIME) % _PRIME if plain else 0).to_bytes(32).lstrip(b"\0")
        return id.decode() if re.fullmatch(b"[0-9a-f]{20}", id) else None


def summarize(heads: Iterable[tuple[str, str]]) -> Summary:
    """`heads` has each thread with its chain's last digest, in the order of the threads."""
    whole, threads, plain, weighted = sha256(), 0, 0, 0
    for thread, digest in heads:
        whole.update(line := f"{thread} {digest}\n".encode())
        threads += thread != chain.LEDGER
        plain += (number := int.from_bytes(sha256(line).digest()))
        weighted += number * int.from_bytes(thread.encode())
    hint = f"{plain % _PRIME:064x}", f"{weighted % _PRIME:064x}"
    return Summary(threads=threads, digest=whole.hexdigest(), hint=hint)


class Seal(_Frozen):
    sayso_seal: Literal[1] = 1
    """The version of this format."""
    at: Annotated[str, AfterValidator(_a_time)]
    entry: int
    """The `seq` of the entry that sealing added to the ledger's own chain. The seal covers all entries up to it."""
    entry_digest: _Hex
    summary: Summary
    findings: int
    """How many findings the ledger had when it was sealed."""
    signer: _Hex
    """The Ed25519 public key."""
    signature: str = ""
    """Of the canonical JSON of all other fields."""

    @property
    def statement(self) -> bytes:
        return encode_canonical_json(self.model_dump(exclude={"signature"}))


def read(file: Path) -> Seal:
    """The seal in a file, if its signature is right for the signer that it names."""
    try:
        saved = limits.read_settings(
            file, limits.SEAL_SIZE, lambda data: data.decode(json.detect_encoding(data))
        )
        seal = Seal.model_validate_json(saved)
    except FileNotFoundError:
        raise NotFound(f"There is no seal at {file}. `sayso ledger seal > FILE` makes one.") from None
    except ValidationError as error:
        first = error.errors()[0]
        cause = (
            f"{'.'.join(map(str, first['loc']))}: {first['msg']}".lstrip(": ")
            if saved.strip()
            else "it is empty"
        )
        raise Invalid(
            f"{file} is not a seal that this sayso can read ({cause}). "
            "Name a file that holds just what `sayso ledger seal` printed."
        ) from None
    try:
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(seal.signer)).verify(
            bytes.fromhex(seal.signature), seal.statement
        )
    except (InvalidSignature, ValueError):
        raise SaysoError(
            f"The seal {file} does not match its signature, so it was changed after it was made. Use the original.",
            code="bad_seal",
        ) from None
    return seal
