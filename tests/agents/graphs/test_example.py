import runpy
from pathlib import Path

import sayso

ORDERS = Path(__file__).parents[3] / "examples" / "own_graph" / "orders.py"


def test_the_example_cancels_the_order_that_the_reviewer_chose(sqlite_db):
    example = runpy.run_path(str(ORDERS))
    agent = example["build"](example["scripted"]())
    run = sayso.run(agent, "Cancel it.", db=sqlite_db, review=lambda pause: sayso.Edit(args={"order": "A-2"}))
    assert run.output.endswith("A-2 is cancelled.")
    assert example["ORDERS"] == {"A-1": "open", "A-2": "cancelled"}
