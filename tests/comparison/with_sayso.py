import sayso
from sayso import Agent, Runtime
from tests.comparison.application import Application, Question


class Sayso(Application):
    def runtime(self):
        policy = sayso.Policy(ask=["refund"] if self.needs_approval else [])
        agent = Agent("shop", model=self.langchain_model(), tools=[self.tool], policy=policy)
        return Runtime([agent], db=self.folder / "ledger.db", origin="shop")

    async def start(self):
        async with self.runtime() as runtime:
            await runtime.wait((await runtime.start("shop", "Refund it.")).id)

    async def recover(self):
        async with self.runtime() as runtime:
            [run] = await runtime.runs()
            await runtime.wait(run.id)

    async def questions(self):
        async with self.runtime() as runtime:
            return [
                Question(pause.id, pause.call.args, "retry" in pause.choices)
                for pause in await runtime.pauses()
            ]

    async def approve(self, question, by="first"):
        await self.decide(question, sayso.Approve(), by)

    async def reject(self, question):
        await self.decide(question, sayso.Reject(), "first")

    async def edit(self, question, args):
        await self.decide(question, sayso.Edit(args=args), "first")

    async def decide(self, question, decision, by):
        async with self.runtime() as runtime:
            await runtime.wait((await runtime.decide(question.id, decision, by=by)).run)
