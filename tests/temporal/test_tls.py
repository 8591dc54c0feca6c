"""Mutual TLS, through a proxy on loopback in front of the development server."""

import asyncio
import ssl
import subprocess

import pytest

from tests.rig import require_program
from tests.temporal.conftest import WORKFLOWS


@pytest.fixture
def files(tmp_path):
    """One self-signed certificate, as the authority and for both ends."""
    certificate, key = str(tmp_path / "certificate.pem"), str(tmp_path / "key.pem")
    options = """req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=proxy
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:false"""
    command = [require_program("openssl"), *options.split(), "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


@pytest.fixture
async def proxy(temporal, files):
    async def pipe(reader, writer):
        try:
            while chunk := await reader.read(65536):
                writer.write(chunk)
        finally:
            writer.close()

    async def serve(reader, writer):
        back, forth = await asyncio.open_connection("127.0.0.1", temporal.port)
        await asyncio.gather(pipe(reader, forth), pipe(back, writer), return_exceptions=True)

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=files[0])
    context.load_cert_chain(*files)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    server = await asyncio.start_server(serve, "127.0.0.1", 0, ssl=context)
    yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    server.close()


async def test_a_run_needs_the_client_certificate(cluster, proxy, files):
    def check():
        cluster.env |= {"HWE_TEMPORAL_ADDRESS": proxy, "HWE_TEMPORAL_TLS_CA": files[0]}
        without = cluster.serve(worker=False)
        assert cluster.api().get("/health").status_code == 503
        without.kill()

        identity = {"HWE_TEMPORAL_TLS_CERT": files[0], "HWE_TEMPORAL_TLS_KEY": files[1]}
        server = cluster.serve(imports=WORKFLOWS, env=identity)
        assert cluster.api().start("identity", value=7).output() == 7
        server.kill()

    await asyncio.to_thread(check)


@pytest.mark.parametrize(
    ("setting", "advice"),
    [("HWE_TEMPORAL_TLS_CA", "Cannot read nowhere.pem"), ("HWE_TEMPORAL_TLS_KEY", "Set both")],
)
def test_a_wrong_setting_is_named(cluster, setting, advice):
    done = cluster.hwe("worker", env={setting: "nowhere.pem"})
    assert done.returncode != 0
    assert advice in done.stderr
    assert "Traceback" not in done.stderr
