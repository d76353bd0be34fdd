"""All the programs of test/mpi, with rc or ud alone between their ranks."""

import pytest
from test_applications import *  # noqa: F403
from test_messages import *  # noqa: F403
from test_one_sided import *  # noqa: F403

pytestmark = [pytest.mark.long, pytest.mark.timeout(1200)]
