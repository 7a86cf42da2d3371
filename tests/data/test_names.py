from contextlib import suppress
from random import Random

import pyarrow as pa
import pytest

from rgsn.data.names import Names, forgetting_on_error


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
