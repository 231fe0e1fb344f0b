# Prometheus alert rules for `cronkit run --metrics-port 9464`, scraped as the job "cronkit".
groups:
  - name: cronkit
    rules:
      # These four and CronkitStuck are what `cronkit status --check` fails for.
      - alert: CronkitFailed
        expr: max by (name) (cronkit_problem{problem="failed"})
        annotations:
          summary: "{{ $labels.name }} failed and has no retries left"
      - alert: CronkitOverdue
        expr: max by (name) (cronkit_problem{problem="overdue"})
        annotations:
          summary: "{{ $labels.name }} is due and has not started"
      - alert: CronkitNoRunner
        expr: max by (name) (cronkit_problem{problem="no_runner"})
        annotations:
          summary: "no runner takes {{ $labels.name }}"
      - alert: CronkitStoreNeedsAttention
        expr: max by (name, problem) (cronkit_problem{problem=~"clash|damaged"})
        annotations:
          summary: "{{ $labels.name }}: {{ $labels.problem }}. See cronkit status"
      - alert: CronkitStuck
        expr: max by (name) (cronkit_stuck) > 0
        annotations:
          summary: "a run of {{ $labels.name }} is taking far too long"
      - alert: CronkitTicksMissed
        expr: sum by (name) (increase(cronkit_missed_ticks_total[15m])) > 0
        annotations:
          summary: "{{ $labels.name }} missed ticks"
      - alert: CronkitNightlyJobIsStale
        expr: time() - max(cronkit_last_success_timestamp_seconds{name="billing"}) > 26 * 3600
        annotations:
          summary: "billing has not succeeded for over a day"
      - alert: CronkitBacklog
        expr: max by (name) (cronkit_oldest_due_task_seconds) > 600
        for: 5m
        annotations:
          summary: "tasks for {{ $labels.name }} have waited over ten minutes"
      - alert: CronkitNotRunning
        expr: absent(cronkit_store_up == 1)
        for: 2m
        annotations:
          summary: "no runner is up and able to reach the store"
