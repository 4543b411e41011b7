"""The route to which Slack sends clicks over HTTP. Slack's signature is the credential."""

from fastapi import FastAPI, Request, Response

from sayso.runtime import Runtime
from sayso.server.failures import HttpError
from sayso.slack import Slack


def add_slack_route(application: FastAPI, runtime: Runtime, slack: Slack, signing_secret: str) -> None:
    from sayso.slack.clicks import Clicks

    clicks = Clicks(runtime, slack.bot_token, slack.api_url)

    async def receive(request: Request) -> Response:
        answer = await clicks.over_http(await request.body(), request.headers, signing_secret)
        if answer is None:
            raise HttpError(
                401, "unauthenticated", "Slack's signature is wrong or too old. Check signing_secret."
            )
        return Response(answer.body, answer.status, answer.first_headers())

    application.add_route("/slack/events", receive, methods=["POST"], include_in_schema=False)
