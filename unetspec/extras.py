"""Turns a missing optional package into the command that installs it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from unetspec.diagnostics import UnetspecError


def install_command(extra: str) -> str:
    """From wherever this copy came, since the name alone is not on a package index."""
    from importlib.metadata import distributions

    for installed in distributions(name="unetspec"):
        if origin := json.loads(installed.read_text("direct_url.json") or "null"):
            editable = origin.get("dir_info", {}).get("editable")
            if not editable:
                scheme = "git+" if "vcs_info" in origin else ""
                return f'pip install "unetspec[{extra}] @ {scheme}{origin["url"]}"'
    checkout = Path(__file__).parents[1]
    if (checkout / "pyproject.toml").is_file():
        return f'pip install -e "{checkout}[{extra}]"'
    return f'pip install "unetspec[{extra}]"'


@contextmanager
def missing_extra(extra: str, purpose: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        lack = (
            f"`{error.name}`, which is not installed"
            if error.name
            else f"a package that fails: {error}"
        )
        message = (
            f"{purpose} needs {lack}. To get unetspec[{extra}], run:\n  {install_command(extra)}"
        )
        raise UnetspecError(message) from None
