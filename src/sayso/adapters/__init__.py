"""Approvals for agents that run in your own process: `sayso.Gate`, and the adapters that put it on a framework."""
