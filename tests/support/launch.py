"""Running `haa` on several local processes."""

import os
import socket
import subprocess
import sys

from support.paths import PROJECT_ROOT


def run_on_two_processes(*arguments):
    """Run `haa` under `accelerate launch` on loopback, assert that it succeeds, and return the CompletedProcess."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    # Despite its name, --multi_gpu also starts several processes on a CPU.
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes=2"]
    launcher += ["--main_process_ip=127.0.0.1", f"--main_process_port={port}"]
    command = [*launcher, "-m", "haa_engine", *map(str, arguments)]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    if sys.platform == "linux":
        environment["GLOO_SOCKET_IFNAME"] = "lo"
    process = subprocess.run(command, cwd=PROJECT_ROOT, env=environment, capture_output=True, text=True, timeout=600)
    assert process.returncode == 0, process.stderr[-3000:]
    return process
