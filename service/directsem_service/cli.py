"""The `directsem` command. Its imports are lazy, so that `--help` is quick."""

import atexit
import gc
import io
import os
import platform
import signal
import sys
from contextlib import suppress
from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any
lazy import socket

import typer
from typer import Argument, Option
lazy from pydantic import ValidationError
lazy from pydantic_settings import SettingsError

lazy from directsem.errors import DirectSEMError
lazy from directsem.library.results import figures_of_cases, write_report
lazy from directsem_service import backups, embedded, exports, keys, local, supervisor, usage
lazy from directsem_service.app import serve_api
lazy from directsem_service.parsing import invalid, json_object
lazy from directsem_service.repair import repair
lazy from directsem_service.settings import Settings
lazy from directsem_worker import broker, requirements
lazy from directsem_worker.jobs import moment
lazy from directsem_worker.logs import start_logging
lazy from directsem_worker.pool import run_worker
lazy from directsem_worker.store import OUTAGES, Store

app = typer.Typer(
    help="Structural equation models by direct, non-iterative methods.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
keys_app = typer.Typer(
    help="Add, list and revoke API keys, also while the service runs.", no_args_is_help=True
)
app.add_typer(keys_app, name="keys")

THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")

Host = Annotated[
    str | None, Option(help="Address to listen on. Any but loopback needs keys. [default: 127.0.0.1]")
]
Port = Annotated[int | None, Option(help="[default: 8000]")]
DataDir = Annotated[Path | None, Option(help="The embedded server's folder. [default: ~/.directsem]")]
RedisUrl = Annotated[str | None, Option(help="Use this Redis instead of the embedded server.")]
Workers = Annotated[int | None, Option(help="Processes for long jobs. [default: one for each core]")]
InputFile = Annotated[Path, Argument(exists=True, dir_okay=False)]
Read = Annotated[
    str | None, Option(metavar="JSON", help="How to read the data: an upload's options, or @FILE.")
]
AsJson = Annotated[bool, Option("--json", help="Print the whole result as JSON.")]


def _report_file(path: Path | None) -> Path | None:
    # Otherwise a forgotten file name would have the report replace the model or the data.
    if path and path.is_file() and path.suffix.lower() not in (".html", ".htm", ".docx", ".xlsx"):
        raise typer.BadParameter(
            f"{path} exists and is not named as HTML, Word or Excel, so it is left alone."
        )
    return path


Report = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        dir_okay=False,
        callback=_report_file,
        help="Also write a report: HTML, Word for .docx, or its tables for .xlsx.",
    ),
]


def _cases_file(path: Path | None) -> Path | None:
    # The data are often a CSV file too.
    if path and path.is_file():
        with path.open("rb") as file:
            if not file.read(40).startswith('\ufeff"row","distance",'.encode()):
                raise typer.BadParameter(f"{path} exists and holds something else, so it is left alone.")
    return path


Cases = Annotated[
    Path | None,
    Option(
        metavar="FILE", dir_okay=False, callback=_cases_file, help="Also write each row's figures, as CSV."
    ),
]


Figures = Annotated[
    Path | None, Option(metavar="FOLDER", file_okay=False, help="Also write every figure, as SVG and PNG.")
]


class Queue(StrEnum):
    SHORT = "short"
    LONG = "long"


@app.callback()
def _require_platform(context: typer.Context) -> None:
    if platform.system() == "Windows" and context.invoked_subcommand not in ("fit", "run"):
        sys.exit(
            "Error: The service does not run on Windows. Use `directsem fit`, `directsem run` or the Python "
            "library, which need no server. For the web page and the API, use WSL or Docker Compose."
        )


def _load_engine() -> None:
    """Import it with no collections meanwhile or later, since modules are never garbage."""
    gc.disable()
    import_module("directsem_service.local")
    gc.freeze()
    gc.enable()


def _settings(**flags: Any) -> Settings:
    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        raise invalid(error.errors()) from None


def _check_redis(settings: Settings, *, warn: bool) -> None:
    """One that is away for now is waited for, as it is later on."""
    with suppress(*OUTAGES):
        requirements.require(str(settings.redis_url), warn=warn)


