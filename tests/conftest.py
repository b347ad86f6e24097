import gc
import pickle
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from padcli.workers.local import LocalWorkers

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
pytest.register_assert_rewrite("tests.support", "tests.padding.checks")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    """Every test works in a folder of its own, with relative paths as a user types them."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MAKEFLAGS", raising=False)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))  # new processes run this checkout too


@pytest.fixture(autouse=True)
def few_forks(request, monkeypatch):
    """Forks of this large process would take half of the suite's time, so tasks run here and are only pickled.

    They get their processes where a test asks for several workers, and in promises/.
    """
    forked = LocalWorkers.run

    def run(workers, tasks, light=False):
        if workers.is_stated and workers.count > 1:
            yield from forked(workers, tasks, light)
        else:
            yield from (pickle.loads(pickle.dumps(task())) for task in tasks)

    if request.path.parent.name != "promises":
        monkeypatch.setattr(LocalWorkers, "run", run)


def pytest_collection_finish():
    gc.freeze()  # after each of the many forks, a collection would have to copy every page that it touches
