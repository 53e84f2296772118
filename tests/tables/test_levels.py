import pytest

from tildefit.tables.levels import LevelIndex, spell


@pytest.mark.parametrize(
    ("level", "text"),
    [
        (100000.0, "1e+05"),
        (100000, "100000"),
        (123456.7, "123456.7"),
        (0.0001, "1e-04"),
        (0.00012, "0.00012"),
        (1 / 3, "0.333333333333333"),
        (-0.0, "0"),
        (1e15, "1e+15"),
        (1e15 + 1, "1000000000000001"),
        (True, "TRUE"),
    ],
)
def test_spelling(level, text):
    assert spell(level) == text


def test_a_number_that_two_levels_spell_finds_neither():
    assert LevelIndex(["01", "001", "2"]).positions([1, 2, "1", "01"]).tolist() == [-1, 2, -1, 0]