@app.command()
def serve(
    host: Host = None,
    port: Port = None,
    data_dir: DataDir = None,
    workers: Workers = None,
    redis_url: RedisUrl = None,
) -> None:
    """Run the whole service: API, workers and Redis."""
    start_logging("serve")
    settings = _settings(host=host, port=port, data_dir=data_dir, workers=workers, redis_url=redis_url)
    supervisor.serve(settings, main)


@app.command()
def api(
    host: Host = None,
    port: Port = None,
    data_dir: DataDir = None,
    redis_url: RedisUrl = None,
    inherited: Annotated[int | None, Option("--socket", hidden=True)] = None,
) -> None:
    """Run only the API, with the reconciler and webhook delivery."""
    start_logging("api")
    with embedded.addressed(
        _settings(host=host, port=port, data_dir=data_dir, redis_url=redis_url)
    ) as settings:
        _check_redis(settings, warn=True)
        serve_api(
            settings, supervisor.listen(settings) if inherited is None else socket.socket(fileno=inherited)
        )


@app.command()
def worker(
    queue: Annotated[Queue, Option(help="The kind of job to take.")] = Queue.LONG,
    workers: Annotated[
        int | None, Option(help="Processes. [default: one for each core; 3 for short jobs]")
    ] = None,
    data_dir: DataDir = None,
    redis_url: RedisUrl = None,
    check: Annotated[bool, Option("--check", help="Only test that such a worker here is connected.")] = False,
) -> None:
    """Run only a worker, on this machine or another."""
    start_logging(f"worker-{queue}")
    count = {"short_workers" if queue is Queue.SHORT else "workers": workers}
    with embedded.addressed(_settings(data_dir=data_dir, redis_url=redis_url, **count)) as settings:
        store = Store(settings)
        if not check:
            _check_redis(settings, warn=False)
            run_worker(store, queue.value)
        elif broker.worker_name(queue.value) not in broker.connected_names(store):
            sys.exit(f"No {queue}-job worker on this machine is connected to Redis.")


def _run_locally(
    fields: dict[str, Any],
    data_file: Path | None,
    read: str | None,
    as_json: bool,
    report: Path | None,
    cases: Path | None,
    figures: Path | None,
) -> None:
    result = local.run(fields, data_file, local.option_object(read, "--read"), _settings())
    typer.echo(result.model_dump_json() if as_json else str(result))
    if report:
        write_report(result, report)
    if figures:
        result.figures(figures)
    if cases:
        cases.write_bytes(b"".join(exports.row_table(figures_of_cases(result))))


@app.command()
def fit(
    model_file: InputFile,
    data_file: InputFile,
    estimator: Annotated[
        str | None, Option(help="Such as croon, ml or 2sls. The default depends on the model.")
    ] = None,
    se: Annotated[
        str | None, Option(help="standard, robust, bootstrap, jackknife, replicate or none.")
    ] = None,
    draws: Annotated[int | None, Option(help="Bootstrap with this many draws.")] = None,
    interval: Annotated[
        str | None, Option(help="Bootstrap intervals: percentile, bca, basic or normal.")
    ] = None,
    missing: Annotated[str | None, Option(help="auto, listwise, two_stage or available.")] = None,
    ordinal: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="An ordinal item. Repeat it for more.")
    ] = None,
    weights: Annotated[str | None, Option(metavar="COLUMN", help="Sampling weights.")] = None,
    cluster: Annotated[str | None, Option(metavar="COLUMN", help="Each row's cluster.")] = None,
    strata: Annotated[str | None, Option(metavar="COLUMN", help="Each row's stratum.")] = None,
    group: Annotated[str | None, Option(metavar="COLUMN", help="Estimate for each group.")] = None,
    level: Annotated[float | None, Option(help="Coverage of intervals. [default: 0.95]")] = None,
    seed: Annotated[int | None, Option(help="[default: 1]")] = None,
    options: Annotated[
        str | None, Option(metavar="JSON", help="Any other fields of a job, or @FILE.")
    ] = None,
    read: Read = None,
    as_json: AsJson = False,
    report: Report = None,
    cases: Cases = None,
    figures: Figures = None,
) -> None:
    """Fit a model to a data file, with no server."""
    _load_engine()
    flags = {
        "model": local.model_in(model_file),
        **{"estimator": estimator, "se": se, "bootstrap": {"draws": draws, "interval": interval}},
        **{"missing": missing, "ordinal": ordinal, "level": level, "seed": seed},
        **{"weights": weights, "cluster": cluster, "strata": strata, "group": group},
    }
    fields = local.merged(local.option_object(options, "--options"), flags)
    _run_locally(fields, data_file, read, as_json, report, cases, figures)


