"""Deciding in Slack: cards are posted through the outbox of notices, and clicks are decided like any other."""

from sayso.slack.slack import Slack

__all__ = ["Slack"]
