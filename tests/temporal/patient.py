"""Imported by a worker, this keeps a busy machine from turning short steps into ordinary ones."""

from datetime import timedelta

from highway_engine.runtimes.temporal import attempt_runner, scheduler

attempt_runner.LOCAL_SECONDS = attempt_runner.KEEP_SECONDS = 60
scheduler.MAX_LOCAL_TIME = timedelta(seconds=60)
