"""The most accurate learner: a blend of the others."""

from numbers import Real
from typing import Any, ClassVar, Self

from sklearn.utils._param_validation import Interval

from polymargin.blending.fitting import fit_blend
from polymargin.blending.model import Blend
from polymargin.estimators.base import MarginClassifier
from polymargin.estimators.progress import progress_bar
from polymargin.losses import Loss
from polymargin.stacking.fitting import StackLearner
from polymargin.stacking.labelled import FeatureBlocks


class AutoMarginClassifier(MarginClassifier):
    """A weighted sum of the margin vectors of boosted trees, kernel machines and a linear machine.

    The weights are chosen on out-of-fold scores, and the members that get some are then fitted on
    all rows. A kernel member keeps training rows in the model.

    Parameters
    ----------
    loss : a name in `polymargin.losses.LOSS_NAMES`, or a `Loss`. Every member minimises it.
    effort : from 0.25 to 16. It scales the work: the members tried, the rows held out, the trees
        and the kernels' rows. It counts work and not seconds.
    temperature, margin, categorical_features, text_features, class_weight, cost_matrix, n_jobs,
    random_state, verbose : as in `MarginBoostClassifier`.

    Attributes
    ----------
    members_ : a dict for each member that was tried, with its `name` and `weight`, and its `error`
        and `log_loss` on so many out-of-fold `rows`. Empty if the rows were too few for folds.
    out_of_fold_ : the same for the blend, or None. Those rows also chose the weights.
    """

    model_: Blend

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **MarginClassifier._parameter_constraints,
        "effort": [Interval(Real, 0.25, 16, closed="both")],
    }

    def __init__(
        self,
        loss: str | Loss = "coherence",
        *,
        effort: float = 1,
        temperature: float = 1.0,
        margin: float = 1.0,
        categorical_features: Any = None,
        text_features: Any = None,
        class_weight: Any = None,
        cost_matrix: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.loss, self.effort, self.temperature, self.margin = loss, effort, temperature, margin
        self.categorical_features, self.text_features = categorical_features, text_features
        self.class_weight, self.cost_matrix = class_weight, cost_matrix
        self.n_jobs, self.random_state, self.verbose = n_jobs, random_state, verbose

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, time: Any = None
    ) -> Self:
        """Learn from an array, a sparse matrix or a raw table.

        Give `groups` or `time` if new rows will be of other groups or later, so that the members
        are weighed on such rows. They are still trained on all.
        """
        given = self._training_set(X, y, sample_weight, groups=groups, time=time)
        task, seed = given.task, self._draw_seed()
        booster = StackLearner(
            FeatureBlocks.of(task.schema),
            task.loss,
            self.temperature,
            seed=seed,
            threads=self._threads,
        )
        with progress_bar(self.verbose) as show:
            fit = fit_blend(booster, given.merged(), float(self.effort), show)
        self._adopt(task, fit.model)
        results = [result._asdict() for result in fit.results]
        self.members_, self.out_of_fold_ = results[:-1], results[-1] if results else None
        _, y, weights, scores = fit.held_out
        self._keep_held_out(scores, y, weights / given.class_factors[y])
        return self

    def _check_loaded(self) -> None:
        super()._check_loaded()
        if not (isinstance(self.model_, Blend) and self.model_.matches(self.schema_.n_levels)):
            raise ValueError("the blend does not match the columns")
