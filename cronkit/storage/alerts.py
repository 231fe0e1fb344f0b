"""Alerts that have yet to be delivered. Each has a row for each channel, listed under the runner that sees to it."""

from msgspec.structs import replace

from cronkit.policy.alerts import Channel, EventData, LastPost
from cronkit.storage.layout import ALERTS
from cronkit.storage.rows import encode, load_as, new_row
from cronkit.storage.task_ids import new_ids
from cronkit.stores import Row, Store, Write

_POSTED = ALERTS + "posted"


def channel_prefix(channel: Channel) -> str:
    """With a runner's id, it makes a label."""
    return f"{ALERTS}{channel}:"


def alert_row(label: str, alert: EventData, now: int) -> Row:
    return new_row("alert:" + new_ids(1, now)[0], encode(alert), ((label, now),))


def arose_at(row: Row) -> int:
    return row.labels[0][1]


def handed_over(row: Row, alert: EventData, label: str) -> Row:
    return new_row(row.key, encode(replace(alert, handovers=alert.handovers + 1)), ((label, arose_at(row)),))


def read_last_post(store: Store, name: str) -> tuple[int, Row | None, LastPost | None]:
    """The store's time, and what the alert URL was last told of this job or handler, with its row."""
    stamp, (row,) = store.read(["posted:" + name])
    return int(stamp.now), row, load_as(LastPost, row.body) if row else None


def save_last_post(store: Store, name: str, old: Row | None, post: LastPost) -> None:
    """If another runner posts at the same moment, its post stands."""
    new = new_row("posted:" + name, encode(post), ((_POSTED, post.at),))
    store.swap([Write(new.key, old, new)])
