import re

import pytest

from support.paths import PROJECT_ROOT

PAGES = sorted([*PROJECT_ROOT.glob("*.md"), *PROJECT_ROOT.glob("docs/*.md")])
LOCAL_LINK_PATTERN = re.compile(r'(?:\]\(|src=")(?!https?:)([^)"]+)')
SOURCE_PATH_PATTERN = re.compile(r"`((?:haa_engine|nodes|tests|web|benchmarks)/[\w./-]*)`")


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve_to_file_and_heading(page):
    for link in LOCAL_LINK_PATTERN.findall(page.read_text(encoding="utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in list_anchors(target), link


@pytest.mark.parametrize("page", [page for page in PAGES if page.name != "CHANGELOG.md"], ids=lambda page: page.name)
def test_quoted_source_paths_exist(page):
    paths = SOURCE_PATH_PATTERN.findall(page.read_text(encoding="utf-8"))
    assert [path for path in paths if not (PROJECT_ROOT / path).exists()] == []
