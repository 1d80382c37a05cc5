"""The verdict of `check` as tables, Markdown and JUnit XML. Users' text stays text in each."""

from collections.abc import Iterator
from xml.etree import ElementTree

from .check import Verdict
from .differences import differences_table
from .tables import Cell, Table, markdown_text, printable, short_cell


def tables(verdict: Verdict) -> Iterator[Table]:
    rows: list[list[Cell]]
    if verdict.differences:
        yield differences_table(verdict.differences, "Baseline", "Run")
    rows = [
        [
            s.name,
            len(s.pairs),
            len(s.missing + s.added + s.altered),
            *(s.correct or (None, None)),
            *(s.f1 or (None, None)),
            len(s.changed),
        ]
        for s in verdict.sets + verdict.slices
    ]
    if rows:
        header = [
            "Set or slice" if verdict.slices else "Set",
            "Compared",
            "Left out",
            "Baseline correct",
            "Correct",
            "Baseline F1",
            "F1",
            "Changed",
        ]
        yield Table(header, rows, totals=len(verdict.slices))
    if verdict.worst:
        rows = [
            [*map(short_cell, (r.set, r.id, r.question, c.answer_before, r.prediction)), c.f1_before, r.f1]
            for c, r in ((c, c.record) for c in verdict.worst)
        ]
        yield Table(["Set", "Id", "Worst changed questions", "Was", "Now", "Baseline F1", "F1"], rows, 5)


def summary(verdict: Verdict) -> list[str]:
    """Which run it is, the failures, the floors and the speed, then the outcome."""
    shown = [
        finding
        for finding in verdict.findings
        if not finding.passed or finding.rule in ("speed", "min-f1", "min-correct", "common")
    ]
    lines = [printable(f"{'ok' if f.passed else 'FAILED'} {f.subject}, {f.rule}: {f.message}") for f in shown]
    failed, total = len(verdict.failures), len(verdict.findings)
    return [
        f"Run: {verdict.run}",
        *verdict.notes,
        *lines,
        f"Failed {failed} of {total} checks." if failed else f"Passed all {total} checks.",
    ]


def markdown(verdict: Verdict) -> bytes:
    *findings, outcome = summary(verdict)
    blocks = [f"## qaeval check: {outcome}\n", "".join(f"- {markdown_text(printable(line))}\n" for line in findings)]
    return "\n".join(filter(None, [*blocks, *(table.markdown() for table in tables(verdict))])).encode()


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
    return _xml(root)


def markdown_error(message: str) -> bytes:
    return f"## qaeval check: Error. Nothing was judged.\n\n{markdown_text(printable(message))}\n".encode()


def junit_error(message: str) -> bytes:
    counts = {"name": "qaeval check", "tests": "1", "failures": "0", "errors": "1"}
    root = ElementTree.Element("testsuites", counts)
    case = ElementTree.SubElement(
        ElementTree.SubElement(root, "testsuite", counts), "testcase", classname="run", name="check"
    )
    ElementTree.SubElement(case, "error", message=printable(message)).text = printable(message)
    return _xml(root)


def is_report(start: bytes) -> bool:
    """By a file's first bytes."""
    return start.startswith(b"## qaeval check") or b'<testsuites name="qaeval check"' in start


def _xml(root: ElementTree.Element) -> bytes:
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True) + b"\n"
