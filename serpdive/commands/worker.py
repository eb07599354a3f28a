from django.conf import settings
from django.core.management import CommandError

from serpdive.celery import app
from serpdive.startup import prepare_database


def run() -> None:
    if not settings.REDIS_URL:
        raise CommandError("the worker needs SERPDIVE_REDIS_URL. Without Redis, `serpdive serve` runs the jobs itself.")
    prepare_database()
    print("Running the background jobs", flush=True)
    options = ["--concurrency=2", "--scheduler=celery.beat:Scheduler", "--without-mingle", "--without-gossip"]
    app.worker_main(["--quiet", "worker", "--beat", *options])
