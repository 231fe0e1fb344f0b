"""`app.tasks`: work that is scheduled while the program runs."""

import builtins
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, Unpack

import msgspec

from cronkit.client.checks import LONGEST_REASON, check_count, check_text
from cronkit.client.store_settings import StoreSettings
from cronkit.client.tasks import startup
from cronkit.client.tasks.options import (
    LONGEST_KEY,
    AddOptions,
    Statuses,
    Tags,
    read_cursor,
    read_filter,
    read_key,
    read_new_task,
    read_statuses,
    write_cursor,
)
from cronkit.client.tasks.results import TaskInfo, TaskPage
from cronkit.definitions.definition import check_name
from cronkit.definitions.handler import Call
from cronkit.definitions.registry import Registry
from cronkit.durations import Duration, to_ms
from cronkit.errors import StoreUnavailable, UsageError
from cronkit.policy.events import Cancel
from cronkit.policy.records import Record
from cronkit.storage.access import apply, store_time
from cronkit.storage.adding import Adder, NewTask, add_tasks
from cronkit.storage.layout import digest, key_of, split_status_label, unique_key
from cronkit.storage.pointers import follow, read_tasks
from cronkit.storage.pruning import prune_page
from cronkit.storage.retrying import retry_task
from cronkit.storage.rows import batches
from cronkit.storage.runners import read_fleet
from cronkit.storage.search import FINISHED, Filter, count_by_label, count_tasks, find_tasks
from cronkit.stores import BATCH
from cronkit.worker.current import current

if TYPE_CHECKING:
    from cronkit.worker.protocol import Start

LARGEST_PAGE = 1000
_MOST_SEARCHES = 20


