import math

import pytest

from weald_qgis.description import Refusal
from weald_qgis.nodata import BandNodata, nodata_values

ONE = [(-1, -1, True, True)]


@pytest.mark.parametrize(
    ("band", "values"),
    [
        (BandNodata([]), []),
        (BandNodata([(250, 253, True, True), *ONE]), [-1, 250, 251, 252, 253]),
        (BandNodata([(0.5, 3, True, False)]), [1, 2]),
        (BandNodata([(-0.5, -0.5, True, True)], is_whole=False), [-0.5]),
        (BandNodata([(10.3, 10.3, True, True)], is_whole=False, scale=0.1, offset=10), [3]),
    ],
)
def test_every_stored_value_of_a_range_is_passed(band, values):
    assert nodata_values("dem", [band, band]) == values


@pytest.mark.parametrize(
    ("bands", "message"),
    [
        ([BandNodata([]), BandNodata([], ignores_tag=True)], "unticked"),
        ([BandNodata([]), BandNodata(ONE)], "differ between its bands"),
        ([BandNodata([(0, 1, True, True)], is_whole=False)], "range"),
        ([BandNodata([(math.nan, 0, True, True)])], "range"),
        ([BandNodata([(-9999, 0, True, True)])], "range"),
    ],
)
def test_what_weald_cannot_be_told_is_refused(bands, message):
    with pytest.raises(Refusal, match=f"'dem'.*{message}"):
        nodata_values("dem", bands)
