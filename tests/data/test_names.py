from contextlib import suppress
from random import Random

import pyarrow as pa
import pytest

from rgsn.data import names
from rgsn.data.names import (
    Names,
    canonical,
    canonical_id,
    forgetting_on_error,
    lookalikes,
    positions,
)


@pytest.mark.parametrize("seed", range(5))
def test_ids_are_numbered_as_they_first_appear_in_batches_of_any_size(seed):
    random, names, seen = Random(seed), Names([]), []
    for _ in range(40):
        ids = [f"é{random.randrange(400)}" for _ in range(random.choice([0, 1, 3, 100]))]
        text = random.choice([ids, pa.chunked_array([ids[:2], ids[2:]], pa.string())])
        assert names.find(text).tolist() == [seen.index(i) if i in seen else -1 for i in ids]
        if random.random() < 0.3:
            with suppress(KeyError), forgetting_on_error(names):
                names.number(text)
                raise KeyError
        else:
            seen = list(dict.fromkeys(seen + ids))
            assert names.number(text).tolist() == [seen.index(one) for one in ids]
        assert names.names == seen


UUID = "123e4567-e89b-12d3-a456-426614174000"
SAME = [
    ["1", "1.0", "1.00", "1,0", " 1", "１"],
    ["100000", "1e+05", "1.0E5", "100000.0"],
    ["-3", "-3.0"],
    ["New York", "New\u00a0York", "\ufeffNew York\u200b"],
    ["é", "e\u0301"],
    ["True", "TRUE", "true"],
    [UUID, UUID.upper(), UUID.replace("-", "")],
    ["2020-01-31", "2020-01-31 00:00:00.000", "2020-01-31T00:00:00Z"],
    *([one] for one in ["007", "7", "NA", "na", "1e5", "1.1", "1.10", "1,000", "1000", "1.55e+01"]),
    *([str(2**63 + n)] for n in range(2)),
]


@pytest.mark.parametrize("padding", [0, 999])
def test_the_forms_of_an_id_are_one_and_its_first_spelling_is_kept(padding):
    names = Names([f"x{n}" for n in range(padding)])
    numbers = names.number([one for forms in SAME for one in reversed(forms)]) - padding
    assert numbers.tolist() == [n for n, forms in enumerate(SAME) for _ in forms]
    assert names.names[padding:] == [forms[-1] for forms in SAME]
    for number, forms in enumerate(SAME, padding):
        assert set(names.find(forms)) == {number}
        assert canonical(forms).to_pylist() == [canonical_id(forms[0])] * len(forms)


def test_stored_ids_that_differ_only_in_form_keep_their_numbers():
    stored = ["1.0", "1", "2.0"]
    assert positions(["1", "1.0", "2", "3"], stored).tolist() == [1, 0, 2, -1]
    assert Names(stored + [""] * 99).find(["1", "1.0", "2", "3"]).tolist() == [1, 0, 2, -1]


def test_lookalikes():
    found = lookalikes(["7.0", "AB 1", "new"], ["007", "ab1", "old"])
    assert found == {"7.0": "007", "AB 1": "ab1"}


@pytest.mark.parametrize("odd", ["7", "007", "7.0", "-7", "", "99999999999", "٣"])
def test_many_ids_in_plain_digits_are_numbered_as_any_others(odd, monkeypatch):
    text = pa.chunked_array([["3", "0", "12"], [], ["7", odd, "3"]], pa.large_string())
    known = ["12", "7", "3", "7"]
    expected = names.positions(text, known).tolist(), names.positions(known, text).tolist()
    monkeypatch.setattr(names, "MANY_USES", 1)
    assert (
        names.positions(text, known).tolist(),
        names.positions(known, text).tolist(),
    ) == expected
    distinct, indices = names.spellings_of(text)
    assert distinct.take(indices).to_pylist() == text.to_pylist()
    assert len(distinct) == len(text.unique())


def test_whole_numbers_written_as_floats_get_the_same_form_in_bulk():
    ids = ["21000.0", "-3.00", "0.0", "-0.0", "007.0", "1.50", "7.0\n", "7,0", "1e+05", "x", "2.0"]
    expected = ["21000", "-3", "0", "0", "007.0", "1.50", "7", "7", "100000", "x", "2"]
    assert canonical(ids).to_pylist() == [canonical_id(name) for name in ids] == expected
    assert canonical(ids[:3]).to_pylist() == expected[:3]
