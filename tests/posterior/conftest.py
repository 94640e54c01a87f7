import numpy as np
import pytest

from tests.fits import made_up


@pytest.fixture(scope="session")
def fit_at():
    """Make a fit whose draws are a case's parameters, or equally many of several sets."""

    def make(case, *parameters):
        model = case.model
        rows = [[each[key] for key in model.parameters] for each in parameters or [case.parameters]]
        values = np.repeat(rows, 1000 // len(rows), axis=0)[None]
        return made_up(model, values, data=False)

    return make
