from tests.service.harness import Client, Server, command
from tests.service.surveys import long_fit, small_fit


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
