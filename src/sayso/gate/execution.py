"""Runs the tool of a claimed call, and says what came of it."""

import asyncio
import copy
import logging
from typing import Any

from sayso.errors import UnknownOutcome
from sayso.gate.proposals import Paused
from sayso.ledger.lease import Stopped
from sayso.tools.results import to_json
from sayso.tools.tool import Context, Result, Tool, Unknown

logger = logging.getLogger("sayso")


async def run_tool(tool: Tool, args: dict[str, Any], context: Context) -> Result | Unknown:
    """Run the tool once. Only the gate's own signals, and the end of the event loop, are raised."""
    try:
        return await tool.run(copy.deepcopy(args), context)
    except (Stopped, Paused):
        raise
    except (Exception, asyncio.CancelledError) as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise  # the event loop is going down, and the outcome is unknown
        logger.debug("The tool of call %s raised.", context.call_id, exc_info=True)
        return outcome_of(error)


def outcome_of(error: BaseException) -> Result | Unknown:
    """What it means that a tool raised this."""
    if isinstance(error, UnknownOutcome):
        return Unknown(to_json(error.message))
    return Result(f"{type(error).__name__}: {to_json(error)}", error=True)
