"""Agents and their graphs: the only place where LangGraph lives."""
