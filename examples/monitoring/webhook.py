"""Report each failed run to a webhook.

FAILURE_WEBHOOK=https://... cronkit run webhook:app &
cronkit trigger backup    # once it has started
"""

import json
import os
import urllib.request

from cronkit import Event, app, cron

WEBHOOK = os.environ["FAILURE_WEBHOOK"]


@app.on("failure")
def report(event: Event):
    body = {
        "job": event.name,
        "scheduled_at": event.scheduled_at.isoformat(),
        "status": event.status,
        "attempt": event.attempt,
        "error": event.error,
    }
    request = urllib.request.Request(WEBHOOK, json.dumps(body).encode(), {"Content-Type": "application/json"})
    urllib.request.urlopen(request, timeout=5).close()


@cron("backup", "0 3 * * *")
def backup():
    raise OSError("the backup volume is full")
