"""What is kept with a dataset or a job: names and recoding. And reading a file again."""

from collections import Counter

import numpy as np
from tests.files.surveys import AGREEMENT
from tests.service.harness import problem
from tests.service.surveys import MODEL, POPULATION, answers, as_csv, small_fit


def worded(rows=300):
    cuts = [-1, -0.3, 0.3, 1]
    return {name: [AGREEMENT[i] for i in np.digitize(own, cuts)] for name, own in answers(rows).items()}


def test_a_recoding_is_kept_column_by_column_and_goes_with_an_erased_column(client):
    path = f"/v1/datasets/{client.upload(answers() | {'town': ['Ur', 'Kish'] * 50})}"
    client.patch(f"{path}/recoding", json={"columns": {"a1": {"rename": "x"}, "a2": {"ordinal": True}}})
    secret = {
        "columns": {"town": {"labels": {"Kish": 1}}, "a2": {}},
        "filters": [{"column": "town", "value": "Ur"}],
    }
    kept = client.patch(f"{path}/recoding", json=secret).json()["recoding"]
    assert (list(kept["columns"]), len(kept["filters"])) == (["a1", "town"], 1)
    assert "'a9'" in problem(client.patch(f"{path}/recoding", json={"columns": {"a9": {}}}), 422)
    erased = client.delete(f"{path}/columns/town")
    assert erased.json()["recoding"]["columns"]["a1"]["rename"] == "x" and "Kish" not in erased.text


def test_the_preview_shows_the_numbers_that_a_fit_uses(client):
    data = worded() | {"age": [20, 30, -99] * 100, "site": ["u", "v"] * 150}
    data["a3"][0] = "Don't know"
    id = client.upload(data)
    recoding = {"a2": {"reverse": [1, 5]}, "a3": {"missing_codes": ["Don't know"]}}
    filters = [{"column": "site", "value": "u"}]
    shown = client.post(f"/v1/datasets/{id}/preview", json={"columns": recoding, "filters": filters}).json()
    columns = {column["name"]: column for column in shown["columns"]}
    prepare = {"reverse": {"a2": [1, 5]}, "missing_codes": {"a3": ["Don't know"]}, "filters": filters}
    fit = client.run({"model": MODEL, "dataset_id": id, "prepare": prepare})["result"]
    assert shown["rows"] == fit["n"] == 150 and columns["a3"]["missing"] == 1
    assert {bar["label"]: bar["count"] for bar in columns["a2"]["bars"]} == Counter(
        str(5 - AGREEMENT.index(answer)) for answer in data["a2"][::2]
    )
    for variable in fit["descriptives"][:2]:
        bars = columns[variable["name"]]["bars"]
        assert np.isclose(sum(float(bar["label"]) * bar["count"] for bar in bars) / 150, variable["mean"])
    assert columns["age"]["problem"]["code"] == "undeclared_missing_code"
    assert [name for name, column in columns.items() if column["problem"]] == ["age"]
    empty = client.post(f"/v1/datasets/{id}/preview", json={"filters": [{"column": "age", "value": 5}]})
    assert "No row is left" in empty.json()["problem"]["detail"]


def test_a_file_read_again_replaces_the_rows_unless_some_were_appended(client):
    file = as_csv(answers() | {"id": range(100), "spare": [1] * 100})
    id = client.post("/v1/datasets?name=w1", content=file).json()["id"]
    path, job = f"/v1/datasets/{id}", client.run({"model": MODEL, "dataset_id": id})
    scores = client.get(f"/v1/jobs/{job['id']}/scores.csv").text
    client.patch(f"{path}/recoding", json={"columns": {"a1": {"rename": "x"}}})
    client.delete(f"{path}/columns/spare")
    again = client.put(path, content=file[: file.index(b",50,1\n") + 6]).json()
    assert (again["name"], again["version"], again["rows"], again["erased"]) == ("w1", 2, 51, ["spare"])
    assert len(again["columns"]) == 7 and list(again["recoding"]["columns"]) == ["a1"]
    assert client.get(f"/v1/jobs/{job['id']}/scores.csv").text == scores
    assert client.put(path, content=file).json()["rows"] == 100
    client.post(f"{path}/rows?id_column=id", json={"id": 200, "a1": 1}).raise_for_status()
    problem(client.put(path, content=file), 409, "has_appended_rows")


def test_jobs_are_named_renamed_and_searched(client):
    dataset = client.post("/v1/datasets?name=Zürich panel", json=answers()).json()["id"]
    first, second = (client.run(small_fit(name=f"Qx7 wave {number}")) for number in (1, 2))
    third = client.run({"model": MODEL, "dataset_id": dataset})
    client.delete(f"/v1/datasets/{dataset}")
    assert first["name"] == "Qx7 wave 1" and "name" not in first["request"]
    assert client.patch(f"/v1/jobs/{third['id']}", json={"name": "qx7"}).json()["name"] == "qx7"

    def found(**query):
        page = client.get("/v1/jobs", params=query).json()
        return [job["id"] for job in page["items"]], page["next"]

    assert found(search="QX7", limit=2) == ([third["id"], second["id"]], second["id"])
    assert found(search="QX7", limit=2, cursor=second["id"]) == ([first["id"]], None)
    assert found(search="zürich b3") == ([third["id"]], None)


def test_a_check_takes_the_data_s_names_or_a_population(client):
    def check(**body):
        return client.post("/v1/models/check", json=body)

    assert "Did you mean 'b33'?" in problem(check(model=MODEL, columns=[*list(answers())[:5], "b33"]), 422)
    assert check(model=POPULATION, population=True, standardized=True).json()["df"] == 8
    assert "needs a value" in problem(check(model=MODEL, population=True), 422, "invalid_population")
