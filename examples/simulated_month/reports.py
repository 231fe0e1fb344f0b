"""The app that test_reports.py tests."""

from cronkit import App

app = App()


def send_report(day):
    print(f"The report for {day}")


def page_someone(text):
    print(text)


@app.cron("report", "0 9 * * *", tz="Europe/Paris", backoff=["5m", "1h"])
def report(ctx):
    send_report(ctx.scheduled_at.date())


@app.on("failure")
def alert(event):
    page_someone(f"No report for {event.scheduled_at.date()}: {event.error}")
