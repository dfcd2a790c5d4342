"""Running a request in this process, for the command line."""

import json
import sys
from pathlib import Path
from typing import Any

from directsem.errors import DirectSEMError
from directsem.files import ImportOptions, read_data, read_file
from directsem.jobs import planning
from directsem.library import running
from directsem.library.results import Shown, Source
from directsem_service.bodies import SERVICE_FIELDS, StudyJob, job_body
from directsem_service.parsing import json_object, validated
from directsem_service.settings import Settings

INLINE = "those sent with the request"


def model_in(path: Path) -> str | dict[str, Any]:
    """lavaan syntax, or the JSON form."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise DirectSEMError("invalid_model", f"{path} is not text in UTF-8. Save it as that.") from None
    return json_object(text.encode(), str(path)) if text.lstrip().startswith("{") else text


def option_object(text: str | None, flag: str) -> dict[str, Any]:
    """A flag's value: a JSON object, or `@FILE` that holds one."""
    if text is None:
        return {}
    return json_object(Path(text[1:]).read_bytes() if text.startswith("@") else text.encode(), flag)


def merged(options: dict[str, Any], flags: dict[str, Any]) -> dict[str, Any]:
    """The options with the flags that were given. Neither silently overrides the other."""
    result = dict(options)
    for name, value in flags.items():
        if isinstance(value, dict) and isinstance(result.get(name, {}), dict):
            value = merged(result.get(name, {}), value) or None
        elif value is not None and name in result:
            raise DirectSEMError("invalid_request", f"'{name}' is given twice. Leave it out of --options.")
        if value is not None:
            result[name] = value
    return result


def run(fields: dict[str, Any], data_file: Path | None, reading: dict[str, Any], settings: Settings) -> Shown:
    """Run a body of `POST /v1/jobs`. `data_file` stands for its `data`."""
    for name in ("dataset_id", "webhook", "population_job_id"):
        if fields.get(name) is not None:
            raise DirectSEMError("invalid_request", f"'{name}' needs the service. Leave it out.")
    if data_file and (fields.get("data") is not None or fields.get("kind") == "simulate"):
        raise DirectSEMError(
            "invalid_request", "This request makes or holds its own data. Leave out DATA_FILE."
        )
    body = job_body(fields | {"data": data_file} if data_file else fields)
    request = body.model_dump(mode="json", exclude=SERVICE_FIELDS, exclude_unset=True)
    if isinstance(body, StudyJob) or body.data is None:
        if reading:
            raise DirectSEMError("invalid_request", "--read has no data to apply to. Leave it out.")
        return running.run(body, Source(request, name=body.name), settings.limits, progress=None)
    options = validated(ImportOptions, reading)
    limits = settings.import_limits
    data = read_file(data_file, options, limits) if data_file else read_data(body.data, options, limits)
    for note in data.notes:
        print(f"Note: {note}", file=sys.stderr)
    origin = f"the file {data_file.name}" if data_file else INLINE
    origin += f", read with the options {json.dumps(reading)}" * bool(reading)
    names = planning.needed_columns(body, list(data.columns), settings.limits)
    source = Source(request, origin, data.notes, {name: data.columns[name] for name in names}, name=body.name)
    return running.run(body, source, settings.limits, progress=None)
