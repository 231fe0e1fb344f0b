import subprocess
import sys

import pytest

AS_WINDOWS = "import sys, asyncio, zoneinfo, cronkit.cli; sys.platform = 'win32'; sys.exit(cronkit.cli.main())"


@pytest.mark.parametrize("command", [["run", "jobs"], ["status"]])
def test_windows_is_refused_plainly(command, tmp_path):
    result = subprocess.run([sys.executable, "-c", AS_WINDOWS, *command], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 2
    assert "use WSL or a Linux container" in result.stderr
