import pytest

from benchmarks import properties


def fails_on_two(seed):
    assert seed != 2
    return ["agreed"]


@pytest.mark.parametrize(("draws", "status"), [(2, 0), (3, 1)])
def test_the_exit_status_tells_of_a_failure(draws, status, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(properties, "DRAWS", {fails_on_two: draws})
    assert properties.main(["--processes", "1"]) == status


def test_a_misspelt_name_does_not_pass_by_running_nothing():
    with pytest.raises(SystemExit, match="2"):
        properties.main(["partiy"])
