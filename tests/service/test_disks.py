"""A full disk, and journals that are cut short or damaged."""

import errno
import os
import shutil
import subprocess

import pytest
from tests.service.harness import Api, Client, Server, command, problem, until
from tests.service.surveys import answers, as_csv, long_fit, small_fit

from directsem_service import journal


@pytest.fixture
def small_disk(tmp_path, privileged):
    folder = tmp_path / "disk"
    folder.mkdir()
    privileged("mount", "-t", "tmpfs", "-o", "size=96m", "tmpfs", folder)
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(path):
    with pytest.raises(OSError) as full, path.open("ab", buffering=0) as file:
        for _ in range(100):
            file.write(bytes(2**20))
    assert full.value.errno == errno.ENOSPC


def test_on_a_full_disk_new_work_gets_507_and_reading_deleting_and_backing_up_go_on(tmp_path, small_disk):
    with Server(tmp_path, data_name="disk/data", workers=1) as server:
        client, large = server.client, as_csv(answers(100_000))
        kept, job = client.upload(answers(20_000)), client.run(small_fit(bootstrap={"draws": 20}))
        unwanted = [client.post("/v1/datasets", content=large).json()["id"] for _ in range(4)]
        until((server.data_dir / "reserve").exists)
        with server.paused("long"):
            waiting = client.submit(long_fit(kept, 20_000, estimator="2sls"))
            fill(small_disk / "filler")
        redis = server.part("redis")
        uploads = ({"content": large}, {"files": {"file": large}}, {"json": answers()})
        for refused in (
            *(client.post("/v1/datasets", **upload) for upload in uploads),
            client.post(f"/v1/datasets/{kept}/rows", json=answers(), headers={"Idempotency-Key": "1"}),
            client.post("/v1/jobs", json=small_fit()),
        ):
            assert "disk" in problem(refused, 507, "storage_full")
        until(lambda: "free space" in server.log.read_text())
        assert client.ended(waiting).json()["error"]["code"] == "storage_full"
        assert client.job(job["id"]) == job
        for file in ("report.html", "draws.csv"):
            client.get(f"/v1/jobs/{job['id']}/{file}").raise_for_status()

        for id in unwanted:
            client.delete(f"/v1/datasets/{id}").raise_for_status()
        until(lambda: sum(map(os.path.getsize, journal.files(server.data_dir))) < 2**21)
        assert "free space" in server.log.read_text()

        # With the reserve taken too, nothing can be written, and still nothing stops.
        fill(small_disk / "filler")
        problem(client.delete(f"/v1/datasets/{kept}"), 507, "storage_full")
        command("backup", tmp_path / "backup.rdb", "--data-dir", server.data_dir)
        assert server.part("redis") == redis
        server.stop()
        server.start()
        assert client.job(job["id"]) == job
        (small_disk / "filler").unlink()
        until(lambda: client.post("/v1/jobs", json=small_fit()).status_code == 202)
    assert "met a fault" not in server.log.read_text() and "started again" not in server.log.read_text()
    restored = Api(tmp_path, data_name="restored")
    command("restore", tmp_path / "backup.rdb", "--data-dir", restored.data_dir)
    with restored:
        assert restored.client.job(job["id"]) == job


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    """A stopped server's folder, with the journal's length after each piece of work."""
    with Server(tmp_path_factory.mktemp("journal"), workers=1) as server:
        server.key, server.ends = server.add_key("ada"), {}
        ada = Client(server.url, server.key)

        def done(name, value):
            server.ends[name] = journal.Mark.measure(server.data_dir).size
            return value

        server.first = done("first", ada.upload({"id": list(range(100))} | answers()))
        server.second = done("second", ada.upload(answers()))
        for number in (100, 101, 102):
            row = {"id": number, "a1": number}
            done(
                number,
                ada.post(f"/v1/datasets/{server.first}/rows?id_column=id", json=row).raise_for_status(),
            )
        server.job = done("job", ada.run(small_fit()))
        server.last = done("last", ada.upload(answers()))
    return server


