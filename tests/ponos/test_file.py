import json

import pytest

from cronkit import UsageError
from cronkit.sources.ponos import load_file

HEAD = "[schedule.report]\n"
ENTRY = f"{HEAD}period = '0 30 2 * * MON'\njob = 'ReportJob'\n"


def only_job(path):
    [job] = load_file(path).check().jobs
    return job


def refusal(path):
    with pytest.raises(UsageError) as error:
        load_file(path)
    assert str(error.value).startswith(str(path))
    assert "hunter2" not in str(error.value)
    return str(error.value)


def test_the_defaults(write):
    job = only_job(write(ENTRY, driver="sidekiq"))
    assert job.tz == "UTC"
    assert job.payload == {
        "class": "ReportJob",
        "args": [],
        "queue": "default",
        "retry": False,
        "jid": "0" * 24,
        "created_at": job.next_run_at.timestamp(),
        "enqueued_at": job.next_run_at.timestamp(),
    }


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("MON", "mon").replace("0 30", " 0\t30"),
        lambda text: text.replace("period", "Period").replace("[redis]", "[REDIS]").replace("sidekiq", "Sidekiq"),
        lambda text: text.replace("period = '0 ", "cron = '"),
        lambda text: text + "queue = ''",
    ],
)
def test_files_as_people_save_them(write, change):
    path = write(ENTRY)
    expected = only_job(path)
    path.write_bytes(change(path.read_text()).encode())
    assert (only_job(path).payload, only_job(path).description) == (expected.payload, "at 02:30 on Monday")


@pytest.mark.parametrize(
    ("args", "arguments"),
    [
        ("[2025-01-31, [07:30:00]]", ["2025-01-31", ["07:30:00"]]),
        ("[2025-01-31T07:30:00Z, 2025-01-31 07:30:00]", ["2025-01-31T07:30:00+00:00", "2025-01-31T07:30:00"]),
        ("[{ A = 1 }, 2]", [{"A": 1}, 2]),
        ("{ A = { b = 1 } }", [{"A": {"b": 1}, "_aj_ruby2_keywords": ["A"]}]),
        ("[{ _aj_globalid = 'gid://shop/User/1' }]", [{"_aj_globalid": "gid://shop/User/1"}]),
    ],
)
def test_arguments(write, args, arguments):
    assert only_job(write(f"{ENTRY}args = {args}")).payload["args"][0]["arguments"] == arguments


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        (ENTRY + "queu = 'low'", ["'queu'", "Did you mean 'queue'?"]),
        (ENTRY.replace("job", "jobs"), ["Did you mean 'job'?"]),
        (ENTRY + "kwargs = { a = 1 }", ["Did you mean 'args'?"]),
        (ENTRY + "JOB = 'Other'", ["job is given twice"]),
        (HEAD + "period = '@daily'", ["job is missing"]),
        (ENTRY.replace("ReportJob", "report_job"), ["'report_job'", "Ruby class"]),
        (HEAD + "job = 'A'", ["period is missing"]),
        (HEAD + "job = 'A'\nperiod = 5", ["period must be text"]),
        (HEAD + "job = 'A'\nperiod = '30 2 * * *'", ['"0 30 2 * * *" runs at 02:30', '"30 2 * * * *" runs']),
        (HEAD + "job = 'A'\nperiod = '0 2 * * MON'", ['"0 0 2 * * MON" runs', "month"]),
        (HEAD + "job = 'A'\nperiod = '0 0 25 * * *'", ["hour", "25"]),
        (ENTRY + "cron = '@daily'", ["both period and cron"]),
        (ENTRY + "tz = 'Europe/Pariss'", ["Europe/Paris'"]),
        (ENTRY + "queue = ' '", ["queue must be text"]),
        (ENTRY + "retry = 'false'", ["without quotes"]),
        (ENTRY + "retry = -1", ["retry is -1"]),
        (ENTRY + "args = 'a'", ["args must be a list"]),
        (ENTRY + "args = [{ a = nan }]", ["nan", "JSON"]),
        (ENTRY + "args = " + "[" * 100 + "]" * 100, ["nested"]),
        ("[[schedule.report]]\njob = 'A'", ["single brackets"]),
    ],
)
def test_a_bad_entry(write, entry, words):
    message = refusal(write(entry))
    assert [word for word in ["[schedule.report]", *words] if word not in message] == []


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("sidekiq-activejob", "sidekiq_activejob", "Did you mean 'sidekiq-activejob'?"),
        ("driver =", "#", "driver is missing"),
        ("schedule.", "schedules.", "Did you mean 'schedule'?"),
        (ENTRY, "[schedule]", "no entries"),
        (ENTRY, ENTRY + ENTRY, "line 7"),
        ("schedule.report", "schedule.''", "printable"),
        ("url", "uri", "[redis]: there is no key 'uri'. Did you mean 'url'?"),
        ("[redis]\nurl", "redis", "[redis]: it must be a table"),
        ("redis://", "postgresql://", "redis://[USER"),
        ("redis://", "redis+cluster://", "Cluster"),
        (":1'", ":1", "not valid TOML"),
    ],
)
def test_a_bad_file(write, old, new, words):
    path = write(ENTRY, "redis://:hunter2@127.0.0.1:1")
    path.write_text(path.read_text().replace(old, new))
    assert words in refusal(path)


def test_an_unreadable_file(write, tmp_path):
    assert "No such file" in refusal(tmp_path / "absent.toml")
    path = write(ENTRY)
    path.write_text(path.read_text(), encoding="utf-16")
    assert "save it as UTF-8" in refusal(path)


def test_the_file_names_the_store_unless_one_is_given(write, monkeypatch):
    path = write(ENTRY, "redis://127.0.0.1:1/3")
    assert load_file(path).address()[0] == "redis://127.0.0.1:1/3"
    monkeypatch.setenv("CRONKIT_URL", "memory://")
    assert load_file(path).address()[0] == "memory://"
    monkeypatch.setenv("CRONKIT_URL", "")
    with pytest.raises(UsageError, match="empty"):
        load_file(path).address()


def test_check_prints_the_push(fleet, write):
    write(ENTRY + 'queue = "low"\nargs = ["\\u001b[2J\\u009b"]', "redis://:hunter2@127.0.0.1:1")
    [job] = fleet.json("check", "ponos.toml")["jobs"]
    assert (job["place"], job["payload"]["wrapped"]) == ("ponos.toml, [schedule.report]", "ReportJob")
    text = fleet.cli("check", "ponos.toml").stdout
    assert json.loads(text.partition("LPUSH queue:low ")[2].splitlines()[0]) == job["payload"]
    assert text.replace("\n", "").isprintable()
    assert "hunter2" not in text + json.dumps(job)


def test_one_bad_entry_stops_the_run_before_any_push(fleet, write, redis_server):
    write(f"[schedule.good]\nperiod = '* * * * * *'\njob = 'A'\n{ENTRY}queu = 'low'", redis_server.url)
    result = fleet.cli("run", "ponos.toml")
    assert result.returncode == 2
    assert "ponos.toml, [schedule.report]: there is no key 'queu'" in result.stderr
    assert "Traceback" not in result.stderr
    assert redis_server.call("DBSIZE") == 0
