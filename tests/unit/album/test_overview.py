from haa_engine.album.overview import select_worst_verdict

WORST_FIRST = ["not protected", "partly protected", "not tested", "inconclusive", "self-graded", "demo", "protected"]


def test_select_worst_verdict_ranks_every_level():
    for index, expected in enumerate(WORST_FIRST):
        assert select_worst_verdict(reversed(WORST_FIRST[index:])) == expected
