# SPDX-License-Identifier: GPL-2.0
"""The manual's links lead somewhere, and a new operator's pages are short."""

import re

import pytest
from test_config import ROOT

PAGES = sorted([ROOT / "README.md", ROOT / "examples/README.md", *ROOT.glob("docs/**/*.md")])


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_has_its_target(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert not broken


def test_a_new_operator_reads_under_2500_words():
    pages = "README.md", "docs/concepts.md", "docs/recipes.md"
    paths = [ROOT / page for page in pages] + list(ROOT.glob("examples/iptv/*"))
    assert sum(len(re.findall(r"\S*\w\S*", path.read_text())) for path in paths) < 2500
