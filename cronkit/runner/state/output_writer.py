"""Storing attempts' output: a few times a second while they run, and at once when they end."""

from itertools import islice

from cronkit.runner.state.connection import StoreConnection
from cronkit.storage.layout import log_key
from cronkit.storage.output import AttemptOutput, Text, merge, outputs_in
from cronkit.storage.rows import batches, encode, new_row
from cronkit.stores import Write
from cronkit.uptime import NEVER, uptime
from cronkit.worker.protocol import Start

_INTERVAL = 250
_ROWS_AT_ONCE = 100


class OutputWriter:
    def __init__(self, connection: StoreConnection) -> None:
        self.save_at = NEVER
        self._connection = connection
        self._unsaved: dict[str, dict[int, AttemptOutput]] = {}

    def add(self, start: Start, text: Text, *, final: bool) -> None:
        output = AttemptOutput(start.fence, start.tick, start.attempt, text)
        self._unsaved.setdefault(log_key(start.key), {})[start.fence] = output
        self.save_at = min(self.save_at, 0 if final else uptime() + _INTERVAL)

    def save(self) -> None:
        keys, writes = list(islice(self._unsaved, _ROWS_AT_ONCE)), []
        for key, old in zip(keys, self._connection.read(keys), strict=True):
            body = encode(merge(outputs_in(old), self._unsaved[key].values()))
            writes.append(Write(key, old, new_row(key, body)))
        for batch in batches(writes, lambda write: len(write.new.body) if write.new else 0):
            refused = self._connection.swap(batch)
            for write in batch:
                if write.key not in refused:
                    del self._unsaved[write.key]
        if not self._unsaved:
            self.save_at = NEVER
