import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def data():
    if "UNETSPEC_DATA" not in os.environ:
        pytest.skip("UNETSPEC_DATA is not set")
    return Path(os.environ["UNETSPEC_DATA"]).resolve()


@pytest.fixture(params=["torch", "keras"])
def backend(request):
    return request.param


@pytest.fixture
def cli(capsys):
    """Runs the command in this process. Returns its status, output and error output."""
    from unetspec.cli import main

    def run(*arguments):
        capsys.readouterr()
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as exit:
            status = exit.code
        return (status, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def cells(tmp_path_factory):
    """Twelve labelled images of 128×128."""
    from unetspec.data.synthetic import write_cells

    folder = tmp_path_factory.mktemp("cells")
    write_cells(folder, count=12, seed=0)
    return folder
