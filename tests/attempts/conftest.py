import pytest

from tests.approvals.conftest import inbox, migrated_pg_url, pg_url  # noqa: F401
from tests.attempts.support import Bank


@pytest.fixture
def bank(tmp_path):
    return Bank(tmp_path)
