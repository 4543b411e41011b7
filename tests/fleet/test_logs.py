import json
import subprocess
import sys

import pytest

SCRIPT = """
import logging, sys
from sayso.runtime import logs

logs.configure(sys.argv[1], "debug")
logging.getLogger("httpx").info("GET https://example.com/?key=private")
try:
    int("private")
except ValueError:
    logging.getLogger("sayso").debug("Two\\nlines \\x1b[2J", exc_info=True, extra={"run": "r1"})
"""


@pytest.mark.parametrize("format", ["json", "text"])
def test_a_record_is_one_plain_line_that_names_an_exception_without_quoting_it(format):
    log = subprocess.run([sys.executable, "-c", SCRIPT, format], capture_output=True, text=True).stderr
    [line] = log.splitlines()
    assert line.isprintable()
    assert "ValueError" in line
    assert "private" not in line
    if format == "json":
        assert json.loads(line).items() >= {"level": "debug", "run": "r1", "at": ["<string>:8"]}.items()
