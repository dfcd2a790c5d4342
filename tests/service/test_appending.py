"""An append writes its own rows, and every version stays what it was."""

from itertools import pairwise

import numpy as np
import pytest
from tests.service.harness import Api
from tests.service.surveys import MODEL, answers

from directsem.data.columns import columns_from
from directsem_service import embedded
from directsem_service.appending import with_notes
from directsem_worker import indexes, tables
from directsem_worker.settings import WorkerSettings


def survey(rows):
    random = np.random.default_rng(1)
    columns = answers(rows) | {
        "id": [f"R_{number}" for number in range(rows)],
        "number": list(range(100, 100 + rows)),
        "rating": random.choice(["Agree", "Neutral", "Disagree", None], rows).tolist(),
        "remark": [f"well, remark {number // 2}" if number % 3 else None for number in range(rows)],
        "age": random.integers(18, 60, rows).tolist(),
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def append(client, id, rows, id_column="id"):
    return client.post(f"/v1/datasets/{id}/rows?id_column={id_column}", json=rows).raise_for_status().json()


@pytest.mark.parametrize(("first", "id_column"), [(50, "id"), (1100, "id"), (1100, "number")])
def test_rows_appended_one_by_one_equal_the_same_rows_uploaded_together(server, client, first, id_column):
    rows = survey(first + 1230)
    changes = [
        *(
            {},
            {"a1": 9.25},
            {"age": None},
            {"rating": "Strongly agree"},
            {"late": 3},
            {"age": -99},
            {"age": 30},
        ),
        *({"later": "text"}, {"remark": "NA"}, {"remark": "007"}, {"late": "refused"}, {"a2": 0.1 + 0.2}, {}),
    ]
    for row, change in zip(rows[first:], changes, strict=False):
        row |= change
    id, ends = client.upload(rows[:first]), [*range(first, first + 15), first + 30, len(rows) - 1, len(rows)]
    for start, end in pairwise(ends):
        reply = append(client, id, rows[start:end], id_column)
        whole = client.post("/v1/datasets", json=rows[:end]).json()
        assert (reply["added"], reply["rows"], reply["columns"]) == (end - start, end, whole["columns"])
        assert append(client, id, rows[end - 1], id_column)["added"] == 0
        with embedded.opened(WorkerSettings(data_dir=server.data_dir)) as store:
            table = store.redis.hget(f"directsem:dataset:{id}", "table").decode()
            stored = tables.load(store, table, rows=end)
        for name, column in columns_from(rows[:end]).items():
            np.testing.assert_array_equal(stored[name].values, column.values)
            assert stored[name].levels == column.levels


def test_the_bytes_written_do_not_grow_with_the_dataset_and_deleting_frees_them_all(tmp_path):
    with Api(tmp_path) as server, server.redis() as redis:

        def written(size):
            *rows, last = survey(size + 1)
            id = server.client.upload(rows)
            before = redis.info("persistence")["aof_current_size"]
            append(server.client, id, last)
            grown = redis.info("persistence")["aof_current_size"] - before
            server.client.delete(f"/v1/datasets/{id}").raise_for_status()
            return grown

        small, large = written(500), written(20_000)
        assert 0 < large < 2 * small < 20_000
        assert redis.hget("directsem:usage", "total") == b"0" and not redis.keys("directsem:ta*")


@pytest.mark.parametrize("id_column", ["id", "number"])
def test_an_append_to_a_long_dataset_reads_none_of_its_rows_and_still_knows_every_id(
    server, client, id_column
):
    *rows, first, second, third = survey(indexes.LEAST_ROWS + 3)
    third["remark"] = rows[1]["remark"]
    used = client.get("/v1/usage").json()["stored_bytes"]
    id = client.upload(rows)
    append(client, id, first, id_column)
    with server.redis() as redis:
        table = redis.hget(f"directsem:dataset:{id}", "table").decode()
        before = redis.info("stats")["total_net_output_bytes"]
        append(client, id, second, id_column)
        reply = append(client, id, third, id_column)
        # The ids alone are 100 kB as numbers, and more as text.
        assert redis.info("stats")["total_net_output_bytes"] - before < 60_000
        whole = client.post("/v1/datasets", json=[*rows, first, second, third]).json()
        assert reply["columns"] == whole["columns"]
        assert [append(client, id, row, id_column)["added"] for row in (rows[7], first, third)] == [0, 0, 0]
        assert redis.keys(f"directsem:index:{table}:*")
        client.delete(f"/v1/datasets/{id}/columns/remark").raise_for_status()
        assert not redis.keys(f"directsem:index:{table}:*")
        assert append(client, id, first | {"id": "new", "number": 5}, id_column)["added"] == 1
        for gone in (id, whole["id"]):
            client.delete(f"/v1/datasets/{gone}").raise_for_status()
        assert not redis.keys(f"*{table}*") and client.get("/v1/usage").json()["stored_bytes"] == used


def test_a_job_keeps_its_version_and_the_later_rows_go_with_the_dataset(server, client):
    rows = survey(120)
    id = client.upload(rows[:100])
    append(client, id, rows[100:110])
    request = {"model": MODEL, "bootstrap": {"draws": 20}}
    job = client.run(request | {"dataset_id": id})
    assert job["result"] == client.run(request | {"data": rows[:110]})["result"]

    def exports():
        return [
            client.get(f"/v1/jobs/{job['id']}/{n}.csv").raise_for_status().text for n in ("draws", "scores")
        ]

    before = exports()
    append(client, id, [row | {"late": "private"} for row in rows[110:]])
    assert exports() == before
    with server.redis() as redis:
        table = redis.hget(f"directsem:dataset:{id}", "table").decode()
        client.delete(f"/v1/datasets/{id}").raise_for_status()
        assert {redis.llen(name) for name in redis.keys(f"directsem:tail:{table}:*")} == {10}
        assert exports() == before
        client.delete(f"/v1/jobs/{job['id']}").raise_for_status()
        assert not redis.keys(f"*{table}*")


def test_notes_do_not_grow_with_each_append(client):
    rows = survey(80)
    id = client.upload(rows[:50])
    for number, row in enumerate(rows[50:]):
        reply = append(client, id, row | {f"q{number}": 1, f"mail {number}": "someone@example.org"})
    assert any("'q29'" in note for note in reply["notes"])
    assert len(client.get(f"/v1/datasets/{id}").json()["notes"]) == 2


def test_a_note_on_another_column_or_of_another_kind_is_kept():
    kept = ["Skipped 1 empty row.", "Column 'x' held numbers and now also text: 'a'."]
    new = [
        "Skipped 1,200 empty rows.",
        "Skipped 2 closing rows.",
        "Column 'y' held numbers and now also text: 'a'.",
    ]
    assert with_notes(kept, new) == kept + new[1:]
