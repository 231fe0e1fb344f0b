"""Polls a site, and downloads its new items one at a time, with random pauses, however many replicas run.

SITE/items is a JSON list of ids, and SITE/items/ID is an item.

SITE=http://localhost:8000 cronkit run poller.py
"""

import json
import os
from pathlib import Path
from urllib.parse import quote
from urllib.request import urlopen

from cronkit import App, between

SITE = os.environ["SITE"]
FOLDER = Path("downloads")

app = App()


@app.cron("poll", between("30s", "90s"))
def poll():
    items = [quote(str(item), safe="") for item in json.loads(fetch("items"))]
    # The key keeps an item that is still waiting from being queued twice.
    app.tasks.add_many(
        [
            {"name": "download", "args": {"item": item}, "key": item, "if_exists": "keep"}
            for item in items
            if not path_of(item).exists()
        ]
    )


@app.task("download", pace=("3s", "5s"))
def download(item: str):
    """A failure does not hold up the rest, and the next poll queues the item again."""
    body = fetch(f"items/{item}")
    FOLDER.mkdir(exist_ok=True)
    path_of(item).write_bytes(body)


def path_of(item):
    return FOLDER / f"{item}.item"


def fetch(path):
    with urlopen(f"{SITE}/{path}", timeout=10) as response:
        return response.read()
