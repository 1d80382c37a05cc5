"""The verdict of `check` as tables, Markdown and JUnit XML. Users' text stays text in each."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree

from .check import Verdict

_CELL_CHARACTERS = 70


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    text_columns: int  # the others hold numbers


def printable(text: str) -> str:
    """On one line, with control characters spelled out: XML cannot hold them, and a terminal would obey them."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(text.split()))


def _cell(value: object) -> str:
    text = "-" if value is None else printable(str(value))
    return text if len(text) <= _CELL_CHARACTERS else text[: _CELL_CHARACTERS - 3] + "..."


def _score(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def tables(verdict: Verdict) -> Iterator[Table]:
    if verdict.differences:
        rows = [[name, *map(_cell, values)] for name, values in verdict.differences.items()]
        yield Table(["Differs", "Baseline", "Run"], rows, 3)
    rows = [
        [
            entry.name,
            f"{len(entry.pairs):,}",
            f"{len(entry.missing) + len(entry.added) + len(entry.altered):,}",
            *map(_score, entry.f1 or (None, None)),
            f"{len(entry.changed):,}",
        ]
        for entry in verdict.sets
    ]
    yield Table(["Set", "Compared", "Left out", "Baseline F1", "F1", "Changed"], rows, 1)
    if verdict.worst:
        rows = [
            [
                *map(_cell, (c.record.set, c.record.id, c.record.question, c.answer_before, c.record.prediction)),
                *map(_score, (c.f1_before, c.record.f1)),
            ]
            for c in verdict.worst
        ]
        yield Table(["Set", "Id", "Worst changed questions", "Was", "Now", "Baseline F1", "F1"], rows, 5)


def summary(verdict: Verdict) -> list[str]:
    """The failures and the speed, then the outcome."""
    shown = [finding for finding in verdict.findings if not finding.passed or finding.rule == "speed"]
    lines = [printable(f"{'ok' if f.passed else 'FAILED'} {f.subject}, {f.rule}: {f.message}") for f in shown]
    failed, total = len(verdict.failures), len(verdict.findings)
    return [*lines, f"Failed {failed} of {total} checks." if failed else f"Passed all {total} checks."]


def markdown(verdict: Verdict) -> bytes:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$@#!]|:(?=\S))", r"\\\1", text)

    def row(cells: list[str]) -> str:
        return f"| {' | '.join(cells)} |"

    *findings, outcome = summary(verdict)
    blocks = [f"## qaeval check: {outcome}", "\n".join(f"- {escaped(line)}" for line in findings)]
    for header, rows, text_columns in tables(verdict):
        rule = ["---" if column < text_columns else "--:" for column in range(len(header))]
        blocks.append("\n".join([row(header), row(rule), *(row(list(map(escaped, cells))) for cells in rows)]))
    return ("\n\n".join(filter(None, blocks)) + "\n").encode()


def junit(verdict: Verdict) -> bytes:
    """A test case for each rule and set."""
    counts = {"name": "qaeval check", "tests": str(len(verdict.findings)), "failures": str(len(verdict.failures))}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts)
    for finding in verdict.findings:
        case = ElementTree.SubElement(suite, "testcase", classname=printable(finding.subject), name=finding.rule)
        message = printable(finding.message)
        if finding.passed:
            ElementTree.SubElement(case, "system-out").text = message
        else:
            worst = [c.record for c in verdict.worst if c.record.set == finding.subject]
            lines = [printable(f"{record.id}: {record.question} Now: {record.prediction}") for record in worst]
            ElementTree.SubElement(case, "failure", message=message).text = "\n".join([message, *lines])
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True) + b"\n"
