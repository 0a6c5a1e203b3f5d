"""What a value is read as never depends on the values that happen to be read with it."""

from itertools import permutations

import pytest

from behaviour_assets.readers.timestamps import times
from behaviour_assets.readers.values import amounts, counts, flags, ids, numbers, texts
from tests.readers.support import ISO_START, START, TRACE

VALUES = [
    *(None, True, False, 0, 1, 0.0, 1.0, 2.5, -1, 2**53 + 1, [], {}),
    *("", "1", "1.0", " 2", "1e3", "1_0", "0x10", "inf", "yes", "word"),
    *(TRACE, TRACE.upper(), f"0x{TRACE}", "CvdlGRbNQ92ESOshHIAxnA=="),
    *(START + 1, float(START), str(START), START // 10**9, START / 10**9 + 0.5, START // 10**6),
    *(ISO_START, "2026-09-01 00:00:00.123456789", "2026-09-01T02:00:00+02:00", "2026-09-01", "2026-09-01T00:00+02"),
]


@pytest.mark.parametrize("read", [ids, texts, numbers, amounts, counts, flags, times])
def test_a_value_reads_the_same_beside_any_other(read):
    alone = [(value, read([value])[0].as_py()) for value in VALUES]
    differing = [
        (first, second)
        for (first, one), (second, other) in permutations(alone, 2)
        if read([first, second]).to_pylist() != [one, other]
    ]
    assert differing == []


def test_a_whole_decimal_is_the_id_that_a_data_frame_made_it_from():
    assert ids(["a", 1.0, None, 1.5]).to_pylist() == ["a", "1", None, "1.5"]
