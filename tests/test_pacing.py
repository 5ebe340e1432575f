import math
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.policies.pacing import Pacer
from pipeline.settings.budget import Budget
from pipeline.streaming.ledger import windows

batches = st.lists(st.lists(st.booleans(), min_size=1, max_size=40), max_size=30)


@given(batches, st.floats(0, 1), st.integers(0, 60), st.integers(0, 20))
def test_no_limit_is_ever_passed(wishes, share, calls, available):
    pacer, granted = Pacer(Budget(share=share, calls=calls)), []
    for wanted in map(np.array, wishes):
        got = pacer.grant(wanted, available)
        assert got.sum() <= available
        assert not (got & ~wanted).any()
        assert 0 <= pacer.pace(available).rate <= 1
        granted += got.tolist()
    assert sum(granted) <= calls
    assert (np.cumsum(granted) <= share * np.arange(1, len(granted) + 1) + 1e-6).all()


@pytest.mark.parametrize(("budget", "at_first"), [(Budget(share=0.2), 320), (Budget(calls=2000, events=10_000), 400)])
def test_spending_is_even(budget, at_first):
    """An endless stream puts a fifth of its first 4,000 events' earnings into its reserve."""
    pacer, rng = Pacer(budget), np.random.default_rng(0)
    calls = [pacer.grant(rng.random(10) < pacer.pace(math.inf).rate, math.inf).sum() for _ in range(1000)]
    assert np.reshape(calls, (5, -1)).sum(axis=1) == pytest.approx([at_first] * 2 + [400] * 3, abs=40)


def test_windows_are_utc_calendar_periods():
    assert windows(datetime(2028, 2, 15, 12, 30, tzinfo=UTC).timestamp()) == {
        "total": ("total", 1),
        "hour": ("hour 2028-02-15T12", 0.5),
        "day": ("day 2028-02-15", pytest.approx(12.5 / 24)),
        "month": ("month 2028-02", pytest.approx((14 + 12.5 / 24) / 29)),
    }


@pytest.mark.parametrize("budget", [Budget(share=0.1), Budget(calls=2000, events=20_000)])
def test_reserve_is_there_after_an_alarm_and_is_paid_back(budget):
    pacer, rng = Pacer(budget), np.random.default_rng(0)

    def calls(events):
        return sum(pacer.grant(rng.random(10) < pacer.pace(math.inf).rate, math.inf).sum() for _ in range(events // 10))

    calls(6000)
    pacer.release_reserve()
    assert calls(400) > 1.5 * 40
    assert calls(5000) < 500
