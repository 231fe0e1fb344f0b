"""Storing attempts' output: a few times a second while they run, and at once when they end."""

from itertools import islice

from cronkit.ledger.layout import log_key
from cronkit.ledger.rows import batches, encode, new_row
from cronkit.ledger.transcripts import Text, Transcript, merge, transcripts_in
from cronkit.runner.clock import NEVER, uptime
from cronkit.runner.link import Link
from cronkit.runner.messages import Start
from cronkit.stores import Write

_INTERVAL = 250
_ROWS_AT_ONCE = 100


class Scribe:
    def __init__(self, link: Link) -> None:
        self.save_at = NEVER
        self._link = link
        self._unsaved: dict[str, dict[int, Transcript]] = {}

    def note(self, start: Start, text: Text, *, final: bool) -> None:
        transcript = Transcript(start.fence, start.tick, start.attempt, text)
        self._unsaved.setdefault(log_key(start.key), {})[start.fence] = transcript
        self.save_at = min(self.save_at, 0 if final else uptime() + _INTERVAL)

    def save(self) -> None:
        keys, writes = list(islice(self._unsaved, _ROWS_AT_ONCE)), []
        for key, old in zip(keys, self._link.read(keys), strict=True):
            body = encode(merge(transcripts_in(old), self._unsaved[key].values()))
            writes.append(Write(key, old, new_row(key, body)))
        for batch in batches(writes, lambda write: len(write.new.body) if write.new else 0):
            refused = self._link.swap(batch)
            for write in batch:
                if write.key not in refused:
                    del self._unsaved[write.key]
        if not self._unsaved:
            self.save_at = NEVER