class Tasks:
    """Any process may make these calls: they need the store, and not the handlers.

    The filters `status` (one or several), `name` and `tags` must all match.
    """

    def __init__(self, registry: Registry, settings: StoreSettings) -> None:
        self._registry, self._settings = registry, settings
        self._counting_calls = threading.Lock()

    def add(self, name: str | Call, **options: Unpack[AddOptions]) -> str:
        """Store a task for the handler `name`, and return its id. With no `at`, `delay` or `cron` it is due now.

        If one of the handler's unfinished tasks has the same `key`, the id is that task's.
        """
        new = read_new_task(self._registry, {**options, "name": name})
        return self._add([new], startup.scope(), _running_attempt())[0]

    def add_many(self, tasks: Iterable[Mapping[str, Any] | Call]) -> builtins.list[str]:
        """Like `add` for each mapping of `name` and its options. All are checked before any is stored."""
        if isinstance(tasks, Mapping | str | Call) or not isinstance(tasks, Iterable):
            raise UsageError(f'add_many got {tasks!r:.80}: give a list of mappings, as in [{{"name": "remind"}}]')
        new_tasks = [self._read_item(index, item) for index, item in enumerate(tasks)]
        return self._add(new_tasks, startup.scope(), _running_attempt()) if new_tasks else []

    def _read_item(self, index: int, item: object) -> NewTask:
        try:
            if type(item) is dict or isinstance(item, Mapping):
                return read_new_task(self._registry, item)
            if isinstance(item, Call):
                return read_new_task(self._registry, {"name": item})
            raise UsageError(f'It is {item!r:.80}: give a mapping such as {{"name": "remind"}}')
        except UsageError as error:
            raise type(error)(f"Nothing was stored, because of item {index}. {error}") from None

    def add_within_run(
        self,
        run_id: str,
        calls: Counter[str],
        name: str | Call,
        options: Mapping[str, Any],
        start: "Start | None" = None,
    ) -> str:
        """`ctx.add_task`. `calls` counts one attempt's calls, so that the next attempt's get the same ids back."""
        return self._add([read_new_task(self._registry, {**options, "name": name})], (run_id, calls), start)[0]

    def _add(
        self, new_tasks: builtins.list[NewTask], scope: startup.Scope | None, start: "Start | None"
    ) -> builtins.list[str]:
        """Code that runs again in the same scope finds the tasks that it added the first time."""
        adder = Adder(start.key, start.fence) if start and start.args is not None else None
        if scope is None:
            return add_tasks(self._settings.store, new_tasks, adder)
        token, calls = scope
        contents = [_content(new) for new in new_tasks]
        with self._counting_calls:
            for new, content in zip(new_tasks, contents, strict=True):
                calls[content] += 1
                new.origin = digest(token, content, calls[content])
            reached = {content: calls[content] for content in contents}
        try:
            return add_tasks(self._settings.store, new_tasks, adder)
        except StoreUnavailable:
            with self._counting_calls:  # They may have been stored, so the same call again must find them.
                calls.subtract([content for content in contents if calls[content] == reached[content]])
            raise

    def get(self, id: str | None = None, key: str | None = None, *, name: str | None = None) -> TaskInfo | None:
        """`get(id)`, or `get(name, key)` for the task that last had that key. None if there is no such task."""
        if key is not None and name is None:
            id, name = None, id
        if id is not None and name is None:
            records = self._by_id(id)
        elif id is None and name is not None and key is not None:
            records = self._by_key([name], key)
        else:
            raise UsageError("Give a task's id, or its handler's name together with its key")
        return self._describer()(records[0]) if records else None

    def list(
        self, *, status: Statuses | None = None, name: str | None = None, tags: Tags | None = None
    ) -> Iterator[TaskInfo]:
        """The matching tasks, fetched as the iterator advances. One that changes meanwhile may come twice."""
        found = find_tasks(self._settings.store, read_filter(status, name, tags))
        describe = self._describer()
        return (describe(record) for _, record in found)

    def page(
        self,
        *,
        status: Statuses | None = None,
        name: str | None = None,
        tags: Tags | None = None,
        limit: int = 50,
        cursor: str | None = None,
    ) -> TaskPage:
        """One page of `list`. Its `cursor` gets the next."""
        check_count(limit, "limit", LARGEST_PAGE)
        wanted = read_filter(status, name, tags)
        start = None if cursor is None else read_cursor(cursor, wanted)
        page_size = BATCH if wanted.tags else min(limit + 1, BATCH)
        found = [*islice(find_tasks(self._settings.store, wanted, start, page_size), limit + 1)]
        describe = self._describer()
        following = write_cursor(found[limit][0]) if len(found) > limit else None
        return TaskPage([describe(record) for _, record in found[:limit]], following)

    def count(self, *, status: Statuses | None = None, name: str | None = None, tags: Tags | None = None) -> int:
        """How many tasks match."""
        return count_tasks(self._settings.store, read_filter(status, name, tags))

    def cancel(
        self,
        id: str | None = None,
        *,
        name: str | None = None,
        key: str | None = None,
        tags: Tags | None = None,
        reason: str | None = None,
    ) -> int:
        """Cancel the unfinished tasks that match everything given, aborting those that run. Return how many."""
        event = Cancel("cancelled on request" if reason is None else check_text(reason, "reason", LONGEST_REASON))
        # Each comes again, for a task that moves from one to the other while the search is under way.
        wanted = read_filter(None, name, tags)._replace(statuses=("pending", "running") * 2)
        if id is None and key is None and name is None and not wanted.tags:
            raise UsageError("An empty filter would cancel every task: give an id, a name, a key or tags")
        total = 0
        for _ in range(_MOST_SEARCHES):
            count, may_have_added = self._cancel_each(self._to_cancel(id, key, wanted), wanted, event)
            total += count
            if not may_have_added:
                break
        return total

    def _to_cancel(self, id: str | None, key: str | None, wanted: Filter) -> Iterable[Record]:
        if id is not None:
            return [record for record in self._by_id(id) if record.task and key in (None, record.task.key)]
        if key is not None:
            labels = count_by_label(self._settings.store, wanted.statuses, wanted.name)
            return self._by_key({split_status_label(label)[1] for label in labels}, key)
        return (record for _, record in find_tasks(self._settings.store, wanted))

    def _cancel_each(self, records: Iterable[Record], wanted: Filter, event: Cancel) -> tuple[int, bool]:
        """How many it cancelled, and whether one had begun, and so may have added a task behind the search."""
        keys = (key_of(one) for one in records if wanted.matches(one) and one.task and one.task.cancel_reason is None)
        count, any_has_begun = 0, False
        for batch in batches(keys):
            for stored, changed in apply(self._settings.store, set(batch), event, wanted.matches).values():
                count, any_has_begun = count + changed, any_has_begun or stored.record.fence > 0
        return count, any_has_begun

    def retry(self, id: str) -> bool:
        """Give a task another go, now. False if there is nothing to retry: it is running, due or yet to be tried.

        Raises `UsageError` if it succeeded, or if another unfinished task now has its key.
        """
        return retry_task(self._settings.store, check_text(id, "id", LONGEST_KEY))

    def prune(self, status: Statuses | None = None, older_than: Duration = 0) -> int:
        """Delete the finished tasks, or those with this status, that ended at least this long ago. Return how many."""
        statuses, age = read_statuses(status, FINISHED), to_ms(older_than, "older_than")
        store = self._settings.store
        until = max(store_time(store) - age, 0)
        total = 0
        for label in count_by_label(store, statuses, None):
            start = None
            while True:
                count, start = prune_page(store, label, until, start)
                total += count
                if start is None:
                    break
        return total

    def _by_id(self, id: str) -> builtins.list[Record]:
        return [
            stored.record for stored in read_tasks(self._settings.store, [check_text(id, "id", LONGEST_KEY)]).values()
        ]

    def _by_key(self, names: Iterable[str], key: str) -> builtins.list[Record]:
        key, pointers = read_key(key), []
        for name in names:
            check_name(name)
            pointers.append(unique_key(str.__str__(name), key))
        return [stored.record for _, stored in follow(self._settings.store, pointers).values() if stored]

    def _describer(self) -> Callable[[Record], TaskInfo]:
        store = self._settings.store
        return partial(TaskInfo.of, fleet=read_fleet(store, store_time(store), with_jobs=False))


def _running_attempt() -> "Start | None":
    return execution.start if (execution := current.get()) and not execution.is_over else None


def _content(new: NewTask) -> str:
    """Times are left out, since code that computes them again gets different ones."""
    content = [new.name, msgspec.json.decode(new.args), new.tags, new.key, new.plan.schedule]
    return digest(msgspec.json.encode(content, order="sorted"))
