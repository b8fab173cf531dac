import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import zarr
from distributed import Client, LocalCluster

from tests.support import TINY, noise, stored_model
from unetspec.predict.planner import Budget
from unetspec.predict.predictor import Predictor


def test_a_job_survives_the_loss_of_a_worker(tmp_path, monkeypatch):
    model, image = stored_model(tmp_path / "model", TINY), noise(700, 600)
    expected = model.predict(image, probabilities=True)
    zarr.create_array(tmp_path / "in.zarr", data=image, chunks=(128, 128))
    monkeypatch.setattr(Predictor, "budget", lambda self, held: Budget(2_000_000, None, 0))
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **options) as cluster,
        Client(cluster) as client,
        ThreadPoolExecutor() as pool,
    ):
        victim = next(iter(client.run(os.getpid).values()))
        job = pool.submit(
            model.predict_files,
            tmp_path / "in.zarr",
            tmp_path / "out.zarr",
            scheduler=cluster.scheduler_address,
            probabilities=True,
        )
        while not (job.done() or list(tmp_path.glob(".partial.*/done-*"))):
            time.sleep(0.005)
        assert not job.done(), job.result()
        os.kill(victim, signal.SIGKILL)
        job.result(timeout=120)
    np.testing.assert_allclose(
        zarr.open_array(tmp_path / "out.zarr")[:], expected[..., 0], atol=1e-5
    )
