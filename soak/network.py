"""TCP between the soak's processes and PostgreSQL, through a proxy that can delay, cut and stall connections."""

from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Self

from soak import runners
from tests.proxy import Proxy


class Network:
    """The proxy has a process of its own. In a thread, it would have to wait for the reviewers' turn to end."""

    def __init__(self, target: str) -> None:
        self._target = target

    def __enter__(self) -> Self:
        self._orders, theirs = Pipe()
        self._process = runners.fork(_forward, self._target, theirs)
        self.url: str = self._orders.recv()
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.kill()
        self._process.join()

    def cut(self) -> None:
        self._orders.send(("cut", None))

    def stall(self) -> None:
        self._orders.send(("stall", None))

    def delay(self, seconds: float) -> None:
        self._orders.send(("delay", seconds))

    def lead_to(self, target: str) -> None:
        self._orders.send(("target", target))


def _forward(target: str, orders: Connection) -> None:
    with Proxy(target) as proxy:
        orders.send(proxy.url)
        while True:
            name, value = orders.recv()
            if value is None:
                getattr(proxy, name)()
            else:
                setattr(proxy, name, value)
