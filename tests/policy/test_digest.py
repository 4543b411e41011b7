"""A call keeps the digest of the policy that judged it."""

import sayso
from sayso.ledger import chain
from sayso.runtime import ledger_of
from sayso.testing import call
from tests.shop import begin, decide, shop

SCRIPT = [call("pay", amount=5), "Done."]


def over_100(amount):
    return amount > 100


def over_200(amount):
    return amount > 200


def test_the_digest_follows_the_settings_and_not_how_they_were_written(tmp_path):
    def policy(folder, **rule):
        return sayso.Policy(rules=[{"tool": "pay", "paths": "src/**"} | rule], folder=folder).digest

    assert policy(tmp_path, expires_after="1h") == policy("/", expires_after=3600, then="ask", tool=["pay"])
    assert sayso.Policy(timeouts={"a": 1, "b": 2}).digest != sayso.Policy(timeouts={"a": 2, "b": 1}).digest
    rules = [{}, {"approvals": 2}, {"when": "args.amount > 1"}, {"when": over_100}, {"when": over_200}]
    rules += [
        {"when": lambda amount: amount > 1},
        {"when": lambda amount: amount > 2},
        {"escalate": {"after": "1h", "tell": ["ops"]}},
    ]
    assert len({policy("/", **each) for each in rules}) == len(rules)


async def test_the_record_has_the_policy_that_asked_and_the_one_under_which_the_call_ran(sqlite_db, effects):
    old = shop(effects, SCRIPT, ask=["pay"])
    new = shop(effects, SCRIPT, ask=["pay"], deny=["delete"])
    async with sayso.Runtime([old], db=sqlite_db) as runtime:
        (pause,) = (await begin(runtime)).pauses
        assert pause.call.policy == old.policy.digest != new.policy.digest
    async with sayso.Runtime([new], db=sqlite_db) as runtime:
        run = await decide(runtime, pause, sayso.Approve())
        (paid,) = await runtime.calls(run.id)
        entries = await ledger_of(runtime).read(lambda tx: list(chain.entries(tx, run.thread)))

    assert (paid.status, paid.policy) == ("done", new.policy.digest)
    recorded = [parts["policy"] for each in entries for *_, parts in each["rows"] if "policy" in parts]
    assert recorded == [old.policy.digest, new.policy.digest]
