"""Makes the records agree again after changes in the middle of a journal were lost."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from pydantic_core import from_json

from directsem_worker import tables
from directsem_worker.jobs import ENDED, About, Failure
from directsem_worker.naming import key
from directsem_worker.store import Store
from directsem_worker.work import Work

REPAIRED = Failure(
    code="worker_lost", detail="The server's journal was repaired under this job. Submit it again."
)
_DERIVED = (
    "jobs:",
    "datasets:",
    "aging:",
    "index:",
    "turns:",
    "ready:",
    "steps:",
    "claims:",
    "leases",
    "usage",
    "open",
)


def ids(store: Store, kind: str) -> list[str]:
    return sorted({name.decode().split(":")[2] for name in store.redis.scan_iter(key(kind, "*"), 1000)})


def _record(store: Store, kind: str, id: str) -> dict[str, bytes]:
    return {name.decode(): value for name, value in store.redis.hgetall(key(kind, id)).items()}


def _check_job(store: Store, job: dict[str, bytes]) -> None:
    About.model_validate_json(job["about"])
    Work.model_validate_json(job["work"]).data(store, job["table"].decode())
    from_json(job["request"])
    if job["status"] == b"succeeded":
        from_json(job["result"])


def _check_dataset(store: Store, id: str, dataset: dict[str, bytes]) -> int:
    """Gives the number of rows that went with lost appends. Each append is whole, so the columns line up."""
    description, table = from_json(dataset["description"]), dataset["table"].decode()
    layout = tables.manifest(store, table)
    if layout.names != [column["name"] for column in description["columns"]]:
        raise ValueError
    lengths = {
        layout.added.get(name, layout.rows) + store.redis.llen(key("tail", table, str(position)))
        for position, name in enumerate(layout.types)
        if name not in layout.erased
    }
    # If they do not, only the rows from before the appends are sure.
    rows = min(lengths) if len(lengths) == 1 else layout.rows
    if rows < max(layout.added.values(), default=0):
        raise ValueError
    for name in layout.names:
        tables.load(store, table, [name], rows)
    if lost := int(description["rows"]) - rows:
        for position, name in enumerate(layout.types):
            _keep_first(
                store.redis, key("tail", table, str(position)), rows - layout.added.get(name, layout.rows)
            )
        store.redis.hset(key("table", table), mapping={"rows": rows, "appended": rows - layout.rows})
        store.redis.hset(key("dataset", id), "rows", rows)
    return lost


def _keep_first(redis: Any, name: str, count: int) -> None:
    redis.ltrim(name, *((0, count - 1) if count else (1, 0)))


def mend(store: Store, describe: Callable[[str], None]) -> Iterator[str]:
    """Drops what is not whole, and builds the indexes and counts anew. Gives a sentence for each loss.

    `describe` is given the id of a dataset that has lost rows.
    """
    redis, usage, holders = store.redis, Counter[str](), Counter[tuple[str, str]]()
    for prefix in _DERIVED:
        for name in list(redis.scan_iter(key(f"{prefix}*"), 1000)):
            redis.unlink(name)
    for kind in ("dataset", "job"):
        for id in ids(store, kind):
            record = _record(store, kind, id)
            try:
                owner, created = record["owner"].decode(), int(record["created"])
                if kind == "job":
                    _check_job(store, record)
                elif lost := _check_dataset(store, id, record):
                    describe(id)
                    yield f"appended rows of the dataset {id}: {lost:,}."
            except KeyError, ValueError:
                redis.unlink(*(key(part, id) for part in (kind, "chunks", "appends", "tokens")))
                redis.zrem(key("webhooks"), id)
                yield f"the {kind} {id}, which is no longer whole."
                continue
            if kind == "job" and record["status"] not in ENDED:
                record["bytes"] = b"%d" % (int(record["bytes"]) - int(record["draw_bytes"]))
                failed = {
                    "status": "failed",
                    "error": REPAIRED.model_dump_json(),
                    "finished": created,
                    "dropped": 1,
                }
                redis.hset(key(kind, id), mapping=failed | {"bytes": record["bytes"]})
                redis.unlink(key("chunks", id))
                if record["webhook"]:
                    redis.zadd(key("webhooks"), {id: 0})
                yield f"the job {id}, which had not ended and now shows as failed."
            redis.zadd(key(f"{kind}s", owner), {id: 0})
            redis.zadd(key("aging", kind), {id: int(record.get("updated", record.get("finished", created)))})
            usage[owner] += int(record.get("bytes", 0))
            holders[record["table"].decode(), owner] += 1
    _drop_orphans(store, {table for table, _ in holders})
    for (table, owner), count in holders.items():
        if table:
            redis.hset(key("table", table), "holders", count)
            redis.persist(key("table", table))
            usage[owner] += int(redis.hget(key("table", table), "bytes") or 0)
    redis.hset(key("usage"), mapping={**usage, "total": usage.total()})


def _drop_orphans(store: Store, held: set[str]) -> None:
    redis = store.redis
    for kind, kept in (("table", held), ("tail", held), ("chunks", set(ids(store, "job")))):
        for name in list(redis.scan_iter(key(kind, "*"), 1000)):
            if name.decode().split(":")[2] not in kept:
                redis.unlink(name)
    for name in list(redis.scan_iter(key("once", "*"), 1000)):
        for given, made in redis.hgetall(name).items():
            if not redis.exists(key(name.decode().split(":")[2], made.decode().rpartition(" ")[2])):
                redis.hdel(name, given)
