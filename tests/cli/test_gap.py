from decimal import Decimal
from itertools import product

import pytest
from scipy import stats

from medqa_exp.cli.gap import main
from medqa_exp.statistics.printed import p_range, read_accuracies


def gap(capsys, words):
    main(words.split())
    return " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("first", "second", "n"),
    [("91.1", "90.2", 1273), ("62", "48", 150), ("71", "70", 230), ("100", "0", 9), ("5", "5", 40)],
)
def test_the_range_of_p_is_over_every_possible_table(first, second, n):
    def counts(text):
        half = Decimal(5).scaleb(Decimal(text).as_tuple().exponent - 1)
        return [x for x in range(n + 1) if abs(Decimal(100 * x) / n - Decimal(text)) <= half]

    found = [
        stats.binomtest(ours - both, count).pvalue if (count := ours + theirs - 2 * both) else 1
        for ours, theirs in product(counts(first), counts(second))
        for both in range(max(0, ours + theirs - n), min(ours, theirs) + 1)
    ]
    accuracies = read_accuracies([f"{first}%", f"{second}%"], n)
    assert p_range(*accuracies) == pytest.approx((min(found), max(found)))


def test_what_a_reviewer_is_told(capsys):
    said = gap(capsys, "91.1 90.2 --n 1273")
    assert "91.1 is 1,160 and 90.2 is 1,148: a gap of 12 questions" in said
    assert "alone do not show that the gap is real: that needs 30 disagreements or fewer" in said
    assert stats.binomtest(9, 30).pvalue <= 0.05 < stats.binomtest(10, 32).pvalue
    assert gap(capsys, "0.902 0.911 --n 1273").split(":", 1)[1] == said.split(":", 1)[1]
    assert "is real, however" in gap(capsys, "90.2 80.0 --n 1273")
    assert "could be chance, however" in gap(capsys, "91% 90% --n 100")
    assert "No number of right answers rounds to 91.1" in gap(capsys, "91.1 90 --n 100")


@pytest.mark.parametrize(
    ("words", "message"),
    [("91.1 0.902", "may be a share"), ("91.1 101", "no accuracy"), ("nan 3", "no accuracy")],
)
def test_what_is_no_pair_of_accuracies_is_refused(words, message):
    with pytest.raises(SystemExit, match=message):
        main([*words.split(), "--n", "1273"])
