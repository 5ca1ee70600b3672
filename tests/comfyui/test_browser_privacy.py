"""Uploads and exports, in Chromium against a real ComfyUI."""

import json
import re
import shutil
import uuid
import zipfile

import pillow_heif
import pytest
import requests

from support import tiny
from support.browser_workflows import (
    PACK_NAME,
    find_node,
    list_uploads,
    open_loader_workflow,
    read_output_files,
    write_photo,
)
from support.graphs import FAST_SETTINGS, get_stored_workflow_path

pytestmark = pytest.mark.parametrize("host", ["real"], indirect=True)


def test_uploaded_photos_are_protected_and_downloaded(browser, host, host_album_directory, tmp_path):
    page = browser.page
    browser.open_template(PACK_NAME, "protect_simple")
    browser.set_widgets(**FAST_SETTINGS)
    page.keyboard.press("Escape")
    thumbnails = page.locator(".haa-tiles img")

    (tmp_path / "roll" / "inner").mkdir(parents=True)
    names = ["<img src=x>.jpg", "phone.heic", "roll/scan.tif", "roll/inner/web.webp", "last.png"]
    pillow_heif.register_heif_opener()
    for seed, name in enumerate(names):
        tiny.create_photo(seed=seed).to_pil().save(tmp_path / name)
    for label, selection in (
        ("Upload a folder", host_album_directory),
        ("Upload photos", [tmp_path / name for name in names[:2]]),
    ):
        browser.upload_files(selection, label)
        browser.wait_for_thumbnails(2 if selection is host_album_directory else 4)
        if selection is host_album_directory:
            page.get_by_text("Not uploaded: notes.txt").wait_for()
    panel = page.locator(".haa-uploads").bounding_box()
    browser.drop_files([tmp_path / "roll"], panel["x"] + 30, panel["y"] + 50)
    browser.wait_for_thumbnails(6)
    browser.drop_files([tmp_path / "last.png"], panel["x"] + 30, panel["y"] - 60)  # On the node itself.
    browser.wait_for_thumbnails(7)
    page.get_by_title("Remove wall.jpg").click()
    browser.wait_for_thumbnails(6)
    assert thumbnails.first.get_attribute("alt") == "_img src=x_.jpg"

    assert browser.run_workflow() == "execution_success"
    with page.expect_download() as download:
        page.get_by_role("button", name="Download all (6)").click()
    archive = zipfile.ZipFile(download.value.path())
    assert archive.namelist() == [f"{stem}.png" for stem in ("_img src=x_", "cutout", "last", "phone", "scan", "web")]
    assert all(archive.read(name) == read_output_files(host, "protected")[name] for name in archive.namelist())
    assert "cutout" not in browser.export_all_formats()
    browser.reload()
    browser.wait_for_thumbnails(6)
    page.get_by_role("button", name="Remove all").click()
    browser.wait_for_thumbnails(0)
    assert not list_uploads(host, "last.png")


def test_exports_contain_no_absolute_path_or_previewed_report(browser, host, host_album_directory):
    workflow = json.loads(get_stored_workflow_path("0.1.0", "protect_advanced").read_bytes())
    find_node(workflow, "HAALoadPhotos")["widgets_values"] = [str(host_album_directory)]
    browser.load_workflow(workflow)
    assert browser.run_workflow(**FAST_SETTINGS) == "execution_success"
    browser.locate_summary("cutout.png").first.wait_for()
    history = requests.get(f"{host.url}/history?max_items=1", timeout=60).json()
    png_metadata = json.dumps([entry["prompt"] for entry in history.values()], ensure_ascii=False)
    for private_text in (host_album_directory.name, "cutout", "wall"):
        assert private_text not in browser.export_all_formats() + png_metadata

    typed_path = shutil.copytree(host_album_directory, host_album_directory.with_name("typed by anna"))
    browser.type_into_widget("HAALoadPhotos", "folder", str(typed_path))
    browser.page.get_by_text(str(typed_path)).wait_for()
    assert "anna" not in browser.export_all_formats()
    browser.reload()
    browser.page.get_by_text(str(typed_path)).wait_for()
    assert browser.run_workflow() == "execution_success"


