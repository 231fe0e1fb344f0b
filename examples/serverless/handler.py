"""Scheduled work with nothing left running. Have the platform call `tick` every minute; calls may overlap.

export CRONKIT_URL=redis://localhost:6379
python -c 'import handler; print(handler.sign_up({"email": "a@example.com"}, None))'
python -c 'import handler; print(handler.tick({}, None))'
"""

from cronkit import app, cron


@cron("digest", "0 7 * * *", backoff=["5m", "30m"])
def digest(ctx):
    print(f"Sending the digest for {ctx.scheduled_at.date()}")


@app.task("welcome")
def welcome(email: str):
    print(f"Welcoming {email}")


def sign_up(event, context):
    return {"task": app.tasks.add(welcome.with_args(email=event["email"]), key=event["email"])}


def tick(event, context):
    summary = app.run_due()
    # A platform with one-off timers can be asked to call again at next_due_at instead of every minute.
    next_due_at = summary.next_due_at and summary.next_due_at.isoformat()
    return {"ran": summary.ran, "failed": summary.failed, "next_due_at": next_due_at}
