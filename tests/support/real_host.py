"""A real ComfyUI server on loopback, with a base directory of its own."""

import json
import os
import socket
import subprocess
import sys
import time
import uuid
from functools import partial

import requests
import websocket

from .graphs import MAX_UPLOAD_MEGABYTES, RunResult
from .hub import MockHub
from .paths import PROJECT_ROOT

STARTUP_TIMEOUT_SECONDS = 180
REQUEST_TIMEOUT_SECONDS = 60
EVENT_TIMEOUT_SECONDS = 600
FINAL_EVENTS = ("execution_success", "execution_error", "execution_interrupted")


class RealHost:
    def __init__(self, comfyui_directory, base_directory):
        self.base_directory = base_directory
        self.input_directory = base_directory / "input"
        self.output_directory = base_directory / "output"
        self.models_directory = base_directory / "models"
        self.uploads_directory = base_directory / "user" / "__haa" / "haa_uploads"
        self.private_directory = base_directory / "user" / "__haa" / "haa_private"
        self.hub = MockHub()
        (base_directory / "custom_nodes").mkdir()
        (base_directory / "custom_nodes" / "comfyui-haa").symlink_to(PROJECT_ROOT, target_is_directory=True)
        with socket.create_server(("127.0.0.1", 0)) as unused_socket:
            port = unused_socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"

        command = [os.environ.get("COMFYUI_PYTHON", sys.executable), "main.py"]
        command += ["--listen", "127.0.0.1", "--port", str(port), "--max-upload-size", str(MAX_UPLOAD_MEGABYTES)]
        command += ["--base-directory", base_directory, "--database-url", f"sqlite:///{base_directory}/host.db"]
        command += os.environ.get("COMFYUI_ARGS", "--cpu").split()
        option_definitions = (comfyui_directory / "comfy" / "cli_args.py").read_text(encoding="utf-8")
        command.append("--offline" if '"--offline"' in option_definitions else "--disable-api-nodes")
        self.has_asset_database = '"--enable-assets"' in option_definitions
        if self.has_asset_database:
            command.append("--enable-assets")
        environment = os.environ | {"HF_ENDPOINT": self.hub.url}
        self._start_process = partial(subprocess.Popen, command, cwd=comfyui_directory, env=environment)
        self._start_server()

    def close(self):
        self._stop_server()
        self.hub.shutdown()

    def restart(self):
        self._stop_server()
        self._start_server()

    def has_node_type(self, node_type):
        return node_type in self._get_json(f"object_info/{node_type}")

    def get_input_specs(self, node_type):
        """Return (type, options) by input name: the required inputs, then the optional ones."""
        groups = self._get_json(f"object_info/{node_type}")[node_type]["input"]
        specs = {}
        for group in ("required", "optional"):
            for name, (input_type, *options) in groups.get(group, {}).items():
                if isinstance(input_type, list):  # The V1 format of a combo.
                    specs[name] = ("COMBO", {"options": input_type})
                else:
                    specs[name] = (input_type, options[0] if options else {})
        return specs

    def run(self, prompt, cancel_at_preview=False, workflow_id=None, extra_data=None):
        """Queue `prompt`, and return its RunResult once the job is in the history."""
        client_id = uuid.uuid4().hex
        events_url = f"{self.url.replace('http', 'ws')}/ws?clientId={client_id}"
        events = websocket.create_connection(events_url, timeout=EVENT_TIMEOUT_SECONDS)
        try:
            events.recv()
            extra_data = {"extra_pnginfo": {"workflow": {"id": workflow_id}}} | (extra_data or {})
            body = {"prompt": prompt, "client_id": client_id, "extra_data": extra_data}
            response = requests.post(f"{self.url}/api/prompt", json=body, timeout=REQUEST_TIMEOUT_SECONDS)
            if not response.ok or response.json()["node_errors"]:
                return RunResult(error=response.text)
            result = RunResult()
            while self._record_event(events.recv(), result) not in FINAL_EVENTS:
                if cancel_at_preview and result.preview_count == 1:
                    requests.post(f"{self.url}/api/interrupt", timeout=REQUEST_TIMEOUT_SECONDS)
            while self._get_json("queue")["queue_running"]:
                time.sleep(0.05)
            return result
        finally:
            events.close()

    def _start_server(self):
        log_path = self.base_directory / "server.log"
        with log_path.open("ab") as log:
            self._process = self._start_process(stdout=log, stderr=log)
        if not self._wait_until_ready():
            self.close()
            raise RuntimeError(log_path.read_text())

    def _stop_server(self):
        self._process.kill()
        self._process.wait()

    def _get_json(self, route):
        return requests.get(f"{self.url}/api/{route}", timeout=REQUEST_TIMEOUT_SECONDS).json()

    def _wait_until_ready(self):
        deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                self._get_json("queue")
                return True
            except requests.ConnectionError:
                time.sleep(0.3)
        return False

    def _record_event(self, message, result):
        """Add a websocket message to `result`, and return its event type."""
        if isinstance(message, bytes):
            result.preview_count += 1
            return "preview"
        event = json.loads(message)
        data = event["data"]
        match event["type"]:
            case "progress":
                result.progress.append(data["value"] / data["max"])
            case "haa.summary":
                result.record_summary(data)
            case "executed":
                result.record_ui_output(data["output"] or {}, self.output_directory)
            case "execution_error":
                result.error = data["exception_message"]
                result.error_node_type = data["node_type"]
                result.error_type = data["exception_type"].rpartition(".")[2]
            case "execution_interrupted":
                result.cancelled = True
        return event["type"]
