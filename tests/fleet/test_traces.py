import pytest

import sayso
from tests.fleet.conftest import clerks, orders
from tests.tracing.conftest import otlp  # noqa: F401
from tests.waiting import until


@pytest.mark.also_on_temporal
async def test_a_run_is_one_trace_across_runners(postgres_db, fleet, otlp, monkeypatch):  # noqa: F811
    """The process that starts the run and decides its pause has no SDK."""
    url, received = otlp
    monkeypatch.delenv("OTEL_SDK_DISABLED")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)

    def start(name):
        monkeypatch.setenv("OTEL_SERVICE_NAME", name)
        return fleet.start(postgres_db)

    async def stop(runner):
        runner.terminate()
        await until(lambda: not runner.is_alive())

    async with clerks(postgres_db) as api:
        first = start("first")
        run = await api.wait((await api.start("clerk", orders(5))).id)
        await stop(first)
        await api.decide(run.pauses[0].id, sayso.Approve())
        second = start("second")
        assert (await api.wait(run.id)).status == "done"
        await stop(second)
    found = [(service, span.name) for service, span in received]
    assert {("first", "invoke_agent clerk"), ("second", "execute_tool pay")} <= set(found)
    assert found.count(("second", "pause pay")) == 1
    assert len({span.trace_id for _, span in received}) == 1
