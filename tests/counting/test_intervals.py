import numpy as np
import pytest

from cropglass.counting.judging.calibration import Calibration, ErrorModel
from cropglass.counting.training.tally import fit_errors


def simulate(rng, images, shared):
    true = rng.integers(5, 150, (images, 2)).astype(float)
    return true * rng.normal(1, shared, (images, 1)) + rng.normal(0, 0.2 * np.sqrt(true)), true


@pytest.mark.parametrize("shared", [0.0, 0.05])
def test_intervals_cover_nine_images_in_ten(shared):
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        calibration = Calibration(errors=fit_errors(*simulate(rng, 19, shared)))
        for count, true in zip(*(halves.sum(1) for halves in simulate(rng, 20, shared)), strict=True):
            low, high = calibration.interval(count)
            covered.append(low <= true <= high)
    assert 0.89 < np.mean(covered) < 0.94


def test_error_that_an_image_shares_does_not_average_out_over_a_field():
    errors = fit_errors(*simulate(np.random.default_rng(0), 400, 0.05))
    assert errors.shared == pytest.approx(0.05, rel=0.15)
    assert errors.variance_per_plant == pytest.approx(0.04, rel=0.2)
    assert Calibration(errors=errors).interval(1e6)[1] == pytest.approx(1.082e6, rel=0.015)


def test_an_interval_takes_nine_images():
    rng = np.random.default_rng(0)
    assert Calibration(errors=fit_errors(*simulate(rng, 8, 0))).interval(10) is None
    assert fit_errors(*simulate(rng, 9, 0)).quantile > 0


def test_blur_and_novelty_widen_the_interval():
    calibration = Calibration(
        errors=ErrorModel(variance_per_plant=0.04, shared=0),
        unfamiliar_above=1.2,
        blurred_below=0.8,
        blur_errors=[(0.2, 0.3), (0.8, 0.0)],
    )
    assert calibration.interval(99) == pytest.approx((97, 101))
    assert calibration.interval(99, novelty=2.1) == pytest.approx((97 / 1.875, 101 * 1.875))
    assert calibration.interval(99, sharpness=0.5) == pytest.approx((82, 116))


def test_an_error_that_was_measured_on_other_sources_widens_only_unfamiliar_counts():
    errors = ErrorModel(variance_per_plant=0.04, shared=0)
    calibration = Calibration(errors=errors, unfamiliar_above=1.3, unfamiliar_factor=3)
    assert calibration.interval(99, novelty=1.2) == pytest.approx((97, 101))
    assert calibration.interval(99, novelty=1.4) == pytest.approx((97 / 3, 101 * 3))
