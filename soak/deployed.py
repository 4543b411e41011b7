"""The app of a soak's runner: the shop at the release that was the latest when the runner started."""

import json
from pathlib import Path

import sayso
from soak import shop

agents = shop.agents(**json.loads(Path(shop.RELEASE).read_text()))
app = sayso.Runtime([*agents, sayso.ExternalAgent(shop.EXTERNAL, policy=shop.policy())], origin="soak")
