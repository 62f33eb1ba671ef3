import pytest

import tilewright


@pytest.fixture
def backend():
    with tilewright.backend("tileir"):
        yield "tileir"
