"""The private key that signs seals. It is a file of its own, and never in the ledger."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from platformdirs import user_data_path

from sayso import limits
from sayso.errors import ConfigError, SaysoError
from sayso.ledger.seals import Seal

_HOW = "`openssl genpkey -algorithm ed25519 -out FILE` makes one."


def default_file() -> Path:
    return user_data_path("sayso", appauthor=False) / "seal.key"


def location() -> Path:
    return Path(os.environ.get("SAYSO_SEAL_KEY") or default_file()).expanduser()


def signer_of(key: Ed25519PrivateKey) -> str:
    return key.public_key().public_bytes_raw().hex()


def has_signed(seal: Seal, signer: str | None) -> bool:
    """Whether the seal is known to come from the right key: `signer`, which it then has to, or else this user's."""
    if signer is None:
        with suppress(ConfigError):  # an auditor has no private key
            return signer_of(read(location())) == seal.signer
        return False
    if signer.strip().lower() != seal.signer:
        raise SaysoError(
            f"The seal was signed by {seal.signer}, and not by the key that --signer names. Do not rely on it.",
            code="bad_seal",
        )
    return True


def create(file: Path) -> None:
    """Make a key that only this user can read. Of two processes that do so at once, the first one's key stays."""
    pem = Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=file.parent, buffering=0) as draft, suppress(FileExistsError):
            draft.write(pem)
            os.fsync(draft.fileno())
            os.link(draft.name, file)
    except OSError as error:
        raise ConfigError(
            f"Cannot make the key {file}: {error.strerror}. Name one with --key. {_HOW}"
        ) from None


def read(file: Path) -> Ed25519PrivateKey:
    try:
        pem = limits.read_settings(file, limits.SEAL_SIZE, lambda data: data.decode("utf-8-sig"))
        key = serialization.load_pem_private_key(pem.encode(), password=None)
    except FileNotFoundError:
        raise ConfigError(f"There is no key at {file}. {_HOW}") from None
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise ConfigError(f"{file} is not an Ed25519 private key in PEM without a password. {_HOW}")
    return key
