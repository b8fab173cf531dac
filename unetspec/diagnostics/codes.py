"""Every diagnostic code. docs/diagnostics.md has an example of each."""

from typing import Literal

Severity = Literal["error", "warning", "note"]

ErrorCode = Literal[
    "unreadable",
    "encoding",
    "syntax",
    "empty-spec",
    "duplicate-key",
    "split-value",
    "limit",
    "unknown-key",
    "missing-key",
    "bad-value",
    "bad-name",
    "unknown-op",
    "unknown-row",
    "unknown-param",
    "input-count",
    "recursion",
    "rank-mismatch",
    "channel-mismatch",
    "size-mismatch",
    "too-small",
    "fixed-size",
    "false-claim",
    "needless-erratum",
]
WarningCode = Literal[
    "unused",
    "double-activation",
    "one-channel",
    "inherited-head",
    "off-centre",
]
NoteCode = Literal["erratum", "claims-skipped", "unsolved"]
Code = ErrorCode | WarningCode | NoteCode
