import pytest

from cronkit.durations import span
from cronkit.launch.options import RunOptions
from tests.support import free_port


def test_version_and_help(cronkit):
    assert cronkit("--version").out.startswith("cronkit 0.")
    assert cronkit("tasks", "--help").code == 0
    assert cronkit().code == 2


def test_with_no_store_status_says_so_and_creates_none(cronkit, tmp_path):
    code, out, err = cronkit("status")
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert "--url" in err
    assert not list(tmp_path.iterdir())


def test_no_error_shows_a_password(cronkit):
    url = f"redis://:hunter2@127.0.0.1:{free_port()}"
    outcomes = [cronkit("status", "--url", url), cronkit("history", "billing", url), cronkit(url)]
    assert [(one.code, one.err.count("\n")) for one in outcomes] == [(1, 1), (2, 1), (2, 1)]
    assert "hunter2" not in str(outcomes)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["stauts"], "status"),
        (["status", "--jsn"], "--json"),
        (["status", "--url", ""], "url is ''"),
        (["status", "--watch", "--check"], "--watch"),
        (["history"], "JOB"),
        (["next", "0 0 30 2 *"], "30"),
        (["next", "@daily", "-n", "0"], "from 1"),
        (["next", "@daily", "--tz", "Paris"], "Europe/Paris"),
        (["next", "@daily", "--after", "1230"], "date and time"),
        (["next", "@daily", "--after", "2030-02-30"], "date and time"),
        (["next", "@daily", "--after", "2030-01-01/2030-02-01"], "date and time"),
        (["next", "@daily", "--after", "2030-03-31 02:30", "--tz", "Europe/Paris"], "skip"),
        (["run", "jobs", "--grace", "soon"], "--grace"),
        (["run", "jobs", "--processes", "0"], "--processes"),
        (["run", "jobs", "--log-format", "xml"], "xml"),
    ],
)
def test_bad_usage_is_one_line(cronkit, args, cause):
    code, out, err = cronkit(*args)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert cause in err


def test_next(cronkit):
    args = ["next", "0 2 * * *", "--tz", "Europe/Paris", "--after", "2030-01-01", "-n", "2"]
    assert cronkit(*args, "--json").json == ["2030-01-01T01:00:00Z", "2030-01-02T01:00:00Z"]
    assert cronkit(*args).out.startswith("At 02:00 every day (Europe/Paris)\n  Tue 2030-01-01 02:00:00 CET")
    assert cronkit("next", "@manual").out == "Only when triggered\n"


def test_a_repeated_hour_means_its_first_pass(cronkit):
    args = ["next", "* * * * *", "--tz", "Europe/Paris", "--after", "2030-10-27 02:30", "-n", "1", "--json"]
    assert cronkit(*args).json == ["2030-10-27T00:31:00Z"]


def test_spans():
    spans = [span(seconds) for seconds in (0, 0.034, 1.24, 9.99, 59.9, 61, 3725, 90_000, 1_000_000)]
    assert spans == ["<1ms", "34ms", "1.2s", "10s", "59s", "1m1s", "1h2m", "1d1h", "11d"]


def test_run_hands_its_options_to_the_launcher(cronkit, monkeypatch):
    given = []
    monkeypatch.setattr("cronkit.launch.serve.serve", lambda options: given.append(options) or 3)
    for more in ([], ["--grace", "1m", "--once", "--only", "a", "--only", "b", "--log-format", "json"]):
        with pytest.raises(SystemExit, match="3"):
            cronkit("run", "jobs:app", *more)
    changed = RunOptions("jobs:app", grace=60_000, once=True, only=("a", "b"), log_format="json")
    assert given == [RunOptions("jobs:app"), changed]
