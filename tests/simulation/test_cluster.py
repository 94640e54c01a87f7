import joblib
import pandas as pd
import pytest
from distributed import Client

import jmlib as jm

SIMULATOR = jm.simulation.keizer_design(visits=10)
SHORT = {"draws": 40, "tune": 40, "chains": 2, "cores": 1}


@pytest.fixture(scope="module")
def back_ends():
    """Yield a function that runs a call here, in two processes, and on a local Dask cluster."""
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with Client(n_workers=2, **local) as client:

        def run(call):
            results = [call()]
            with joblib.parallel_config("loky", n_jobs=2):
                results.append(call())
            before = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
            with joblib.parallel_config("dask"):
                results.append(call())
            assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > before
            return results

        yield run


def test_a_study_does_not_depend_on_the_back_end(back_ends):
    simulator, short = SIMULATOR, SHORT

    def study():
        return jm.simulation.run_study(
            lambda seed: simulator.draw(150, seed),
            {"joint": lambda v, s, seed: simulator.model(v, s).fit(**short, seed=seed)},
            replicates=3,
        ).results

    here, *elsewhere = back_ends(study)
    assert here["estimate"].nunique() == 3 * len(SIMULATOR.parameters)
    for results in elsewhere:
        pd.testing.assert_frame_equal(results, here, check_exact=True)


def test_cross_validation_does_not_depend_on_the_back_end(back_ends):
    simulator, short, tables = SIMULATOR, SHORT, SIMULATOR.draw(300, seed=1)

    def survival(train, test, seed):
        fit = simulator.model(*train).fit(**short, seed=seed)
        return fit.predict_survival(*test, landmark=3, times=[8]).set_index("id")["mean"]

    def validate():
        with pytest.warns(jm.ConvergenceWarning, match="Fold"):
            return jm.accuracy.cross_validate(survival, *tables, id="id", folds=3)

    here, *elsewhere = back_ends(validate)
    assert here.nunique() == 300
    for results in elsewhere:
        pd.testing.assert_series_equal(results, here, check_exact=True)
