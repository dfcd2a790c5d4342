"""Logs carry ids and places in the code, and never a value from the data."""

import logging
import time
import traceback

QUIET_SECONDS = 60
_quiet_until: dict[str, float] = {}


def start_logging(part: str) -> None:
    logging.basicConfig(
        level=logging.WARNING, format=f"%(asctime)s %(levelname)s {part} %(message)s", force=True
    )
    for package in ("directsem_worker", "directsem_service"):
        logging.getLogger(package).setLevel(logging.INFO)


def log_fault(logger: logging.Logger, subject: str, error: BaseException) -> None:
    """Log where an exception arose, but not its message, which may quote the data."""
    logger.error("%s met a fault: %s\n%s", subject, type(error).__name__, keep_frames(error).rstrip())


def log_rarely(logger: logging.Logger, message: str) -> None:
    """For a fault that lasts, which would otherwise be logged at every try."""
    if time.monotonic() > _quiet_until.get(message, 0):
        _quiet_until[message] = time.monotonic() + QUIET_SECONDS
        logger.error("%s", message)


def keep_frames(error: BaseException) -> str:
    """The traceback as text. It stays on the exception, and so survives a trip to another process."""
    return str(vars(error).setdefault("frames", "".join(traceback.format_tb(error.__traceback__))))
