"""The survey of speeds leaves out no public name."""

import pytest

pytest.importorskip("sklearn")

from benchmarks.survey import JOBS
from benchmarks.survey.names import NOT_TIMED, public_names


def test_every_public_name_is_timed_or_has_a_reason():
    timed = {name for job in JOBS for name in job.names}
    excused = {name for names in NOT_TIMED.values() for name in names}
    assert timed | excused == public_names()
    assert not timed & excused
