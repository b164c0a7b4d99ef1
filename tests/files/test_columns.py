import numpy as np
import pytest

from gpuclust.files.columns import BESIDE_LIST, CODE, reasons_to_leave_out, why_no_coordinate

SMALL = np.random.default_rng(0).integers(1000, 1020, 50).astype(float)
PHONES = np.random.default_rng(0).integers(2_010_000_000, 9_890_000_000, 50).astype(float)


@pytest.mark.parametrize(
    "name",
    [
        "zip",
        "ZIP Code",
        "billingPostalCode",
        "postcode",
        "zip5",
        "product_code",
        "SKU",
        "Store No.",
    ],
)
def test_codes_may_repeat_and_have_gaps(name):
    assert why_no_coordinate(name, np.r_[SMALL, np.nan]) == CODE
    assert why_no_coordinate(name, SMALL + 0.5) is None


@pytest.mark.parametrize("name", ["Phone", "homePhone", "Tel.", "mobile", "Telefon", "fax2"])
def test_a_phone_number_is_long(name):
    assert why_no_coordinate(name, PHONES[:3]) == CODE
    assert why_no_coordinate(name, np.full(3, np.nan)) == CODE
    assert why_no_coordinate(name, SMALL) is None


@pytest.mark.parametrize("name", ["phone_calls", "lines_of_code", "zip_size", "hotel", "SSn17"])
def test_counts_with_similar_names_stay(name):
    assert why_no_coordinate(name, SMALL) is None


def test_without_a_name_phone_numbers_differ_from_times_and_amounts():
    assert why_no_coordinate("0", PHONES) == CODE
    steps = np.arange(50.0)
    for values in (1.7e9 + 977 * steps, 1.7e12 + steps * 60, 202401311200 + steps, 1e8 * 2**steps):
        assert why_no_coordinate("0", values) is None
    assert why_no_coordinate("gross", (PHONES / 10).round()) is None
    assert why_no_coordinate("northing", PHONES) is None


def test_the_longest_lists_are_the_points():
    numbers = dict(enumerate([SMALL, np.ones((50, 4)), np.ones((50, 9)), SMALL]))
    reasons = reasons_to_leave_out(["tokens", "box", "embedding", "id"], numbers)
    assert [*reasons.values()] == [BESIDE_LIST, BESIDE_LIST, None, "an identifier"]


def test_the_places_that_map_wrote_count_only_if_nothing_else_does():
    numbers, drawn = dict.fromkeys(range(3), SMALL), "a place on a map"
    found = reasons_to_leave_out(["age", "map_1", "map_2"], numbers)
    assert found == {0: None, 1: drawn, 2: drawn}
    assert drawn not in reasons_to_leave_out(["id", "map_1", "map_2"], numbers).values()
