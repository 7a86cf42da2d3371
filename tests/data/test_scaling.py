import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from rgsn.data.scaling import apply_matrix, fit_matrix, join_columns
from rgsn.data.tables.encoders import encode
from rgsn.data.tables.read import Table
from rgsn.graph import SparseRows
from rgsn.graph.features import dense


def features_of(x, fitted=None):
    return dense(join_columns(apply_matrix(x, fitted or fit_matrix(x)))).numpy()


def encoded(frame, kind, fitted=None):
    table = Table.read(frame.assign(filler=0), list(frame))
    wanted = fitted or [{"kind": kind, "column": column} for column in frame]
    features, fitted = encode(table, wanted, fit=None if fitted else 10)
    return dense(features).numpy(), fitted


@pytest.mark.parametrize("seed", range(5))
def test_a_matrix_dense_or_sparse_is_scaled_as_a_table_s_columns_are(seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_cauchy((40, 12)) * 10.0 ** rng.integers(-6, 9, 12) + rng.integers(2, size=12)
    x *= rng.random(x.shape) < np.linspace(0, 1, 12)
    expected, _ = encoded(pd.DataFrame(x).add_prefix("c"), "numeric")
    for form in (x, sparse.csr_array(x)):
        np.testing.assert_allclose(features_of(form), expected, atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_gaps_read_as_the_centre_and_columns_missing_together_share_a_marker(form):
    x = np.arange(15.0).reshape(5, 3)
    x[1, :2] = x[4, 2] = np.nan
    found = features_of(form(x))
    assert (found[:, :3][np.isnan(x)] == 0).all()
    assert found[:, 3:].T.tolist() == [[0, 1, 0, 0, 0], [0, 0, 0, 0, 1]]


def test_integers_keep_their_precision_and_recurring_ones_are_also_one_hot():
    x = np.stack([1_700_000_000_000 + np.arange(90), np.arange(90) % 3 * 7], axis=1)
    found = features_of(x)
    assert (np.diff(found[:, 0]) > 0).all()
    assert np.array_equal(found[:, 2:], np.eye(3)[np.arange(90) % 3])
    assert features_of(np.array([[0.0, 8.0]]), fit_matrix(x))[0, 2:].tolist() == [0, 0, 0]


def test_a_wide_one_hot_matrix_stays_sparse_and_as_it_is():
    x = sparse.eye_array(20_000, format="csr")
    features = join_columns(apply_matrix(x, fit_matrix(x)))
    assert isinstance(features, SparseRows)
    assert features.entries.weights.tolist() == [1] * 20_000


def test_a_date_is_a_scaled_time_and_its_place_in_the_year_the_week_and_the_day():
    times = pd.Series(pd.date_range("1968-03-01", periods=400, freq="79h"))
    found, (fitted,) = encoded(pd.DataFrame({"at": times.astype(str)}), "date")
    day = times.dt.hour / 24
    year = (times.dt.day_of_year - 1 + day) / (365 + times.dt.is_leap_year)
    week = (times.dt.day_of_week - 3 + day) / 7  # 1970 began on a Thursday
    waves = [wave(2 * np.pi * phase) for phase in (year, week, day) for wave in (np.sin, np.cos)]
    assert fitted["cycles"] == ["year", "week", "day"]
    np.testing.assert_allclose(found[:, 1:], np.column_stack(waves), atol=1e-6)
    assert (np.diff(found[:, 0]) > 0).all()
    assert found[:, 0].std() == pytest.approx(1)


@pytest.mark.parametrize(
    ("step", "cycles"),
    [("D", ["week"]), ("W", ["year"]), ("min", []), ("YS", ["week"]), ("h", ["day"])],
)
def test_only_cycles_that_the_dates_cover_and_vary_in_are_used(step, cycles):
    times = pd.date_range("2001-01-01", periods=100, freq=step).astype(str)
    assert encoded(pd.DataFrame({"at": times}), "date")[1][0]["cycles"] == cycles


def test_a_missing_date_is_marked_and_newer_dates_get_training_s_scale():
    days = [*pd.date_range("2020-01-01", periods=30).astype(str), ""]
    found, fitted = encoded(pd.DataFrame({"at": days}), "date")
    assert found[-1].tolist() == [0, 1, 0, 0]
    assert np.array_equal(encoded(pd.DataFrame({"at": days[5:7]}), "date", fitted)[0], found[5:7])
