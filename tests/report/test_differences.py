from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rgsn.report.differences import holm, judge, paired

# Hours of sleep gained by ten patients on each of two drugs: Student, 1908.
FIRST = dict(enumerate([0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0]))
SECOND = dict(enumerate([1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4]))


def test_student_s_own_example():
    found = paired("", [SECOND], [dict(reversed(FIRST.items()))])
    assert (found.mean, found.p) == pytest.approx((1.58, 0.002833), abs=1e-6)
    assert found.interval == pytest.approx((0.7001142, 2.4598858))


@given(st.integers(2, 40), st.floats(-3, 3))
def test_intervals_and_p_values_are_those_of_scipy_s_paired_test(seeds, shift):
    first, second = np.random.default_rng(seeds).normal([[shift], [0]], size=(2, seeds))
    found = paired("", [dict(enumerate(first))], [dict(enumerate(second))])
    expected = stats.ttest_rel(first, second)
    assert (found.p, *found.interval) == pytest.approx(
        (expected.pvalue, *expected.confidence_interval())
    )


def test_only_shared_seeds_are_paired_and_one_is_too_few():
    found = paired("", [{0: 50, 1: 3, 2: 6}], [{1: 2, 2: 3, 7: 99}])
    assert (found.seeds, found.mean) == (2, 2)
    assert paired("", [{0: 1, 1: 2}], [{1: 2, 2: 3}]) is None


def test_differences_without_spread_claim_no_certainty():
    same, shifted = paired("", [FIRST], [FIRST]), paired("", [{0: 0.3, 1: 1.3}], [{0: 0.1, 1: 1.1}])
    assert [(d.verdict, d.p) for d in judge([same, shifted])] == [
        ("identical", 1),
        ("undecided", 0.5),
    ]


@given(st.lists(st.floats(0, 1), min_size=1, max_size=6))
def test_holm_is_the_closed_bonferroni_test(p):
    sets = [s for size in range(len(p)) for s in combinations(range(len(p)), size + 1)]
    closed = [
        max(min(1, len(s) * min(p[j] for j in s)) for s in sets if i in s) for i in range(len(p))
    ]
    assert holm(p) == pytest.approx(closed)


def test_noise_is_called_real_in_one_family_of_twenty_at_most():
    noise = np.random.default_rng(0).normal(size=(150, 7, 5)) + np.arange(5)
    families = [[dict(enumerate(row)) for row in rows] for rows in noise]
    judged = [judge(paired("", [row], [base]) for row in rest) for base, *rest in families]
    assert np.mean([any(d.p < 0.05 for d in family) for family in judged]) > 0.15
    assert np.mean([any(d.verdict != "undecided" for d in family) for family in judged]) < 0.08


def test_a_lower_loss_is_better():
    found = [paired("", [SECOND], [FIRST])]
    assert [judge(found, lower)[0].verdict for lower in (False, True)] == ["better", "worse"]
