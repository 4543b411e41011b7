"""Tries a policy on past runs. No model is asked, and no tool or facts function runs."""

from sayso.backtest.history import read_history
from sayso.backtest.replay import backtest
from sayso.backtest.report import BacktestReport
from sayso.backtest.transcripts import read_transcripts

__all__ = ["BacktestReport", "backtest", "read_history", "read_transcripts"]
