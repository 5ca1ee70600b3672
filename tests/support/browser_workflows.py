"""Workflows and files that the browser tests share."""

import uuid

import requests

from support import tiny

PACK_NAME = "comfyui-haa"


def count_executed_prompts(host):
    return len(requests.get(f"{host.url}/history", timeout=60).json())


def find_node(workflow, node_type):
    return next(node for node in workflow["nodes"] if node["type"] == node_type)


def read_output_files(host, directory_name):
    return {path.name: path.read_bytes() for path in (host.output_directory / directory_name).glob("*")}


def list_uploads(host, file_name):
    return list(host.uploads_directory.rglob(file_name))


def write_photo(directory):
    path = directory / f"{uuid.uuid4().hex}.png"
    tiny.create_photo().to_pil().save(path)
    return path


def open_loader_workflow(browser):
    """Open the smallest workflow that reads photos: Load Photos, linked to a stock preview."""
    browser.page.keyboard.press("Escape")
    browser.load_workflow({"id": str(uuid.uuid4()), "version": 0.4, "nodes": [], "links": []})
    browser.page.evaluate(
        """() => {
            const [loader, preview] = ["HAALoadPhotos", "PreviewImage"].map((type, index) => {
                const node = LiteGraph.createNode(type);
                node.pos = [300 + 600 * index, 250];
                app.graph.add(node);
                return node;
            });
            loader.connect(0, preview, 0);
            app.canvas.ds.reset();
        }"""
    )
    browser.page.keyboard.press("Shift")  # Creates an undo step.
