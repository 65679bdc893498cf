import math
import time

import pytest

from harness.probe import channel
from harness.probe.forking import NoResult, in_fork


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_fork_ends_before_the_cell_would_time_out():
    assert in_fork(lambda: 7) == 7
    channel.end_within(0.2)
    try:
        with pytest.raises(NoResult, match="the cell's timeout"):
            in_fork(lambda: time.sleep(3600))
    finally:
        channel.end_within(math.inf)
