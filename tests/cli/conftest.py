import subprocess

import pytest

from testbed.webhook import QOSGATE


@pytest.fixture
def qosgate(tmp_path):
    """Run the installed command in an empty folder."""

    def run(*arguments, stdin="", **options):
        command = [QOSGATE, *map(str, arguments)]
        return subprocess.run(
            command, input=stdin, capture_output=True, text=True, cwd=tmp_path, timeout=120, **options
        )

    return run
