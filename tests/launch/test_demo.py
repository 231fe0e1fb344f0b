import subprocess
import sys
from pathlib import Path

DEMO = Path(__file__).parents[2] / "examples" / "demo" / "demo.py"


def test_the_demo_shows_a_success_a_retry_a_skip_and_the_status():
    result = subprocess.run([sys.executable, DEMO], capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stderr
    for expected in ("heartbeat ok", "Retrying in 1s", "report skipped tick"):
        assert expected in result.stderr
    assert "exchange-rates" in result.stdout.partition("$ cronkit status")[2]
