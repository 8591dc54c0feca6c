"""A real S3-compatible server on loopback: SeaweedFS."""

import json
import subprocess

import httpx2
from obstore.exceptions import BaseError
from obstore.store import S3Store

from tests.rig import PATIENCE, eventually, free_port, require_program

KEY, SECRET, BUCKET = "test-key", "test-secret", "files"


class S3Server:
    def __init__(self, folder):
        self._folder = folder
        self._ports = {name: free_port() for name in ("master", "volume", "filer", "s3")}
        endpoint = f"http://127.0.0.1:{self._ports['s3']}"
        self.env = {
            "HWE_S3_URL": f"s3://{BUCKET}/engine",
            "HWE_S3_ENDPOINT": endpoint,
            "HWE_S3_ACCESS_KEY_ID": KEY,
            "HWE_S3_SECRET_ACCESS_KEY": SECRET,
        }
        self._bucket = S3Store(
            BUCKET,
            endpoint=endpoint,
            access_key_id=KEY,
            secret_access_key=SECRET,
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
        )

    def __enter__(self):
        folder = self._folder
        credentials = [{"accessKey": KEY, "secretKey": SECRET}]
        identity = {"name": "test", "credentials": credentials, "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = [
            *(f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
            *("-s3", f"-s3.config={folder / 's3.json'}", "-s3.port.iceberg=0"),
            *("-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=0"),
            *(f"-{name}.port={port}" for name, port in self._ports.items()),
            *(f"-{name}.port.grpc={free_port()}" for name in self._ports),
        ]
        with (folder / "weed.log").open("ab") as log:
            command = [require_program("weed"), "server", *options]
            self._popen = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder)
        try:
            eventually(self._is_ready, PATIENCE * 2)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._popen.kill()
        self._popen.wait()

    def names(self):
        return {each["path"] for each in self._bucket.list().collect()}

    def _is_ready(self):
        assert self._popen.poll() is None, (self._folder / "weed.log").read_text()
        try:
            httpx2.post(
                f"http://127.0.0.1:{self._ports['filer']}/buckets/{BUCKET}/", trust_env=False
            )
            self._bucket.put("probe", b"1")
            self._bucket.delete("probe")
        except (httpx2.TransportError, BaseError, OSError):
            return False
        return True
