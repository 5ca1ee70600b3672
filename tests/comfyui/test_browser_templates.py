"""Opening and running the templates, in Chromium against a real ComfyUI."""

import io
import json
import re
import shutil

import pytest
import torch

from haa_engine.models.catalog.entries import get_entry

from support import tiny
from support.browser_workflows import (
    PACK_NAME,
    count_executed_prompts,
    find_node,
    read_output_files,
    write_photo,
)
from support.graphs import FAST_SETTINGS, TEMPLATE_DIRECTORY, find_overlapping_nodes, get_stored_workflow_path
from support.random_perturbation import write_noisy_copies

pytestmark = pytest.mark.parametrize("host", ["real"], indirect=True)

TEMPLATE_NAMES = sorted(path.stem for path in TEMPLATE_DIRECTORY.glob("*.json"))

# verify_with_editor needs an image editor's weights.
RUNNABLE_TEMPLATE_NAMES = [name for name in TEMPLATE_NAMES if name != "verify_with_editor"]


def test_template_browser_lists_every_workflow_with_thumbnail(browser):
    browser.open_templates(PACK_NAME)
    for name in TEMPLATE_NAMES:
        image = browser.get_template_card(name).locator("img").first
        image.scroll_into_view_if_needed()
        browser.page.wait_for_function("image => image.naturalWidth", arg=image.element_handle())
        assert image.evaluate("image => image.naturalWidth") == 480


@pytest.mark.parametrize("name", RUNNABLE_TEMPLATE_NAMES)
def test_template_runs_without_changing_workflow(browser, host, host_album_directory, name):
    browser.open_template(PACK_NAME, name)
    browser.set_widgets(folder=host_album_directory.name, output_folder=host_album_directory.name, **FAST_SETTINGS)
    if name == "protect_quick":  # It protects only faces.
        (host_album_directory / "wall.jpg").unlink()
    if name == "stress_test":  # It refuses a protected set that equals the clean one.
        noisy_directory = write_noisy_copies(host_album_directory, host_album_directory / "noisy")
        script = "path => { app.graph.findNodesByType('HAALoadPhotos')[1].widgets[0].value = path }"
        browser.page.evaluate(script, str(noisy_directory))
    prompt = browser.get_prompt_nodes()
    browser.queue_prompt()
    assert browser.wait_for_result() == "execution_success"
    assert browser.get_prompt_nodes() == prompt  # No seed was randomized.
    browser.locate_summary("").first.wait_for()
    browser.page.wait_for_timeout(1000)  # The nodes grow as their images arrive.
    assert not find_overlapping_nodes(browser.serialize_workflow())
    assert not re.search("wall|cutout|sample_1", browser.export_all_formats())
    if "HAAComparePhotos" in json.dumps(prompt):
        browser.page.locator(".haa-image-groups img").first.wait_for(state="attached")


def test_model_offer_downloads_missing_files_before_queueing(browser, host, host_album_directory):
    shutil.copytree(host.models_directory / "reward_models", host.models_directory / "bert_tokenizer")
    initial_prompt_count = count_executed_prompts(host)
    offer = browser.page.locator(".haa-offer")
    browser.open_template(PACK_NAME, "protect_advanced")
    browser.set_widgets(folder=host_album_directory.name, face_reward=get_entry("facescore").file)
    browser.queue_prompt()
    for expected_text in (get_entry("sd15").file, "2.1 GB", get_entry("sd15").licence, "FS_model.pt (no known hash)"):
        assert expected_text in offer.inner_text()
    offer.get_by_role("button", name="Cancel").click()
    assert host.hub.range_headers == []

    browser.set_widgets(**FAST_SETTINGS)
    browser.queue_prompt()
    host.hub.status = 404
    offer.get_by_role("button", name="Download").click()
    assert "404" in offer.locator(".haa-warning").inner_text()
    assert count_executed_prompts(host) == initial_prompt_count
    torch.save(tiny.create_reward_weights(), weights := io.BytesIO())
    host.hub.status = None
    host.hub.content = weights.getvalue()
    offer.get_by_role("button", name="Download").click()
    assert browser.wait_for_result() == "execution_success"
    assert (host.models_directory / "reward_models" / "FS_model.pt").read_bytes() == weights.getvalue()


def test_invalid_output_node_stops_prompt_before_protection(browser, host_album_directory):
    browser.open_template(PACK_NAME, "protect_simple")
    assert "Nothing was started" in browser.run_workflow(
        folder=host_album_directory.name, quality=1000, **FAST_SETTINGS
    )
    assert not browser.page.evaluate("window.hasPreview")


def test_cancelled_prompt_saves_nothing_and_does_not_affect_later_prompts(browser, host, host_album_directory):
    browser.open_template(PACK_NAME, "protect_simple")
    assert browser.run_workflow(folder=host_album_directory.name, **FAST_SETTINGS) == "execution_success"
    expected_files = read_output_files(host, host_album_directory.name)
    browser.set_widgets(steps=50_000)
    browser.queue_prompt()
    browser.cancel_at_preview()
    assert browser.wait_for_result() == "execution_interrupted"
    assert read_output_files(host, host_album_directory.name) == expected_files
    assert browser.run_workflow(steps=3) == "execution_success"
    shutil.rmtree(host.output_directory / host_album_directory.name)
    assert browser.run_workflow(steps=2) == "execution_success"
    assert read_output_files(host, host_album_directory.name) == expected_files


@pytest.mark.usefixtures("renderer")
def test_missing_photos_are_refused_on_node_before_model_offer(browser, host, tmp_path):
    page = browser.page
    initial_prompt_count = count_executed_prompts(host)
    browser.load_workflow(json.loads((TEMPLATE_DIRECTORY / "protect_simple.json").read_bytes()))
    browser.queue_prompt()
    refusal = page.locator(".haa-refusal")
    assert "Upload" in refusal.inner_text()
    assert page.locator(".haa-offer").count() == 0
    assert count_executed_prompts(host) == initial_prompt_count

    browser.upload_files(write_photo(tmp_path))
    refusal.wait_for(state="detached")
    browser.queue_prompt()
    page.locator(".haa-offer").get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Remove all").click()
    browser.wait_for_thumbnails(0)


def test_stored_workflow_keeps_unlisted_preset(browser):
    workflow = json.loads(get_stored_workflow_path("0.1.0", "protect_advanced").read_bytes())
    browser.load_workflow(workflow)
    browser.set_widgets(preset="subtle")
    browser.load_workflow(browser.serialize_workflow())
    (attack,) = (node for node in browser.get_prompt_nodes() if node["class_type"] == "HAAAttack")
    assert attack["inputs"]["preset"] == "subtle"


def test_stored_workflow_with_trailing_widget_values_loads_unchanged(browser):
    workflow = json.loads(get_stored_workflow_path("0.1.0", "protect_advanced").read_bytes())
    browser.load_workflow(workflow)
    expected = browser.get_prompt_nodes()
    find_node(workflow, "HAAAttack")["widgets_values"] += ["", "a.jpg: 1 face"]
    browser.load_workflow(workflow)
    assert browser.get_prompt_nodes() == expected
