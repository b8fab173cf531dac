"""Finds a spec by path or by its bundled name, and reads param overrides."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from unetspec.diagnostics import (
    Diagnostic,
    Source,
    Span,
    SpecError,
    UsageError,
    did_you_mean,
    listed,
)
from unetspec.ir import limits
from unetspec.ir.program import Program
from unetspec.ir.written import Scalar, Written
from unetspec.spec.yaml_tree import decode, read_tree


def bundled_specs() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    # A wheel has the specs inside the package, a checkout beside it.
    folder = package / "specs" if (package / "specs").is_dir() else package.parent / "specs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def read_spec(spec: str | os.PathLike[str]) -> Source:
    path, name = Path(spec), os.fspath(spec)
    if not path.is_file() and name in bundled_specs():
        path, name = bundled_specs()[name], f"{name}.yaml"
    try:
        with path.open("rb") as file:
            return decode(file.read(limits.SPEC_BYTES + 1), name)
    except OSError as error:
        message = f"cannot read `{name}`: {error.strerror}"
        hint = did_you_mean(path.stem, bundled_specs()) or "`unetspec list` shows the bundled specs"
        raise SpecError([Diagnostic("unreadable", message, Span(Source(name, "")), hint)]) from None


def override_text(value: object) -> str:
    """A Python value as the YAML that `--set` would be given."""
    if isinstance(value, str):
        return value
    if value is None:
        return "none"
    return json.dumps(value, default=lambda other: getattr(other, "tolist", other.__str__)())


def read_overrides(program: Program, texts: Mapping[str, str]) -> dict[str, Written]:
    overrides = {}
    for name, text in texts.items():
        if name not in program.params:
            hint = (
                did_you_mean(name, program.params) or f"it has {listed(program.params) or 'none'}"
            )
            raise UsageError(f"{program.name} has no param `{name}`; {hint}")
        overrides[name] = read_value(text, f"--set {name}")
    return overrides


def read_value(text: str, label: str) -> Written:
    """One value from the command line. `label` stands where a file's name would."""
    source = decode(text.encode(errors="replace"), label)
    written, diagnostics = read_tree(source)
    if diagnostics:
        raise UsageError(f"{label}: {diagnostics[0].message}")
    return written or Scalar(None, Span(source))
