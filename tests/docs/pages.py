"""Reads the manual's pages, sections and code blocks."""

import re

from tests.support.paths import REPOSITORY_ROOT

README_PATH = REPOSITORY_ROOT / "README.md"
DOCS_DIRECTORY = REPOSITORY_ROOT / "docs"
PAGE_PATHS = [README_PATH, *sorted(DOCS_DIRECTORY.rglob("*.md"))]


def read_page(name):
    """Return the text of the page at the path `name`, relative to docs/."""
    return (DOCS_DIRECTORY / name).read_text()


def read_sections(name):
    """Return the text under each second-level heading of a page; the preamble's key is ""."""
    preamble, *parts = re.split(r"(?m)^## (.*)\n", read_page(name))
    return {"": preamble, **dict(zip(parts[::2], parts[1::2], strict=True))}


def find_code_blocks(path, language):
    """Return the contents of the page's fenced blocks that are marked as `language`."""
    return re.findall(rf"```{language}\n(.*?)```", path.read_text(), re.DOTALL)


def find_identifiers(text):
    """Return the identifiers in the inline code spans of `text`."""
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", text))))


def parse_table_rows(text):
    """Return the cells of each body row of the tables in `text`."""
    bodies = re.findall(r"(?m)^\| ---.*\n((?:\|.*\n)+)", text)
    lines = "".join(bodies).splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
