"""All that adapts sayso to LangGraph. No other folder uses a private name of LangGraph.

Start at `own_graph`, which loads and runs a user's graph. A call goes from a `toolbox`, `tool_nodes` or
`direct_calls` through `tool_calls` to the gate. `running`, `saver` and `snapshot` keep checkpoints in the ledger, for
the templates too.
"""
