import stat
import zipfile
from contextlib import closing

import pytest

from highway_engine import Client
from highway_engine.settings import Settings
from highway_engine.store.embedded import embedded_database
from highway_engine.store.store import Store
from tests.rig.cluster import Cluster, run_async, sql

MESSAGE = "\\.\nSET transaction_timeout = 0;\n日本語\x00"


@pytest.fixture
def source(engine):
    return {name: engine.env[name] for name in ("HWE_DATABASE_URL", "HWE_DATA_DIR")}


@pytest.fixture
def empty(new_database, tmp_path):
    return {"HWE_DATABASE_URL": new_database("template0"), "HWE_DATA_DIR": str(tmp_path / "new")}


@pytest.fixture
def archive(hwe, source, tmp_path):
    hwe("secrets", "set", "KEY", input="hunter2\r\n")
    hwe("backup", tmp_path / "backup.zip", **source)
    return tmp_path / "backup.zip"


def tables(url):
    return sql(url, "select from pg_tables where schemaname = 'public'")


def test_a_chat_and_its_secrets_go_on_in_a_new_folder(hwe, client, source, tmp_path, request):
    run_id = client.submit("collect")["workflow_run_id"]
    client.update(run_id, "user_message", {"message": MESSAGE})
    archive = request.getfixturevalue("archive")
    assert stat.S_IMODE(archive.stat().st_mode) == 0o600

    folder = tmp_path / "data"
    restoring = hwe("restore", archive, HWE_DATABASE_URL="", HWE_DATA_DIR=str(folder))
    assert "`hwe release`" in restoring.stdout

    async def secret(url):
        async with Store.open(url, Settings(data_dir=str(folder)).encryption_key) as store:
            return await store.secrets.get(request.node.name, "KEY")

    with embedded_database(folder) as url, closing(Cluster(url, tmp_path)) as cluster:
        cluster.serve(imports=["tests.client.workflows"])
        restored = Client(cluster.url, hwe.env["API_TOKEN"])
        restored.resume(run_id)
        restored.signal(run_id, "user_message", {"message": "done"})
        assert restored.result(run_id, timeout=60) == [MESSAGE]
        assert run_async(secret(url)) == "hunter2"


def test_nothing_is_overwritten(hwe, source, empty, archive):
    assert "exists already" in hwe("backup", archive, status=1, **source).stderr
    assert "in use" in hwe("restore", archive, status=1, **source).stderr
    refused = hwe("restore", archive, status=1, HWE_SECRET_KEY="another", **empty)
    assert "another key" in refused.stderr
    assert not tables(empty["HWE_DATABASE_URL"])


def test_a_damaged_backup_loads_nothing(hwe, empty, archive):
    data = bytearray(archive.read_bytes())
    checksum = data.index(b"PK\x01\x02") + 16  # so that the fault shows only after the last line
    data[checksum] ^= 0xFF
    for damaged in (data, data[: len(data) // 2]):
        archive.write_bytes(damaged)
        assert "not a whole backup" in hwe("restore", archive, status=1, **empty).stderr
        assert not tables(empty["HWE_DATABASE_URL"])


def test_the_key_can_be_left_out(hwe, source, archive, tmp_path):
    hwe("backup", tmp_path / "keyless.zip", "--without-key", **source)
    assert zipfile.ZipFile(tmp_path / "keyless.zip").namelist() == ["database.sql"]


def test_a_wrong_database_or_place_is_refused(hwe, source, empty, tmp_path):
    assert "empty" in hwe("backup", tmp_path / "a.zip", status=1, **empty).stderr
    assert "Cannot write" in hwe("backup", tmp_path / "no/a.zip", status=1, **source).stderr
