import os
import shutil
import uuid
from contextlib import closing, contextmanager

import pytest

from support import synthetic_faces
from support.browser import Browser


@pytest.fixture
def unique_name():
    """A valid batch key, owner secret, workflow id or directory name that no other test on the host uses."""
    return uuid.uuid4().hex


@pytest.fixture
def synthetic_face_models(host):
    """Replace the host's face models by ones that tell synthetic people apart, and that `quick` fools in 6 steps."""
    directory = host.models_directory / "insightface" / "models" / "buffalo_l"
    writers = {
        directory / "det_10g.onnx": synthetic_faces.write_detector,
        directory / "w600k_r50.onnx": synthetic_faces.write_recognizer,
    }
    original_contents = {path: path.read_bytes() for path in writers}
    for path, write_model in writers.items():
        write_model(path)
    yield
    for path, content in original_contents.items():
        path.write_bytes(content)


@pytest.fixture(scope="module")
def open_browser(host):
    """A context manager that opens the page with empty site data."""
    playwright = pytest.importorskip("playwright.sync_api")
    executable = os.environ.get("CHROMIUM_PATH") or shutil.which("chromium")
    if not executable:
        pytest.skip("requires chromium on the path, or CHROMIUM_PATH")

    @contextmanager
    def open_page():
        with closing(Browser(driver, executable, host)) as browser:
            yield browser
        assert not browser.script_errors

    with playwright.sync_playwright() as driver:
        yield open_page


@pytest.fixture(scope="module")
def browser(open_browser):
    with open_browser() as browser:
        yield browser


@pytest.fixture(params=["classic", "vue"])
def renderer(browser, request):
    browser.set_renderer(request.param)
    yield
    browser.set_renderer("classic")
