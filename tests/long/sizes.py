"""Each long test has a small size that crosses the same thresholds, and a full one for `make test-long`."""

import pytest


def sizes(name, small, full):
    marks = [pytest.mark.long, pytest.mark.timeout(1200)]
    return pytest.mark.parametrize(name, [small, pytest.param(full, marks=marks)])