@pytest.mark.usefixtures("renderer")
def test_promoted_folder_is_masked_and_receives_uploads(browser, host_album_directory, tmp_path):
    page = browser.page
    open_loader_workflow(browser)
    browser.convert_to_subgraph("HAALoadPhotos", "folder")
    browser.set_promoted_widget(str(host_album_directory))
    assert host_album_directory.name not in browser.export_all_formats()
    page.locator(".haa-path:visible").get_by_text(str(host_album_directory)).wait_for()
    assert browser.run_workflow() == "execution_success"
    browser.locate_summary("Passed over notes.txt").wait_for()  # On the subgraph node.

    browser.open_subgraph()
    browser.locate_summary("Passed over notes.txt").wait_for()
    browser.upload_files(write_photo(tmp_path))
    browser.wait_for_thumbnails(1)
    browser.locate_summary("Out of date").wait_for()
    (loader,) = browser.get_prompt_nodes()
    assert loader["inputs"]["folder"].startswith("haa_uploads/")
    page.evaluate("app.extensionManager.command.execute('Comfy.Graph.ExitSubgraph')")
    page.locator(".haa-summary h3:visible").wait_for()
    page.get_by_role("button", name="Remove all").click()
    browser.wait_for_thumbnails(0)


@pytest.mark.parametrize("input_name", ["folder", "only_people", "except_people"])
@pytest.mark.parametrize("source_type", [None, "PrimitiveNode", "PrimitiveString"])
def test_album_path_is_masked_in_every_source_widget(browser, source_type, input_name):
    browser.load_workflow({"id": str(uuid.uuid4()), "version": 0.4, "nodes": [], "links": []})
    browser.page.evaluate(
        """([sourceType, inputName]) => {
            const [album, source] = ["HAAProtectAlbum", sourceType].filter(Boolean).map(type => {
                const node = LiteGraph.createNode(type);
                app.graph.add(node);
                return node;
            });
            source?.connect(0, album, album.findInputSlot(inputName));
            (source?.widgets[0] ?? album.widgets.find(widget => widget.name == inputName)).value = "/home/anna";
        }""",
        [source_type, input_name],
    )
    exported = browser.export_all_formats()
    assert "anna" not in exported
    assert "private:" in exported


def test_export_gives_second_browser_no_access(browser, open_browser, host, tmp_path):
    path = write_photo(tmp_path)
    open_loader_workflow(browser)
    browser.upload_files(path)
    assert browser.run_workflow() == "execution_success"
    browser.locate_summary("").wait_for()
    owner_secret = browser.page.evaluate("localStorage.getItem('haa.owner')")
    assert owner_secret not in browser.export_all_formats() + requests.get(f"{host.url}/history", timeout=60).text

    with open_browser() as second_browser:
        second_browser.load_workflow(browser.serialize_workflow())
        second_browser.queue_prompt()
        second_browser.page.locator(".haa-refusal").wait_for()
        assert second_browser.page.locator(".haa-summary p:visible").count() == 1
        second_browser.upload_files(write_photo(tmp_path))
        second_browser.wait_for_thumbnails(1)
        assert second_browser.page.get_by_alt_text(path.name).count() == 0
        assert second_browser.get_prompt_nodes() == browser.get_prompt_nodes()
        second_browser.page.get_by_role("button", name="Remove all").click()
        second_browser.wait_for_thumbnails(0)
    assert list_uploads(host, path.name)
    browser.page.get_by_role("button", name="Remove all").click()
    browser.wait_for_thumbnails(0)


def test_upload_can_be_used_or_removed_after_undo(browser, host, tmp_path):
    page = browser.page
    path = write_photo(tmp_path)
    newest_batch_row = page.locator(".haa-unused-batch:visible").first
    open_loader_workflow(browser)
    browser.upload_files(path)
    for button_label in ("Use", "Remove"):
        browser.wait_for_thumbnails(1)
        page.keyboard.press("Control+z")
        browser.wait_for_thumbnails(0)
        assert list_uploads(host, path.name)
        with page.expect_response(re.compile("/haa/uploads/")):
            newest_batch_row.get_by_role("button", name=button_label).click()
    assert not list_uploads(host, path.name)
    assert not [message for message in browser.console_messages if "checkState" in message]
