import subprocess
import sys
from pathlib import Path

# Strict mypy reports an ignore that is not needed, so each one asserts an error.
USER_CODE = """
from typing import assert_type
from cronkit import Context, app, cron

@cron("billing", "@daily", backoff=[1, "4s"])
def billing(ctx: Context, limit: int = 5) -> str: return ""

@cron("typo", "@daily", overlap="que")  # type: ignore[arg-type]
def typo() -> None: ...

@app.task("remind")
def remind(ctx: Context, user: str) -> int: return 1

@app.task("plain")
async def plain(count: int) -> None: ...

@app.task("bare")
def bare(ctx, user: str): ...  # type: ignore[no-untyped-def]

def use(ctx: Context) -> None:
    assert_type(billing(ctx, limit=1), str)
    billing(ctx, limit="1")  # type: ignore[arg-type]
    assert_type(remind(ctx, "U1"), int)
    remind.with_args(user="U1")
    remind.with_args(user=1)  # type: ignore[call-overload]
    remind.with_args()  # type: ignore[call-overload]
    bare.with_args(user="U1")
    bare.with_args(user=1)  # type: ignore[call-overload]
    plain.with_args(count=1)
    plain.with_args()  # type: ignore[call-arg]
    plain.with_args(count="1")  # type: ignore[arg-type]
"""


def test_decorated_functions_keep_their_types_and_with_args_is_checked(tmp_path):
    (tmp_path / "jobs.py").write_text(USER_CODE)
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "--cache-dir=.mypy_cache/user"]
    done = subprocess.run(
        [*command, tmp_path / "jobs.py"], cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
