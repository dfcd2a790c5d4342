"""What a job's files are called."""

import asyncio
import re
from urllib.parse import quote

from directsem_service.context import Service
from directsem_worker.jobs import About, moment

_UNSAFE = re.compile(r'[\x00-\x1f\x7f-\x9f<>:"/\\|?*%\u202a-\u202e\u2066-\u2069]+')
MOST_CHARACTERS = 50


async def named(
    service: Service, id: str, owner: str, file: str, disposition: str = "attachment"
) -> dict[str, str]:
    """The header of RFC 6266, with the job's name or its dataset's, and its date.

    A client that reads only the plain name, as curl does, gets one with the job's id.
    """
    record = await asyncio.to_thread(service.store.read, "job", id, ("name", "about", "created"), owner)
    title = (
        record["name"].decode()
        or (About.model_validate_json(record["about"]).dataset_name or "").rsplit(".", 1)[0]
    )
    stem, _, suffix = file.rpartition(".")
    day = moment(record["created"]).date()
    words = f"{title[:MOST_CHARACTERS]} {day} {_UNSAFE.sub('-', stem[:80])}.{suffix}"
    name = " ".join(_UNSAFE.sub(" ", words).split()).lstrip(". ")
    plain = f"{re.sub(r'[^a-z0-9-]', '_', stem)}-{id}.{suffix}"
    return {
        "Content-Disposition": f"{disposition}; filename=\"{plain}\"; filename*=UTF-8''{quote(name, safe='')}"
    }
