"""Summaries, widgets and help pages, in Chromium against a real ComfyUI."""

import shutil
import uuid

import pytest

from haa_engine.models.catalog.entries import get_entry

from support.browser_workflows import PACK_NAME, open_loader_workflow
from support.graphs import FAST_SETTINGS

pytestmark = pytest.mark.parametrize("host", ["real"], indirect=True)


def test_summary_shows_verdict_and_opens_report(browser, host, host_album_directory, request, tmp_path):
    page = browser.page
    dino_path = host.models_directory / "metrics" / get_entry("dino").file
    backup_path = shutil.move(dino_path, tmp_path)
    request.addfinalizer(lambda: shutil.move(backup_path, dino_path))
    browser.open_template(PACK_NAME, "protect_then_verify")
    browser.set_widgets(folder=host_album_directory.name, **FAST_SETTINGS)
    browser.queue_prompt()
    page.get_by_role("checkbox", name=get_entry("dino").file).uncheck()
    page.get_by_role("button", name="Run without").click()
    assert browser.wait_for_result() == browser.run_workflow() == "execution_success"  # No second dialog.
    browser.reload()
    assert page.locator(".haa-verdict").first.inner_text() == "Fine-tuning: INCONCLUSIVE"
    clean_box, protected_box = (
        page.get_by_role("figure", name=label).bounding_box() for label in ("Clean", "Protected")
    )
    assert clean_box["y"] == protected_box["y"]
    assert clean_box["x"] + clean_box["width"] <= protected_box["x"]
    with page.context.expect_page() as report_tab:
        page.get_by_role("button", name="Open the private report").click()
    assert report_tab.value.locator("img").first.evaluate("image => image.decode().then(() => image.naturalWidth)")
    assert "Do not share" in report_tab.value.inner_text("body")
    with pytest.raises(Exception, match="Content Security Policy"):
        report_tab.value.add_script_tag(content="window.ran = true")
    report_tab.value.close()

    assert page.locator(".haa-outdated").count() == 0
    browser.set_widgets(samples=2)
    page.locator(".haa-verdict.outdated").first.wait_for()
    browser.locate_summary("Out of date: run again").wait_for()  # Strict: no summary upstream is outdated.
    browser.set_widgets(samples=FAST_SETTINGS["samples"])
    page.locator(".haa-outdated").wait_for(state="detached")


def test_number_widget_keeps_small_weight(browser):
    browser.open_template(PACK_NAME, "protect_advanced")
    for text in ("0.004", "0.0000125"):
        browser.type_into_widget("HAADenoisingTerm", "weight", text)
        browser.load_workflow(browser.serialize_workflow())
        (term,) = (node for node in browser.get_prompt_nodes() if node["class_type"] == "HAADenoisingTerm")
        assert term["inputs"]["weight"] == float(text)


def test_summary_survives_reload_and_stays_in_its_workflow(browser, host_album_directory):
    browser.open_template(PACK_NAME, "protect_simple")
    browser.set_widgets(folder=host_album_directory.name, **FAST_SETTINGS | {"steps": 60})
    browser.queue_prompt()
    browser.page.wait_for_function("window.hasPreview")
    first_tab_name = browser.page.evaluate("app.extensionManager.workflow.activeWorkflow.filename")
    browser.load_workflow(
        browser.serialize_workflow() | {"id": str(uuid.uuid4())}
    )  # The same nodes and ids, in another tab.
    assert browser.page.evaluate("window.executionResult") is None
    assert browser.wait_for_result() == "execution_success"
    browser.page.wait_for_timeout(1000)
    assert browser.locate_summary("").count() == 0

    browser.page.evaluate("window.hasPreview = null")
    assert browser.run_workflow() == "execution_success"  # All from the cache.
    assert not browser.page.evaluate("window.hasPreview")
    browser.locate_summary("wall.jpg: NO FACE FOUND").first.wait_for()
    browser.page.locator(".workflow-tabs").get_by_text(first_tab_name).last.click()
    browser.locate_summary("wall.jpg: NO FACE FOUND").first.wait_for()
    browser.reload()
    browser.locate_summary("wall.jpg: NO FACE FOUND").first.wait_for()
    browser.locate_summary("Passed over notes.txt").wait_for()


@pytest.mark.usefixtures("renderer")
def test_long_summary_scrolls_inside_node(browser, host_album_directory):
    page = browser.page
    for index in range(40):
        (host_album_directory / f"a long name for the stray file number {index}.txt").touch()
    open_loader_workflow(browser)
    assert browser.run_workflow(folder=host_album_directory.name) == "execution_success"
    summary = browser.locate_summary("Passed over")
    assert summary.evaluate("panel => panel.clientHeight < 400 && panel.scrollHeight > 2 * panel.clientHeight")
    summary.hover()
    page.mouse.wheel(0, 100)
    page.wait_for_function("panel => panel.scrollTop", arg=summary.element_handle())
    assert page.evaluate("app.canvas.ds.scale") == 1


def test_refusal_during_job_shows_on_node_beside_earlier_warnings(browser, host_album_directory):
    browser.open_template(PACK_NAME, "protect_simple")
    assert browser.run_workflow(folder=host_album_directory.name, **FAST_SETTINGS) == "execution_success"
    message = browser.run_workflow(file_format="jpeg", budget_levels=1)  # JPEG cannot hold cutout.png's alpha.
    assert browser.page.locator(".haa-refusal").inner_text() == message.strip()
    browser.locate_summary("Out of date").get_by_text("TOO WEAK").first.wait_for()


def test_album_preview_shows_sheet(browser, host_album_directory):
    browser.open_template(PACK_NAME, "protect_album")
    assert browser.run_workflow(folder=host_album_directory.name, preview=True, **FAST_SETTINGS) == "execution_success"
    sheet = browser.page.locator(".haa-image-groups img")
    sheet.scroll_into_view_if_needed()
    assert sheet.evaluate("image => image.decode().then(() => image.naturalWidth)")


def test_node_shows_help_page(browser):
    browser.open_template(PACK_NAME, "demo")
    browser.page.evaluate("app.canvas.selectNode(app.graph.nodes.find(node => node.type == 'HAALoadDemo'))")
    browser.page.get_by_test_id("info-button").or_(browser.page.get_by_label("Node Info")).first.click()
    assert browser.page.get_by_text("They include no face detector").inner_text().startswith("These models protect")
