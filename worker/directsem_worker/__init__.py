"""Records in Redis, and the Celery workers that turn queued jobs into results."""
