from sklearn.utils.estimator_checks import parametrize_with_checks

from polymargin import DiscreteBoostClassifier, GentleBoostClassifier, MarginBoostClassifier


def expected_failures(estimator):
    reason = "rows are sampled or held out, so a weight is not the same as repeating a row"
    names = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    return dict.fromkeys(names, reason) if getattr(estimator, "calibrate", True) else {}


@parametrize_with_checks(
    [
        MarginBoostClassifier(),
        MarginBoostClassifier("crammer_singer", n_estimators=20),
        GentleBoostClassifier(n_estimators=5),
        GentleBoostClassifier(n_estimators=5, calibrate=False),
        DiscreteBoostClassifier(n_estimators=10),
        DiscreteBoostClassifier(n_estimators=10, calibrate=False),
    ],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)
