"""The manual matches the product. `test_install.py` runs the commands that it gives."""

import re

import pytest
import typer.main
from support import ROOT

from muzz.cli.main import COMMANDS, application

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("name", COMMANDS)
def test_the_reference_has_each_option_and_no_other(name):
    reference = (ROOT / "docs" / "reference.md").read_text()
    section = reference.partition(f"## `muzz {name}`\n")[2].partition("\n## ")[0]
    cells = " ".join(re.findall(r"^\| (`-.*?) \|", section, re.MULTILINE))
    listed = set(re.findall(r"`(--?[\w-]+)", cells))
    parameters = typer.main.get_command(application()).commands[name].params
    options = [set(each.opts) for each in parameters if each.opts[0].startswith("-")]

    assert section
    assert [names for names in options if names.isdisjoint(listed)] == []
    assert listed <= set().union(*options)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text())
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
