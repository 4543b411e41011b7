"""Makes a seal, for `sayso ledger seal`."""

import secrets
from functools import partial

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from sqlalchemy import text

from sayso.errors import SaysoError
from sayso.ledger import chain, tables
from sayso.ledger.ledger import Ledger
from sayso.ledger.seal_key import signer_of
from sayso.ledger.seals import Seal
from sayso.ledger.transaction import Tx
from sayso.ledger.verification import verify

_chain = tables.chain.c


async def seal(ledger: Ledger, key: Ed25519PrivateKey, by: str, *, force: bool = False) -> Seal:
    """Seal all that has been committed so far. A ledger with findings is refused, unless `force` is set."""
    own_entry = await ledger.write(partial(_add_entry, by=by))
    result = await ledger.read(partial(verify, up_to=int(own_entry["entry"])))
    if result.found and not force:
        raise SaysoError(
            f"The ledger does not verify, so it was not sealed. {result.findings[0].message} "
            "`sayso ledger verify` lists the findings. With --force it is sealed with them, and they stay findings.",
            code="ledger_altered",
        )
    made = Seal.model_validate(
        own_entry | {"summary": result.summary, "findings": result.found, "signer": signer_of(key)}
    )
    return made.model_copy(update={"signature": key.sign(made.statement).hex()})


def _add_entry(tx: Tx, by: str) -> dict[str, str | int]:
    """Add the seal's own entry, which tells `prune` what to keep. No entry with a lower `seq` commits after it."""
    tx.lock(chain.LEDGER)
    if tx.database.file is None:  # wait for the writers that have drawn a `seq` and not committed yet
        tx.execute(text(f"LOCK TABLE {tables.chain.name} IN SHARE ROW EXCLUSIVE MODE"))
    chain.note(tx, chain.LEDGER, chain.SEALED, by=by, nonce=secrets.token_hex(16))
    own = tables.chain.select().where(_chain.thread == chain.LEDGER)
    entry = tx.execute(own.order_by(_chain.position.desc()).limit(1)).one()
    return {"entry": entry.seq, "entry_digest": entry.digest, "at": tx.now.isoformat(timespec="seconds")}
