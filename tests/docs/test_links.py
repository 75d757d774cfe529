"""The manual's relative links resolve, and the README lists every page."""

import re

import pytest

from tests.docs.pages import PAGE_PATHS, README_PATH
from tests.support.paths import REPOSITORY_ROOT

LINKING_PATHS = [*PAGE_PATHS, REPOSITORY_ROOT / "CHANGELOG.md"]


def find_links(page_path):
    """Return the target path and the anchor, which may be empty, of each relative link."""
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page_path.read_text())
    return [
        ((page_path.parent / (target or page_path.name)).resolve(), anchor)
        for target, anchor in links
    ]


def find_anchors(page_path):
    """Return the anchors that GitHub generates for the page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", page_path.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page_path", LINKING_PATHS, ids=lambda path: path.name)
def test_links_resolve(page_path):
    for target_path, anchor in find_links(page_path):
        assert target_path.exists()
        if anchor:
            assert anchor in find_anchors(target_path), target_path


def test_readme_links_to_every_page():
    linked_paths = {target_path for target_path, _ in find_links(README_PATH)}
    assert set(PAGE_PATHS) - linked_paths == {README_PATH}
