"""RQ's usual worker, which forks for each job, with the app imported beforehand and no results or logging."""

import workload
from redis import Redis
from rq import Queue, Worker

queue = Queue(connection=Redis.from_url(workload.URL))
queue.enqueue_many([Queue.prepare_data(workload.work, result_ttl=0) for _ in range(workload.TASKS)])
workload.ready()
workload.sleep_until(workload.DUE)
Worker([queue], connection=queue.connection).work(logging_level="WARNING")
