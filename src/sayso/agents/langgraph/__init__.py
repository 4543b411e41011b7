"""All that adapts sayso to LangGraph. No other folder uses a private name of LangGraph or LangChain.

Start at `own_graph`, which loads and runs a user's graph. A call goes from a `toolbox` or from `tool_nodes` through
`tool_calls` to the gate. `running`, `saver` and `snapshot` keep checkpoints in the ledger, for the templates too.
"""
