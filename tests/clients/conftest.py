"""Runs the real clients against the proxy and a scripted model. See `make test-clients`."""

import asyncio
import fcntl
import os
import socket
import struct
import subprocess
from pathlib import Path

import pytest

from tests.clients.script import POLICIES

PACKAGES = os.environ.get("CLIENT_PACKAGES")
SET_FLAGS = 0x8914
UP_AND_RUNNING = 0x41


@pytest.fixture(scope="session", autouse=True)
def packages():
    """The clients call their makers' servers if they can, so they run only where there is no network."""
    if not PACKAGES:
        pytest.skip("`make test-clients` sets the clients up")
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run these under `unshare --net`"
    with socket.socket() as handle:
        fcntl.ioctl(handle, SET_FLAGS, struct.pack("16sH22x", b"lo", UP_AND_RUNNING))
    return Path(PACKAGES).absolute()


@pytest.fixture(params=["canonical", "bound"])
async def proxy(request, serve):
    return await serve(POLICIES[request.param])


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "tides.txt").write_text("High water at noon.\n")
    return folder


@pytest.fixture
def run(project, tmp_path, upstream):
    """Runs a command in the project, with an empty home and none of our environment. Returns its output.

    An upstream that has paused goes on once the command has printed the start of the long answer.
    """
    home = tmp_path / "home"
    home.mkdir()

    async def run(*command, **variables):
        process = await asyncio.create_subprocess_exec(
            *command,
            cwd=project,
            env={"HOME": str(home), "PATH": os.environ["PATH"], **variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )
        try:
            output = b""
            async with asyncio.timeout(120):
                while chunk := await process.stdout.read(2**16):
                    output += chunk
                    if upstream.pause and b"about the tide" in output:
                        upstream.pause.set()
                await process.wait()
            return output.decode()
        finally:
            if process.returncode is None:
                process.terminate()

    return run
