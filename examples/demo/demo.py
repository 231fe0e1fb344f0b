"""`make demo`: run jobs.py on a temporary SQLite store until it has succeeded, retried and skipped."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cronkit import App, NoStore

CRONKIT = [sys.executable, "-m", "cronkit"]


def has_shown_everything(app):
    try:
        jobs = app.status().jobs
    except NoStore:
        return False
    return len(jobs) == 3 and all(job.last_success_at for job in jobs) and any(job.skipped for job in jobs)


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CRONKIT_URL"] = f"sqlite:///{folder}/demo.db"
        app = App()
        print("$ cronkit run jobs:app", flush=True)
        with subprocess.Popen([*CRONKIT, "run", "jobs:app"], cwd=Path(__file__).parent) as runner:
            try:
                while runner.poll() is None and not has_shown_everything(app):
                    time.sleep(0.2)
                status = subprocess.run([*CRONKIT, "status"], stdout=subprocess.PIPE, text=True, check=True).stdout
            finally:
                runner.terminate()
        print(f"\n$ cronkit status\n{status}")
        return runner.returncode


if __name__ == "__main__":
    sys.exit(main())
