import resource
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from tests.service.harness import Client, Server, command
from tests.service.surveys import long_fit, small_fit

from directsem_service import backups
from directsem_worker.settings import WorkerSettings


def settings(folder):
    return WorkerSettings(data_dir=folder, redis_url=None)


def test_a_backup_of_a_running_server_restores_keys_data_results_and_unfinished_jobs(tmp_path, large_answers):
    backup = tmp_path / "backup.rdb"
    with Server(tmp_path, workers=1) as server:
        key = server.add_key("ada")
        ada = Client(server.url, key)
        dataset, finished = ada.upload(large_answers), ada.run(small_fit())
        with server.paused("long"):
            waiting = ada.submit(long_fit(dataset, 4000))
            command("backup", backup, "--data-dir", server.data_dir)
            assert ada.job(waiting)["status"] == "queued"
        expected = ada.result_bytes(waiting)
    assert backup.stat().st_mode & 0o077 == 0
    assert (
        "already holds data" in command("restore", backup, "--data-dir", server.data_dir, check=False).stderr
    )

    restored = Server(tmp_path, data_name="restored")
    command("restore", backup, "--data-dir", restored.data_dir)
    with restored:
        ada = Client(restored.url, key)
        assert ada.job(finished["id"]) == finished
        assert ada.result_bytes(waiting) == expected
        assert ada.get(f"/v1/datasets/{dataset}").json()["rows"] == len(large_answers["a1"])


@pytest.fixture
def backup(server, large_dataset, tmp_path):
    backups.back_up(settings(server.data_dir), tmp_path / "good.rdb")
    return (tmp_path / "good.rdb").read_bytes()


def test_a_backup_that_runs_out_of_room_keeps_the_last_one_and_leaves_nothing(server, backup):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    # Backups usually go to another file system, which a rename cannot reach.
    with tempfile.TemporaryDirectory(dir="/dev/shm" if Path("/dev/shm").is_dir() else None) as folder:
        target = Path(folder) / "backup.rdb"
        target.write_bytes(backup)
        done = command("backup", target, "--data-dir", server.data_dir, check=False, preexec_fn=little_room)
        assert target.read_bytes() == backup
        assert done.returncode == 1 and "could not be written: File too large" in done.stderr
        assert list(Path(folder).iterdir()) == [target]
    assert list(server.data_dir.glob("*.rdb")) == []


@pytest.mark.parametrize("is_running", [True, False])
def test_backups_at_once_all_end_well(server, backup, tmp_path, is_running):
    folder = server.data_dir if is_running else tmp_path / "stopped"
    if not is_running:
        backups.restore(settings(folder), tmp_path / "good.rdb")
    targets = [tmp_path / f"{number}.rdb" for number in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda target: command("backup", target, "--data-dir", folder), targets))
    assert all(target.stat().st_size > 0.9 * len(backup) for target in targets)
    assert list(folder.glob("*.rdb")) == []


@pytest.mark.parametrize("damage", ["cut short", "one bit"])
def test_a_damaged_backup_is_named_and_does_not_block_the_next_try(backup, tmp_path, damage):
    half = len(backup) // 2
    rest = bytes([backup[half] ^ 1]) + backup[half + 1 :] if damage == "one bit" else b""
    (tmp_path / "bad.rdb").write_bytes(backup[:half] + rest)
    done = command("restore", tmp_path / "bad.rdb", "--data-dir", tmp_path / "new", check=False)
    assert done.returncode == 1 and "bad.rdb is damaged or cut short" in done.stderr
    assert not (tmp_path / "new").exists()
    backups.restore(settings(tmp_path / "new"), tmp_path / "good.rdb")
