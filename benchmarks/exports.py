"""Times the report, the diagram and the CSV files over HTTP on loopback, and the report by command.

Run from the project's root: python -m benchmarks.exports
"""

import json
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.common import duration, example, seconds, table
from tests.service.harness import Server, command
from tests.web.cases import LARGE_MODEL, battery

FILES = ("report.html", "diagram.svg", "parameters.csv", "draws.csv", "scores.csv")


def jobs():
    yield "3 factors, 11 items, 75 rows, 5,000 draws", example("democracy")
    yield "An interaction, 9 items, 300 rows", example("loyalty")
    large = {"model": LARGE_MODEL, "data": battery(10, 6, 5000), "bootstrap": {"draws": 1000}}
    yield "10 factors, 60 items, 5,000 rows, 1,000 draws", large
    yield "The same by three estimators", large | {"kind": "compare", "estimators": ["2sls", "croon", "mom"]}
    yield "A study of 3 estimators at 4 sizes", example("study_small_sample") | {"replications": 100}


def cell(request):
    """Its time and size, or nothing if the job has no such file."""
    reply = request()
    if reply.status_code == 409:
        return "-"
    return f"{duration(seconds(request, budget=0.5))}, {len(reply.raise_for_status().content) / 1000:,.0f} kB"


def by_command(body, folder):
    """The time of the whole job, without and with its report."""
    request = Path(folder, "request.json")
    request.write_text(json.dumps(body))
    for flags in ([], ["--report", Path(folder, "report.html")]):
        yield duration(seconds(partial(command, "run", request, *flags)))


def rows(client, folder):
    for name, body in jobs():
        id = client.run(body)["id"]
        exports = [partial(client.get, f"/v1/jobs/{id}/{file}") for file in FILES]
        typed = partial(client.post, "/v1/models/diagram.svg", json={"model": body["model"]})
        yield [name, *map(cell, [*exports, typed]), *by_command(body, folder)]


def main():
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        header = ["Job", *FILES, "Diagram while typing", "`directsem run`", "With `--report`"]
        table("Median time and size", header, rows(server.client, folder))


if __name__ == "__main__":
    main()