@pytest.fixture
def copy(stopped, tmp_path):
    server = Api(tmp_path)
    shutil.copytree(stopped.data_dir, server.data_dir)
    server.commands, server.ada = journal.files(server.data_dir)[-1], Client(server.url, stopped.key)
    return server


def refusal(server):
    before = {path: path.read_bytes() for path in server.commands.parent.iterdir()}
    done = command("serve", "--port", 0, "--data-dir", server.data_dir, check=False)
    assert done.returncode == 1 and before == {path: path.read_bytes() for path in before}
    return done.stderr


def repaired(server):
    damaged = server.commands.read_bytes()
    report = command("repair", "--data-dir", server.data_dir).stdout
    (kept,) = server.data_dir.glob(f"appendonlydir.damaged-*/{server.commands.name}")
    assert kept.read_bytes() == damaged and str(kept.parent) in report
    return report


def datasets(server):
    return [dataset["id"] for dataset in server.ada.get("/v1/datasets").json()["items"]]


@pytest.mark.parametrize("into_a_write", [0, 300])
def test_a_truncated_journal_is_named_and_repaired(stopped, copy, into_a_write):
    length = stopped.ends["job"] + into_a_write
    os.truncate(copy.commands, length)
    missing = f"{stopped.ends['last'] - length:,} bytes of acknowledged writes"
    said = refusal(copy)
    assert "truncated" in said and missing in said and "directsem repair" in said
    assert missing in command("repair", "--data-dir", copy.data_dir, "--dry-run").stdout
    assert copy.commands.stat().st_size == length
    assert "2 datasets, 1 job, and keys for 'ada'" in repaired(copy)
    with copy:
        assert datasets(copy) == [stopped.second, stopped.first]
        assert copy.ada.job(stopped.job["id"]) == stopped.job


def test_a_damaged_journal_is_named_and_what_follows_the_damage_is_recovered(stopped, copy):
    with copy.commands.open("r+b") as file:
        for after in ("first", 100):
            file.seek(stopped.ends[after] + 20)
            file.write(bytes(100))
    said = refusal(copy)
    assert f"from byte {stopped.ends['first']:,}" in said and "directsem repair" in said
    report = repaired(copy)
    assert f"dataset {stopped.second}" in report and f"rows of the dataset {stopped.first}: 1" in report
    assert "whole. Nothing" in command("repair", "--data-dir", copy.data_dir).stdout
    with copy:
        ada = copy.ada
        assert datasets(copy) == [stopped.last, stopped.first] and ada.job(stopped.job["id"]) == stopped.job
        rows = [{"id": number, "a1": number} for number in (100, 101, 102)]
        again = ada.post(f"/v1/datasets/{stopped.first}/rows?id_column=id", json=rows).json()
        assert (again["added"], again["rows"]) == (1, 103)
        for path in (f"jobs/{stopped.job['id']}", *(f"datasets/{id}" for id in datasets(copy))):
            ada.delete(f"/v1/{path}").raise_for_status()
        assert ada.get("/v1/usage").json()["server_stored_bytes"] == 0


def test_half_a_write_that_was_never_acknowledged_is_dropped_and_logged(stopped, copy, caplog):
    with copy.commands.open("ab") as file:
        file.write(b"*1\r\n$5\r\nmulti\r\n*4\r\n$4\r\nHS")
    with copy:
        assert len(datasets(copy)) == 3
    assert "last 25 bytes were dropped" in caplog.text


def test_a_folder_that_has_no_mark_is_not_cut_unasked(stopped, copy):
    (copy.data_dir / journal.MARK).unlink()
    os.truncate(copy.commands, stopped.ends["last"] - 5)
    assert "truncated" in refusal(copy)


@pytest.mark.parametrize("victim", ["*.rdb", "*.manifest"])
def test_a_damaged_snapshot_or_manifest_is_named(copy, victim):
    (path,) = copy.commands.parent.glob(victim)
    os.truncate(path, 12)
    assert "directsem restore" in refusal(copy)
    assert "directsem restore" in command("repair", "--data-dir", copy.data_dir, check=False).stderr
