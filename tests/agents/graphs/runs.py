"""Each of these opens a Runtime of its own, so nothing but the ledger carries a run from one stop to the next."""

import sayso


async def started(agent, db, input="Go.", **options):
    async with sayso.Runtime([agent], db=db) as runtime:
        return await runtime.wait((await runtime.start(agent.name, input, **options)).id)


async def decided(agent, db, run, decision, pause=0):
    async with sayso.Runtime([agent], db=db) as runtime:
        await runtime.decide(run.pauses[pause].id, decision, by="ops")
        return await runtime.wait(run.id)


async def asked(agent, db, method, *args):
    """What a method of the Runtime gives, such as `calls` or `state`."""
    async with sayso.Runtime([agent], db=db) as runtime:
        return await getattr(runtime, method)(*args)


async def resumed(agent, db, run):
    async with sayso.Runtime([agent], db=db) as runtime:
        await runtime.resume(run.id)
        return await runtime.wait(run.id)


def post(effects):
    """Two tools, of which the tests ask about `pay` and allow `mail`."""

    def mail(to: str) -> str:
        """Mail the invoice."""
        effects.add("mail", to=to)
        return "mailed"

    def pay(amount: int) -> str:
        """Pay the invoice."""
        effects.add("pay", amount=amount)
        return f"paid {amount}"

    return [mail, pay]
