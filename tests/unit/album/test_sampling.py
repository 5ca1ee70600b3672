import pytest

from haa_engine.album.pairing import AlbumPair
from haa_engine.album.sampling import select_pairs
from haa_engine.storage.album_records import RecordWarningCode

from support.albums import create_album_record


@pytest.mark.parametrize(
    ("max_count", "expected_indices"), [(1, [2]), (2, [2, 5]), (4, [2, 5, 0, 3]), (9, [2, 5, 0, 1, 3, 4])]
)
def test_select_pairs_takes_doubtful_pairs_then_evenly_spaced_others(max_count, expected_indices):
    records = [create_album_record()] * 6
    records[2] = None
    records[5] = create_album_record(RecordWarningCode.TOO_WEAK)
    pairs = [AlbumPair(index, index, record) for index, record in enumerate(records)]
    assert [pair.original for pair in select_pairs(pairs, max_count)] == expected_indices
