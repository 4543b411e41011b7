"""All that adapts sayso to LangGraph. No other folder uses a private name of LangGraph or LangChain."""
