"""The loop that joins the store, the policy and the workers. It runs on one thread, and runs no user code.

Each part owns its state, and none calls the coordinator. What other threads learn comes through the inbox, and what a
part learns in the middle of a step comes through the findings. The loop acts on both between steps.
"""

import logging
from collections.abc import Container, Iterable, Iterator
from enum import Enum, auto

from cronkit.durations import SECOND
from cronkit.errors import CronkitError
from cronkit.policy.attempts import held_run, lease_end
from cronkit.policy.deploys import LONGEST_DEPLOY
from cronkit.policy.events import HandBack
from cronkit.policy.records import Record
from cronkit.runner.events import Observer, ReportQueue
from cronkit.runner.findings import DataLoss, Findings
from cronkit.runner.inbox import Inbox
from cronkit.runner.processes.active import ActiveAttempts
from cronkit.runner.processes.attempt import ActiveAttempt
from cronkit.runner.processes.handle import Worker, WorkerExited, WorkerPrinted, WorkerSent
from cronkit.runner.processes.pool import Demand, WorkerPool
from cronkit.runner.processes.scaler import Scaler
from cronkit.runner.processes.supervisor import Supervisor
from cronkit.runner.reporting.alert_posts import AlertPosted
from cronkit.runner.reporting.delivery import Delivery
from cronkit.runner.reporting.health import HealthFile
from cronkit.runner.scheduling.burst import Burst
from cronkit.runner.scheduling.due_jobs import DueJobs
from cronkit.runner.scheduling.due_tasks import DueTasks
from cronkit.runner.scheduling.leases import Leases
from cronkit.runner.scheduling.throttle import Throttle
from cronkit.runner.state.cleanup import Cleanup
from cronkit.runner.state.connection import FatalErrors, ListenerFailed, NoticesMissed, ProbeEnded, StoreConnection
from cronkit.runner.state.data_loss import Restorer
from cronkit.runner.state.heartbeat import HEARTBEAT_INTERVAL, Heartbeat, new_runner
from cronkit.runner.state.job_sync import JobSync
from cronkit.runner.state.output_writer import OutputWriter
from cronkit.runner.state.ownership import Ownership
from cronkit.runner.state.peers import Peers
from cronkit.runner.state.record_cache import RecordCache
from cronkit.runner.state.result_writer import ResultWriter
from cronkit.runner.store_clock import StoreClock
from cronkit.runner.workload import Workload
from cronkit.storage.layout import JOB
from cronkit.storage.notices import Notice
from cronkit.stores import Store
from cronkit.uptime import NEVER, uptime
from cronkit.worker import family
from cronkit.worker.protocol import (
    CanFork,
    CannotFork,
    Cleared,
    Detached,
    Done,
    FromWorker,
    HooksCalled,
    LoadFailed,
    Manifest,
    Output,
    ProgressUpdate,
    Ready,
    SignalAborted,
    Spec,
    Stack,
    Stopping,
    Undeclared,
    Warn,
)

log = logging.getLogger("cronkit")

_WORKERS_AHEAD = 30 * SECOND


class Mode(Enum):
    SERVE = auto()
    """Claim whatever falls due, and start workers ahead of it."""
    LOAD = auto()
    """Read the records afresh and store new jobs, but claim nothing."""
    RUN_DUE = auto()
    """Claim only what was due when this mode began."""
    DRAIN = auto()
    """Claim nothing, and see the running attempts to their end."""


