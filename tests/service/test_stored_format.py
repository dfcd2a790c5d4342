import base64
import json

import pytest
from tests.service.harness import Client, Server, problem
from tests.service.record_format import DATA, FOLDER
from tests.service.surveys import MODEL

from directsem_worker.store import FORMAT


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_what_an_earlier_release_stored_still_opens_and_a_later_format_is_refused(tmp_path, version):
    stored = json.loads((FOLDER / f"format-{version}.json").read_text())
    with Server(tmp_path, workers=1) as server, server.redis() as redis:
        loading = redis.pipeline()
        for command in stored["commands"]:
            loading.execute_command(*map(base64.b64decode, command.split(" ")))
        loading.execute()
        ada = Client(server.url, stored["key"])
        for path, text in stored["replies"].items():
            if path.endswith(".csv"):
                assert ada.get(path).text == text
            else:
                # A later release may add fields.
                assert ada.get(path).json().items() >= json.loads(text).items()
        assert ada.get(f"/v1/jobs/{stored['finished']}/parameters.csv").status_code == 200

        assert ada.result_bytes(stored["queued"]) == ada.result_bytes(
            ada.submit({"model": MODEL, "data": DATA})
        )
        grouped = {"model": MODEL, "group": "site"}
        old, new = (ada.run(grouped | data) for data in ({"dataset_id": stored["dataset"]}, {"data": DATA}))
        assert old["result"] == new["result"]

        redis.hset(f"directsem:job:{stored['finished']}", "format", FORMAT + 1)
        problem(ada.get(f"/v1/jobs/{stored['finished']}"), 409, "newer_format")
