import pytest

from cropglass.counting.judging.calibration import Calibration
from cropglass.counting.judging.measures import Measures
from cropglass.counting.judging.zoom import find_zoom, in_doubt

VARIED = Calibration(unfamiliar_above=2.0, clear_above=0.5)


def seen(novelty, evidence, clarity):
    return Measures(0, novelty, sharpness=1, colour=50, evidence=evidence, clarity=clarity)


def test_odd_ground_without_plants_is_tried_at_other_scales_and_usual_ground_is_not():
    assert in_doubt(VARIED, seen(1.8, evidence=1.5, clarity=0.15))
    assert not in_doubt(VARIED, seen(1.1, evidence=1.5, clarity=0.15))
    assert not in_doubt(VARIED, seen(1.8, evidence=60, clarity=0.7))


@pytest.mark.parametrize(("factor", "novelty", "zoom"), [(1, 2.3, 2), (3, 1.0, 2), (3, 2.3, None)])
def test_a_counter_that_fails_on_other_sources_takes_no_zoom_that_is_unfamiliar(factor, novelty, zoom):
    def look(tried):
        return seen(novelty, 60, 0.7 if tried == 2 else 0.1)

    assert find_zoom(look, VARIED.model_copy(update={"unfamiliar_factor": factor})) == zoom
