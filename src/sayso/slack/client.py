"""The client for Slack's Web API, and the logger that keeps secrets out of what Slack's libraries log."""

import logging
import re

from slack_sdk.http_retry.builtin_async_handlers import AsyncRateLimitErrorRetryHandler
from slack_sdk.web.async_client import AsyncWebClient

from sayso.notify.targets import TIMEOUT_SECONDS


def _without_socket_address(record: logging.LogRecord) -> bool:
    """The socket's address is a credential. The error of a failed connection quotes it, as does its traceback."""
    message, found = re.subn(r"\bwss?://[^\s']+", "the socket", record.getMessage())
    if found:
        record.msg, record.args, record.exc_info = message, None, None
    return True


logger = logging.getLogger("sayso.slack")
logger.setLevel(logging.ERROR)  # below that, the libraries quote whole requests and answers
logger.addFilter(_without_socket_address)


def web_client(token: str | None, api_url: str) -> AsyncWebClient:
    retries = AsyncRateLimitErrorRetryHandler()
    return AsyncWebClient(token, api_url, timeout=TIMEOUT_SECONDS, retry_handlers=[retries], logger=logger)
