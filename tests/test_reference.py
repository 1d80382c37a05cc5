"""docs/reference.md is what the code says today, and leaves nothing out."""

import re

import qaeval
from tools import reference


def test_the_committed_reference_is_the_generated_one():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page(), "Run make docs."


def test_it_has_every_option_under_its_command_and_every_public_name():
    page = reference.page()
    sections = dict(re.findall(r"^### ([^\n]*)\n(.*?)(?=^##|\Z)", page, re.MULTILINE | re.DOTALL))
    for path, command in reference.commands(reference.ROOT):
        flags = {flag for option in command.params for flag in option.opts if flag.startswith("--")}
        assert flags <= set(re.findall(r"--[\w-]+", sections[path])), path
    for name in set(qaeval.__all__) - {"__version__"}:
        assert sections.get(f"qaeval.{name}", sections.get(f"class {name}", "")).strip(), name
    assert "|  |" not in page, "A public field needs a comment on its line, and a property a docstring."
