import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(scope="module", autouse=True)
def _one_blas_thread():
    """On small matrices BLAS's threads mostly wait for each other, more so on a busy machine."""
    with threadpool_limits(1):
        yield
