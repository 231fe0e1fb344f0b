"""A month of a daily job, with failures and retries, and no server or sleeping.

pip install pytest
python -m pytest
"""

from collections import Counter
from datetime import UTC, datetime

import reports

import cronkit


def test_reports_outlast_a_short_outage_and_page_for_a_long_one(monkeypatch):
    outages = [
        (datetime(2027, 3, 10, 7, 30, tzinfo=UTC), datetime(2027, 3, 10, 8, 30, tzinfo=UTC)),
        (datetime(2027, 3, 20, tzinfo=UTC), datetime(2027, 3, 21, tzinfo=UTC)),
    ]
    sent, pages = {}, []

    def send_report(day):
        now = datetime.now(UTC)
        if any(start <= now < end for start, end in outages):
            raise ConnectionError("the mail server is down")
        sent[day.day] = f"{now:%H:%M}"

    monkeypatch.setattr(reports, "send_report", send_report)
    monkeypatch.setattr(reports, "page_someone", pages.append)

    with cronkit.testing.simulate(reports.app, start="2027-03-01") as clock:
        runs = clock.advance("31d")

    assert Counter(run.status for run in runs) == {"ok": 30, "failed": 5}
    assert sent[10] == "09:05"  # Five minutes, then an hour, after 08:00 UTC.
    assert (sent[27], sent[28]) == ("08:00", "07:00")  # Paris changes to summer time.
    assert pages == ["No report for 2027-03-20: ConnectionError: the mail server is down"]
