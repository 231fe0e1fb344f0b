"""Three jobs that show a success, a retry and a skip. Run them with `cronkit run jobs:app`."""

import time

from cronkit import cron


@cron("heartbeat", "*/2 * * * * *")
async def heartbeat():
    print("still here")


@cron("exchange-rates", "*/3 * * * * *", backoff=[1, 4, 8])
def exchange_rates(ctx):
    if ctx.attempt == 1:
        raise ConnectionError("the rates service hung up")
    ctx.log.info("fetched the rates for %s", ctx.scheduled_at.time())


@cron("report", "* * * * * *")
def report(ctx):
    for page in range(5):
        time.sleep(0.3)  # Longer than its interval in all, so the next tick is skipped.
        ctx.progress(page + 1, 5)
