from sklearn.utils.estimator_checks import parametrize_with_checks

from polymargin import DiscreteBoostClassifier, GentleBoostClassifier, MarginBoostClassifier


def expected_failures(estimator):
    reason = "rows are sampled, so a weight is not the same as repeating a row"
    names = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    return dict.fromkeys(names, reason) if isinstance(estimator, MarginBoostClassifier) else {}


@parametrize_with_checks(
    [
        MarginBoostClassifier(),
        MarginBoostClassifier("crammer_singer", n_estimators=20),
        GentleBoostClassifier(n_estimators=5),
        DiscreteBoostClassifier(n_estimators=10),
    ],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)
