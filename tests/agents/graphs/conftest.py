def pytest_configure(config):
    """sayso filters this warning of LangChain's for its users, but pytest resets the filters for each test."""
    config.addinivalue_line("filterwarnings", "ignore:coroutine 'ahandle_event' was never awaited")