@app.command()
def run(
    request_file: InputFile,
    data_file: Annotated[Path | None, Argument(exists=True, dir_okay=False)] = None,
    read: Read = None,
    as_json: AsJson = False,
    report: Report = None,
    cases: Cases = None,
    figures: Figures = None,
) -> None:
    """Run a job of any kind from its JSON request, with no server."""
    _load_engine()
    _run_locally(
        json_object(request_file.read_bytes(), str(request_file)),
        data_file,
        read,
        as_json,
        report,
        cases,
        figures,
    )


@app.command()
def backup(file: Annotated[Path, Argument(dir_okay=False)], data_dir: DataDir = None) -> None:
    """Save everything in the embedded server to one file."""
    # As an exception, the signal still lets the half-written file be removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    backups.back_up(_settings(data_dir=data_dir), file)


@app.command()
def restore(file: InputFile, data_dir: DataDir = None) -> None:
    """Fill a new data folder from a backup."""
    backups.restore(_settings(data_dir=data_dir), file)


@app.command("repair")
def repair_journal(
    data_dir: DataDir = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would be lost.")] = False,
) -> None:
    """Recover what is whole in a truncated or damaged journal, and keep a copy of it."""
    for line in repair(_settings(data_dir=data_dir), dry_run=dry_run):
        typer.echo(line)


@app.command("usage")
def show_usage(data_dir: DataDir = None, redis_url: RedisUrl = None) -> None:
    """Print what each name stores, and its limit."""
    with embedded.opened(_settings(data_dir=data_dir, redis_url=redis_url)) as store:
        typer.echo(usage.table(store))


@keys_app.command("add")
def add_key(name: str, data_dir: DataDir = None, redis_url: RedisUrl = None) -> None:
    """Print a new key. Keys with the same name share their datasets and jobs."""
    with embedded.opened(_settings(data_dir=data_dir, redis_url=redis_url)) as store:
        typer.echo(keys.add(store, name))


@keys_app.command("list")
def list_keys(data_dir: DataDir = None, redis_url: RedisUrl = None) -> None:
    """Print each key's name, id and date."""
    with embedded.opened(_settings(data_dir=data_dir, redis_url=redis_url)) as store:
        for digest, record in keys.stored(store).items():
            typer.echo(
                f"{record.name}\t{digest[: keys.ID_LENGTH]}\t{moment(record.created):%Y-%m-%d %H:%M} UTC"
            )


@keys_app.command("revoke")
def revoke_keys(
    name: str,
    key_id: Annotated[str | None, Option("--id", help="Revoke only this one of the name's keys.")] = None,
    data_dir: DataDir = None,
    redis_url: RedisUrl = None,
) -> None:
    """Revoke a name's keys. Its datasets and jobs stay."""
    with embedded.opened(_settings(data_dir=data_dir, redis_url=redis_url)) as store:
        typer.echo(f"Keys revoked: {keys.revoke(store, name, key_id)}", err=True)


def main() -> None:
    # `serve` names its parts. The library finds the place for a name only while the environment is unchanged.
    if sys.platform == "linux":
        import_module("setproctitle").getproctitle()
    # The number of threads changes the last bits of a result, and BLAS reads these when it is loaded.
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    # The collection at exit would walk every imported module, which is a quarter of a small fit's time.
    atexit.register(gc.freeze)
    # Redirected on Windows, it would otherwise have a code page that lacks many letters.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app(prog_name="directsem")
    except Exception as error:
        # Only the service's commands load redis, which Windows does not install.
        from_redis = getattr(sys.modules.get("redis"), "RedisError", ())
        if not isinstance(error, (DirectSEMError, OSError, SettingsError, from_redis)):
            raise
        sys.exit(f"Error: {error}")
