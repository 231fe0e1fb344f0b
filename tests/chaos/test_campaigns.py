"""Short campaigns. A failing one leaves its evidence in the test's folder."""

import pytest

from tests.chaos.__main__ import main
from tests.chaos.campaign import Campaign, Settings

SHORT = {"seed": 1, "replicas": 3, "rate": 6}


@pytest.mark.parametrize(
    ("store", "faults", "only"),
    [
        ("redis", 22, ()),
        ("sentinel", 5, ("failover-frozen", "blackhole-link", "cut-link", "stop-coordinator", "kill-worker")),
        ("sqlite", 14, ()),
        ("postgresql", 12, ()),
        ("mysql", 12, ()),
    ],
    ids=["redis", "sentinel", "sqlite", "postgresql", "mysql"],
)
def test_no_promise_is_broken(store, faults, only, tmp_path):
    result = Campaign(Settings(store, faults, **SHORT, only=only), tmp_path / store).run()

    assert [str(violation) for violation in result.violations] == []
    assert result.faults.total() == faults


# A sabotaged campaign goes on until its first violation, so a busy machine makes it longer and no less sure.


def test_without_the_guard_a_frozen_runners_jobs_overlap(tmp_path):
    settings = Settings("sqlite", 1000, **SHORT, seconds=120, only=("stop-coordinator",), sabotage="guard")

    result = Campaign(settings, tmp_path / "sqlite").run()

    assert "overlap" in {violation.rule for violation in result.violations}


def test_without_their_own_processes_jobs_are_at_their_neighbours_mercy(tmp_path):
    settings = Settings("sqlite", 1000, **SHORT, seconds=120, only=("skew-clock",), sabotage="own-processes")

    result = Campaign(settings, tmp_path / "sqlite").run()

    assert "neighbour" in {violation.rule for violation in result.violations}


def test_without_the_version_check_the_command_fails_and_keeps_its_evidence(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    code = main(
        [
            "--sabotage",
            "version-check",
            "--only",
            "delay-link",
            "--faults",
            "1000",
            "--seconds",
            "120",
            "--replicas",
            "3",
            "--seed",
            "1",
        ]
    )

    assert code == 1
    (evidence,) = tmp_path.glob("cronkit-chaos-*")
    assert str(evidence) in capsys.readouterr().out
    rules = {line.partition(":")[0] for line in (evidence / "violations.txt").read_text().splitlines()}
    assert rules & {"tick twice", "overlap", "fence"}
    assert (evidence / "redis" / "marks.jsonl").stat().st_size
