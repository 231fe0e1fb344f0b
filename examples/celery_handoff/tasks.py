"""cronkit in place of Celery beat: any number of replicas decide when, and Celery's workers do the work.

pip install celery
export CELERY_BROKER_URL=redis://localhost:6379/1 CRONKIT_URL=redis://localhost:6379
celery -A tasks worker &
cronkit run tasks
"""

from celery import Celery

from cronkit import cron

celery = Celery("tasks")


@celery.task(bind=True)
def build_report(self, tick):
    print(f"built the report for {tick} as {self.request.id}")


@cron("report", "@every 2s", backoff=[1, 5, 30])
def hand_over(ctx):
    # A retry after a lost reply may send a second message. It has the same id, so the task can tell.
    build_report.apply_async([ctx.scheduled_at.isoformat()], task_id=ctx.run_id)
