import json
from pathlib import Path


class Effects:
    """What tools really did, as lines of a file, so that it outlasts the process that did it."""

    def __init__(self, path):
        self.path = Path(path)

    def add(self, name, /, **args):
        with self.path.open("a") as file:
            file.write(json.dumps([name, args]) + "\n")

    def all(self):
        """Each effect as `(name, args)`, in order."""
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        return [tuple(json.loads(line)) for line in lines]

    def names(self):
        return [name for name, _ in self.all()]