class Coordinator:
    def __init__(
        self,
        store: Store,
        manifest: Manifest,
        pool: WorkerPool,
        inbox: Inbox,
        observers: Iterable[Observer],
        *,
        concurrency: int = 1000,
        only: Iterable[str] = (),
        once: bool = False,
        fatal: FatalErrors = (),
        clock: StoreClock | None = None,
        alert_url: str | None = None,
    ) -> None:
        """`fatal` errors are raised if the store has never been reached. With `once`, all are."""
        self.mode = Mode.SERVE
        self.cutoff = 0
        """The store's time when `RUN_DUE` last began."""
        self.is_idle = False
        """The last turn found the store up and nothing to do in it."""
        self.pool, self.inbox, self.clock = pool, inbox, clock or StoreClock()
        self._concurrency, self._heartbeat_at = concurrency, 0.0
        self._lacks_code = False
        self._load_failure: str | None = None
        self._findings = findings = Findings()
        me = new_runner(manifest.app, once=once)

        self._scaler = Scaler(pool, has_hooks=bool(set(manifest.hooks) - {"startup", "shutdown"}))
        self.health = HealthFile(store.name, manifest.namespace) if not once and self.clock.is_real else None
        self.connection = StoreConnection(store, self.clock, inbox, findings, me.id, CronkitError if once else fatal)
        self.heartbeat = Heartbeat(self.connection, me)
        self.delivery = Delivery(self.connection, pool, inbox, me, manifest, alert_url, self.heartbeat.names)
        self.reports = ReportQueue([*self.delivery.observers, *observers])
        self.output = OutputWriter(self.connection)
        self.cache = RecordCache(self.connection, me.id, self.reports, findings, self.delivery.channels)
        self.results = ResultWriter(self.cache, findings)
        self.active = ActiveAttempts(pool, self.clock, self.results, self.output)
        self.supervisor = Supervisor(pool, self.active, self.results)
        self._peers = Peers(store, me)
        self._leases = Leases(self.cache, self.supervisor, self.clock, self.reports)
        self.throttle = throttle = Throttle(self.connection, self.supervisor, self.heartbeat)
        self.jobs = DueJobs(self.cache, self._leases, throttle, pool, self._peers, me.id)
        self.tasks = DueTasks(self.connection, self.cache, self._leases, throttle, pool, self._peers, findings, me.id)
        self._burst = Burst(self.jobs)
        self._job_sync = JobSync(self.cache, self._peers, self.jobs.plans, me)
        self._restorer = Restorer(self.connection, self.cache, me.id)
        self._cleanup = Cleanup(store, self._peers, me, self.jobs.plans)
        self._ownership = Ownership(store, self._peers, me, manifest)
        self._workload = Workload(self.jobs, self.tasks, self.cache, self.heartbeat)

        self._declare(manifest.specs, set(only))

    def enter(self, mode: Mode) -> None:
        self.mode = mode
        if mode is Mode.LOAD:
            self._mark_all_stale()
        elif mode is Mode.RUN_DUE:
            self.cutoff = self.clock.now()
        elif mode is Mode.DRAIN:
            self._scaler.expect((), ())
            self._scaler.wants_spare = False
            if self.supervisor.attempts:
                self.heartbeat.mark_draining()

    def next_due(self) -> float:
        return min(self.jobs.first(), self.tasks.first())

    # One turn of the loop.

    def turn(self, until: float = NEVER) -> None:
        """Do the most urgent work. If there is none, sleep, until the uptime `until` at the latest."""
        self.wait(min(self.work(), until))

    def work(self) -> float:
        """Do the most urgent work, and return the uptime at which there will be more."""
        self.supervisor.enforce_deadlines()
        local, now, blocked = uptime(), self.clock.now(), Demand()
        if is_heartbeat := local >= self._heartbeat_at:
            self._on_heartbeat(local)
        busy = self._use_store(local, now, blocked)
        self.is_idle = self.connection.up and not busy and local >= self.connection.quiet_until
        if not (in_burst := self._in_burst(now)):
            self.reports.flush_if_due(local)
        if busy and not (blocked or is_heartbeat or local >= min(self.pool.wake_at, self._scaler.wake_at)):
            return 0
        if self.mode is Mode.SERVE:
            self._scaler.expect(self.jobs.expected(now + _WORKERS_AHEAD), self.tasks.expected())
        if blocked.is_over_budget:
            self.supervisor.make_room()
        self._scaler.resize(blocked)
        self.pool.kill_overdue()
        return 0 if busy else self._next_work(local, now, in_burst)

    def _on_heartbeat(self, local: float) -> None:
        self._heartbeat_at = local + HEARTBEAT_INTERVAL
        self.heartbeat.request()
        self.tasks.mark_stale()
        self.delivery.mark_stale()
        self.cache.mark_uncertain_stale()
        if self.health and (self.pool.cannot_boot or self._lacks_code):
            self.health.remove()
        elif self.health:
            self.health.touch()

    def _use_store(self, local: float, now: int, blocked: Demand) -> bool:
        """Returns whether there was anything to do."""
        if not self.connection.up:
            self.connection.probe(self.heartbeat.test_write)
            return False
        try:
            if self._urgent_step():
                return True
            busy = False
            for _ in self._ordinary_steps(local, now, blocked):
                busy = True
                self._act_on_findings()
                if not self.cache.restoring and uptime() >= self._leases.renew_at:
                    self._leases.renew()  # On a slow store, a whole turn can outlast a lease.
                    self._act_on_findings()
                if self.cache.restoring:
                    break
            return busy
        except CronkitError as error:
            self.connection.failed(error)
            return False
        finally:
            self._act_on_findings()

    def _urgent_step(self) -> bool:
        """Do one piece of the work that comes before any claim. Returns whether there was any."""
        if self.cache.restoring:
            self._restorer.restore(self.jobs.lease_of)
        elif self._leases.should_renew():
            self._leases.renew()
        elif self._restorer.check_is_due:
            if self._restorer.check():
                self._findings.note_data_loss(DataLoss.WENT_BACK)
        elif self.heartbeat.is_due:
            # A runner that dies sends no notice, so while there are others they are looked at each time.
            if self.heartbeat.send() or self._peers.others or self._job_sync.overruled or self._ownership.has_others:
                self._peers.mark_stale()
        elif self._peers.is_stale:
            self._refresh_peers()
        elif self._job_sync.to_create or self._job_sync.to_redeclare:
            self._job_sync.write(self.clock.now())
        else:
            return False
        return True

    def _ordinary_steps(self, local: float, now: int, blocked: Demand) -> Iterator[None]:
        """Claims, then results, then whatever can wait. It yields after each step that had something to do."""
        active, due_by = self.active, self._due_by(now) if local >= self.connection.quiet_until else None
        # Jobs do not count tasks against the limit, so that a backlog never delays them.
        room = self._concurrency - active.running + active.tasks_running.total()
        if claimed := due_by is not None and self.jobs.claim(now, due_by, room, blocked):
            self._burst.note_claim(local)
            yield
        if reread := bool(self.cache.stale) and not (claimed and self._in_burst(now)):
            self.cache.refresh()
            yield
        if self._in_burst(now):
            return
        if self.tasks.is_stale:
            self.tasks.refresh()
        room = self._concurrency - active.running
        if due_by is not None and self.tasks.claim(due_by, room, active.tasks_running, blocked):
            claimed = True
            yield
        if local >= self.output.save_at:
            self.output.save()
            yield
        if self.results.unsaved:
            self.results.save(self.clock.now())
            yield
        elif self.jobs.unprepared and not (claimed or reread):
            self.jobs.prepare(now)
            yield
        if (due_by is not None or self.mode is Mode.DRAIN) and self.delivery.step(
            may_adopt=self.mode is not Mode.DRAIN
        ):
            yield
        # Cleanup counts the stored jobs, so this runner's must all be there first.
        all_stored = not self.cache.stale and not self._job_sync.to_create
        if self.mode in (Mode.SERVE, Mode.RUN_DUE) and all_stored and self._cleanup.step(now):
            yield

    def _due_by(self, now: int) -> int | None:
        """What is due by this time may be claimed. None if nothing may."""
        if self.mode is Mode.SERVE:
            return now
        return min(now, self.cutoff) if self.mode is Mode.RUN_DUE else None

    def _in_burst(self, now: int) -> bool:
        return (due_by := self._due_by(now)) is not None and self._burst.is_on(due_by)

    def _next_work(self, local: float, now: int, in_burst: bool) -> float:
        connection = self.connection
        times = [
            self._heartbeat_at,
            self.supervisor.wake_at,
            self.pool.wake_at,
            self._scaler.wake_at,
            connection.wake_at,
        ]
        if connection.up:
            due = min(self.jobs.first_after(now), self.tasks.first_after(now))
            times += [self._leases.renew_at, self.clock.surely_after(due)]
        if local < connection.quiet_until:
            times.append(connection.quiet_until)
        if in_burst:
            times.append(self._burst.ends_at)
        else:
            times += [self.reports.flush_at, self.output.save_at if connection.up else NEVER]
        return min(times)

    def _refresh_peers(self) -> None:
        peers, me = self._peers, self.heartbeat.me
        share, older_versions, standing = peers.share, peers.older_versions, (me.app, me.conflicts)
        peers.refresh(now := self.clock.now())
        # An older deploy takes its jobs back whenever this runner is silent, and a newer one may have been stopped.
        deploy_is_over = older_versions - peers.older_versions and now < me.started + LONGEST_DEPLOY
        if self._ownership.review(now) or deploy_is_over:
            self._cleanup.look_for_dropped_jobs()
        peers.mark_fresh()  # Only now, as nothing may be claimed before the review.
        self._workload.leave_to_others(self._ownership.left_to_others)
        if standing != (me.app, me.conflicts):
            self.heartbeat.request(in_full=True)
        if share != peers.share:
            self._findings.changed += self.cache.records
        self._job_sync.resolve(self.clock.now())

    # What the parts found during a step.

    def _act_on_findings(self) -> None:
        findings = self._findings
        while findings.unstarted_claims:
            key, fence = findings.unstarted_claims.pop()
            self.results.add(key, HandBack(fence))
        if findings.changed:
            changed, findings.changed = findings.changed, []
            for key in changed:
                self._on_record_changed(key)
        if findings.missing_jobs:
            self._job_sync.create(findings.missing_jobs)
            findings.missing_jobs.clear()
        if loss := findings.data_loss:
            findings.data_loss = DataLoss.NONE
            self._on_data_loss(emptied=loss is DataLoss.EMPTIED)
        if findings.may_have_missed_changes:
            findings.may_have_missed_changes = False
            self._resync()

    def _on_record_changed(self, key: str) -> None:
        stored, is_job = self.cache.records.get(key), key in self.jobs.plans
        record = stored.record if stored else None
        if record and is_job and self._job_sync.compare(key, record):
            self._peers.mark_stale()
        if attempt := self.supervisor.attempts.get(key):
            self._check_lock(attempt, record)
        elif key in self.results.unsaved:
            self.jobs.schedule(key, None)
        elif is_job:
            self.jobs.schedule(key, record)
        elif stored:
            self.cache.forget(key)
            if stored.record.task:
                self._restorer.remember(stored)
                self.tasks.attempt_saved(stored.record)

    def _check_lock(self, attempt: ActiveAttempt, record: Record | None) -> None:
        if attempt.has_result and (record is None or (not record.holder and lease_end(record, attempt.start.fence))):
            self._leases.watch_leftovers(attempt, record)
        elif record is None and attempt.key in self.cache.damaged:
            # Nobody can take its lock, so there is no need to kill its worker.
            self.supervisor.stop(attempt, "lost", "its stored record is damaged")
        elif not record or not (run := held_run(record, attempt.start.fence)) or run.holder != self.heartbeat.me.id:
            self.supervisor.lock_was_lost(attempt)
        elif run.abort:
            self.supervisor.stop(attempt, "aborted", run.abort)
        else:
            self._leases.watch_next_tick(attempt, record)

    def _on_data_loss(self, *, emptied: bool) -> None:
        self._restorer.begin(emptied=emptied)
        self.delivery.restore()
        self._job_sync.wait_for_peers(self.clock.now())
        self._ownership.wait_for_peers(self.clock.now())
        self.heartbeat.request(in_full=True)
        self.tasks.hold_after_data_loss(self.clock.now(), emptied=emptied)

    def _resync(self) -> None:
        """Anything may have changed unseen: the store was out of reach, notices were missed, or its clock jumped."""
        self._mark_all_stale()
        self.cache.mark_uncertain_stale()
        self._leases.renew_all_now()
        self._job_sync.wait_for_peers(self.clock.now())
        self._ownership.wait_for_peers(self.clock.now())
        self.heartbeat.request(in_full=True)
        self._restorer.request_check()

    def _mark_all_stale(self) -> None:
        self._mark_stale([*self.supervisor.attempts, *self.jobs.plans])
        self.heartbeat.request()
        self.tasks.mark_stale()
        self.delivery.mark_stale()

    def _mark_stale(self, keys: list[str]) -> None:
        for key in keys:
            self.jobs.schedule(key, None)
        self.cache.mark_stale(keys)

    # What other threads put in the inbox.

    def wait(self, until: float) -> None:
        """Act on the waiting messages. If there are none, wait for the first until the uptime `until`."""
        for message in self.inbox.take(until):
            self.receive(message)

    def receive(self, message: object) -> None:
        match message:
            case WorkerSent():
                self._on_worker_sent(message.worker, message.messages)
            case WorkerPrinted():
                self.active.pipes_printed(message.worker)
            case WorkerExited():
                self.supervisor.worker_exited(message.worker, message.how)
                self.delivery.hooks.worker_exited(message.worker)
                self.pool.remove(message.worker, message.how)
            case Notice():
                self._on_notice(message)
            case NoticesMissed():
                self._resync()
            case ProbeEnded():
                self.connection.probe_ended(message)
                self._act_on_findings()
            case ListenerFailed():
                self.connection.listener_failed(message)
            case AlertPosted():
                self.delivery.posted(message.key)
            case Exception():
                raise message
            case Spec():  # Declared on a running embedded app.
                self._declare([message])
                if message.isolate:
                    self.pool.forget_code()

    def _on_worker_sent(self, worker: Worker, messages: list[FromWorker]) -> None:
        supervisor, attempts = self.supervisor, self.supervisor.attempts
        load = worker.load
        for message in messages:
            match message:
                case Done():
                    supervisor.done(attempts[message.key], message)
                case Cleared():
                    supervisor.cleared(attempts[message.key], needs_exit=message.needs_exit)
                case ProgressUpdate() | Output() | Stopping() | Stack() | Detached():
                    if (attempt := attempts.get(message.key)) and attempt.worker is worker:
                        self._on_news(attempt, message)
                case Ready():
                    self.pool.booted(worker)
                case CanFork():
                    self.pool.became_template(worker)
                case CannotFork():
                    self.pool.spawner.stop_forking(message.reason)
                case HooksCalled():
                    self.delivery.hooks.confirm(message.alert_key)
                case SignalAborted():
                    self._on_signal_aborted(message.names, message.reason)
                case Warn():
                    log.warning("%s", message.text)
                case LoadFailed() if message.reason != self._load_failure:
                    self._load_failure = message.reason
                    log.error("%s", message.reason)
                case Undeclared():
                    self._on_undeclared(message.names)
        if worker.load < load:
            self.pool.replace_if_large(worker)
        if worker.ready:
            supervisor.update_guard(worker)

    def _on_news(self, attempt: ActiveAttempt, message: ProgressUpdate | Output | Stopping | Stack | Detached) -> None:
        match message:
            case ProgressUpdate():
                self._leases.progressed(attempt, message.done, message.total)
            case Output():
                self.active.printed(attempt, message.text)
            case Stopping():
                self.supervisor.stopping(attempt)
            case Stack():
                self.supervisor.show_stack(attempt, message)
            case Detached():
                attempt.detached = (*filter(family.is_alive, attempt.detached), *family.of_pids(message.pids))

    def _on_undeclared(self, names: list[str]) -> None:
        for name in self._workload.remove(names):
            self._lacks_code = True
            log.error("A new import of the app no longer declares %r, so this runner leaves it. Restart it.", name)

    def _on_notice(self, notice: Notice) -> None:
        self._mark_stale([key for key in notice.keys if key in self.jobs.plans or key in self.cache.records])
        for handler, time in notice.due.items():
            self.tasks.became_pending(handler, time)
        if notice.runners_changed:
            self._peers.mark_stale()
            self._ownership.mark_stale()
            self.delivery.mark_stale()

    def _on_signal_aborted(self, names: list[str], reason: str) -> None:
        for name in self._workload.remove(names):
            log.warning("The signal of %r was aborted (%s), so this runner will not start it again.", name, reason)
        for attempt in filter(None, [self.supervisor.attempts.get(JOB + name) for name in names]):
            self.supervisor.stop(attempt, "aborted", reason)

    def _declare(self, specs: list[Spec], only: Container[str] = ()) -> None:
        self._cleanup.keep(spec.name for spec in specs)
        self._ownership.add(specs)
        self.delivery.add(specs)
        self._workload.add([spec for spec in specs if not only or spec.name in only])
        self._scaler.wants_spare = not self.pool.host and self.mode is not Mode.DRAIN and bool(self.jobs.plans)
