import runpy
import sys
from pathlib import Path

from tests.server.harness import Client, served

EXAMPLE = Path(__file__).parents[2] / "examples" / "airline"


async def test_small_refund_runs_and_a_large_one_waits_for_finance(tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MODEL", raising=False)
    monkeypatch.syspath_prepend(EXAMPLE)
    request.addfinalizer(lambda: sys.modules.pop("support", None))
    airline = runpy.run_path(str(EXAMPLE / "app.py"))
    tokens = {user: token for token, user in airline["SESSIONS"].items()}

    def refunded():
        return [code for code, booking in airline["BOOKINGS"].items() if booking["refunded"]]

    async with served(airline["app"]) as url, Client(url) as client:

        def ask(user, path, body=None):
            headers = {"Authorization": f"Bearer {tokens[user]}"}
            return client.request("POST" if body else "GET", path, json=body, headers=headers)

        small, others, large = [
            (await ask("customer-1", "/chat", {"message": f"Please refund {code}"})).json()
            for code in ("sea101", "ORD303", "JFK202")
        ]
        assert (small["reply"], others["reply"]) == (
            "Refunded $120 for SEA101.",
            "You have no booking ORD303.",
        )
        assert (large["status"], refunded()) == ("paused", ["SEA101"])
        assert (await ask("customer-2", f"/chat/{large['id']}")).status_code == 404

        [pause] = (await ask("finance-1", "/approvals/api/pauses")).json()["items"]
        assert pause["facts"]["fare"] == 1450
        decision = f"/approvals/api/pauses/{pause['id']}/decision"
        for user, status in {"customer-1": 401, "support-1": 403, "finance-1": 200}.items():
            assert (await ask(user, decision, {"type": "approve"})).status_code == status

        assert (await ask("customer-1", f"/chat/{large['id']}")).json()[
            "reply"
        ] == "Refunded $1450 for JFK202."
    assert refunded() == ["SEA101", "JFK202"]
