"""Specs as people really save and type them."""

import pytest

from tests.support import codes, report, spec

CLEAN = spec(
    "name: first, op: conv, filters: 8, kernel: 3x3, padding: same, norm: "
    "{op: batch_norm, epsilon: 0.001}",
    "op: max_pool, kernel: 2, ceil: true",
    more="description: Çiçek's net\n",
)
SAME = {
    "bom": b"\xef\xbb\xbf" + CLEAN.encode(),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": b"\xfe\xff" + CLEAN.encode("utf-16-be"),
    "exponent": CLEAN.replace("0.001", "1e-3"),
    "times sign": CLEAN.replace("3x3", "3 × 3"),
    "capital x": CLEAN.replace("3x3", "3 X 3"),
    "quoted tuple": CLEAN.replace("3x3", '"(3, 3)"'),
    "capitals": CLEAN.replace("same", "SAME")
    .replace("true", "True")
    .replace("op: conv", "op: Conv"),
    "no-break spaces": CLEAN.replace(": ", ":\u00a0"),
    "trailing blanks": CLEAN.replace("\n", " \t\n") + "\n\n",
    "document markers": f"---\n{CLEAN}---\n",
    "shape as text": CLEAN.replace("[32, 32, 1]", "32×32×1"),
    "empty sections": CLEAN + "params:\nblocks:\n",
    "merge key": CLEAN.replace("kernel: 2,", "<<: {kernel: 2, ceil: false},"),
}
FAULTS = {
    "empty": ("", "empty-spec", "empty"),
    "comments only": ("# soon\n", "empty-spec", "empty"),
    "tab": (CLEAN.replace("  - {op", "\t- {op"), "syntax", "tab"),
    "duplicate": (CLEAN.replace("filters: 8", "filters: 8, filters: 9"), "duplicate-key", "twice"),
    "true as a count": (CLEAN.replace("filters: 8", "filters: true"), "bad-value", "whole number"),
    "split tuple": (CLEAN.replace("3x3", "(3, 3)"), "split-value", "[3, 3]"),
    "split call": (CLEAN.replace("filters: 8", "filters: min(8, 9)"), "split-value", "quote"),
    "split count": (CLEAN + "expect: {total: 2,161,361}", "split-value", "without commas"),
    "no space": (CLEAN.replace("filters: 8", "filters:8"), "split-value", "filters: 8"),
    "template": (CLEAN.replace("filters: 8", "filters: {{ f }}"), "syntax", "no braces"),
    "cp1252": (CLEAN.encode("cp1252"), "encoding", "UTF-8"),
    "python tag": (
        CLEAN.replace("8,", "!!python/object/apply:os.getcwd [],"),
        "syntax",
        "plain data",
    ),
    "open brace": (CLEAN.replace("true}", "true"), "syntax", "closing"),
    "decimal comma": (CLEAN.replace("0.001", '"0,001"'), "bad-value", "point"),
    "date": (CLEAN.replace("filters: 8", "filters: 2015-13-4500"), "bad-value", "at least 1"),
    "keras names": (CLEAN.replace("kernel: 3x3", "kernel_size: 3"), "unknown-key", "`kernel`"),
    "ranked op": (CLEAN.replace("op: conv", "op: Conv2D"), "unknown-op", "`conv`"),
}


@pytest.mark.parametrize("name", SAME)
def test_reads_as_the_clean_file_does(name):
    assert report(CLEAN).ok
    assert report(SAME[name]).to_json() == report(CLEAN).to_json()


@pytest.mark.parametrize("name", FAULTS)
def test_one_error_names_the_cause(name):
    text, code, words = FAULTS[name]
    found = report(text)
    assert codes(found) == [code]
    assert words in f"{found.diagnostics[0].message} {found.diagnostics[0].help}"


def test_an_assumption_may_hold_a_colon():
    assert report(CLEAN + "assumed:\n  - padding: it is not stated\n").assumed == (
        "padding: it is not stated",
    )
