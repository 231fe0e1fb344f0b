import pytest

from cronkit.schedules import parse_schedule


@pytest.mark.parametrize(
    ("expr", "words"),
    [
        ("0 2 * * *", "at 02:00 every day"),
        ("15 0 2,14 * * *", "at 02:00:15 and 14:00:15 every day"),
        ("0 1,2,4,8,16 * * *", "at 01:00, 02:00, 04:00, 08:00 and 16:00"),
        ("* * * * * *", "every second"),
        ("30 * * * * *", "at second 30 of every minute"),
        ("30 */5 * * * *", "at second 30 of every 5th minute"),
        ("*/10 5 * * * *", "every 10 seconds of minute 5 of every hour"),
        ("* * * * *", "every minute"),
        ("*/5 * * * 1-5", "every 5 minutes, Monday to Friday"),
        ("*/7 * * * *", "every 7 minutes from minute 0 to 56 of every hour"),
        ("5/15 * * * *", "at minutes 5, 20, 35 and 50 of every hour"),
        ("*/15 9-17 * * *", "every 15 minutes from 09:00 to 17:59"),
        ("*/15 */2 * * *", "every 15 minutes of every 2nd hour"),
        ("@hourly", "every hour"),
        ("7 * * * *", "at minute 7 of every hour"),
        ("0 */2 * * *", "every 2 hours"),
        ("30 9-17 * * *", "every hour from 09:30 to 17:30"),
        ("0 9 * * 1-5", "at 09:00, Monday to Friday"),
        ("0 9 * * 0,6", "at 09:00 on Saturday and Sunday"),
        ("0 9 * 6-8 *", "at 09:00 every day in June to August"),
        ("@yearly", "at 00:00 on the 1st of January"),
        ("0 0 1,L * *", "at 00:00 on the 1st and the last day of the month"),
        ("0 0 */2 * *", "at 00:00 on every 2nd day from the 1st to the 31st of the month"),
        ("0 0 L-2 * *", "at 00:00 on the 3rd-to-last day of the month"),
        ("0 0 LW * *", "at 00:00 on the last weekday of the month"),
        ("0 0 15W * *", "at 00:00 on the weekday nearest the 15th of the month"),
        ("0 0 * * FRI#2,1L", "at 00:00 on the 2nd Friday and the last Monday of the month"),
        ("0 0 13 * FRI", "at 00:00 on the 13th of the month and on Friday"),
        ("0 0 1-7 * */7", "at 00:00 on the 1st to the 7th of the month, but only on Sunday"),
        ("0 0 1-31 * FRI", "at 00:00 every day"),
        ("@every 1h", "every hour"),
        ("@every 90s", "every 1 minute 30 seconds"),
        ("@between 3s 8s", "3 seconds to 8 seconds after each run ends"),
        ("@manual", "only when triggered"),
    ],
)
def test_describe(expr, words):
    assert parse_schedule(expr).describe() == words
