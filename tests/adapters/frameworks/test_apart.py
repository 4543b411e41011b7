import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.mark.timeout(900)
def test_adk_and_strands_pass_in_their_own_environment():
    python = Path(sys.prefix) / "apart" / "bin" / "python"
    assert python.exists(), "Run scripts/install-frameworks-apart, as `make test` does."
    command = [
        python,
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        "-p",
        "no:cacheprovider",
        HERE / "test_every_adapter.py",
        HERE / "apart",
    ]
    ended = subprocess.run(command, cwd=HERE.parents[2], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
