# SPDX-License-Identifier: GPL-2.0
"""Each promise in docs/security.md names a test, and each test that it names exists."""

import re

import pytest
from conftest import ROOT

TEXT = (ROOT / "docs/security.md").read_text()
SECTIONS = dict(part.partition("\n")[::2] for part in TEXT.split("\n## ")[1:])
# Loose, so that a mistyped name is looked up rather than passed over.
REFERENCE = re.compile(r"[^\s`]+::[^\s`]+")
NAMED = sorted(set(REFERENCE.findall(TEXT)) - {"FILE::NAME"})


def tables(text):
    """Each as (header, rows), and each of those as a list of cells."""
    for table in re.findall(r"(?:^\|.*\n)+", text, re.M):
        header, _, *rows = (line.strip("| ").split(" | ") for line in table.splitlines())
        yield header, rows


def defined_tests(path):
    """A C function counts only if it is registered, since others are helpers or never run."""
    if path.suffix == ".py":
        return re.findall(r"^def (test_\w+)\(", path.read_text(), re.M)
    source = path.read_text()
    functions = re.findall(r"^static void (\w+)\(void \*\*state\)", source, re.M)
    main = source.partition("\nint main(")[2]
    return [name for name in functions if re.search(rf"\({name}[,)]", main)]


@pytest.mark.parametrize("reference", NAMED)
def test_a_named_test_exists(reference):
    file, name = reference.split("::")
    assert name in defined_tests(ROOT / "tests" / file)


@pytest.mark.parametrize("section", ["What is promised", "Keys"])
def test_promises_are_in_tables_with_a_test_column(section):
    assert {header[-1] for header, _ in tables(SECTIONS[section])} == {"Test"}


def test_each_row_names_a_test():
    rows = [row for header, rows in tables(TEXT) if header[-1] == "Test" for row in rows]
    assert rows
    assert not [row[0] for row in rows if not REFERENCE.search(row[-1])]
