import pytest

from tests.adapters.frameworks.scripts import IS_APART, driver, shop

collect_ignore = [] if IS_APART else ["apart"]


@pytest.fixture
def drive(framework, effects):
    """Makes a driver of the module's `framework`, with a Gate of its own on `place`."""

    def make(place, *script, tools=None, dying=False, **settings):
        tools = shop(effects, dying) if tools is None else tools
        return driver(framework)(place.gate(), tools, list(script), settings)

    return make
