"""The losses that have names."""

from collections.abc import Callable

from polymargin.losses.base import Loss
from polymargin.losses.comparisons import Constrained, OwnMargin, Pairwise
from polymargin.losses.maximum import Maximum
from polymargin.losses.surrogates import Coherence, Exponential, Hinge

_BUILDERS: dict[str, Callable[[float, float], Loss]] = {
    "coherence": lambda T, u: Maximum(Coherence(T, u)),
    "pairwise_coherence": lambda T, u: Pairwise(Coherence(T, u)),
    "constrained_coherence": lambda T, u: Constrained(Coherence(T, u)),
    "crammer_singer": lambda T, u: Maximum(Hinge(u)),
    "weston_watkins": lambda T, u: Pairwise(Hinge(u)),
    "lee_lin_wahba": lambda T, u: Constrained(Hinge(u)),
    "logit": lambda T, u: Maximum(Coherence(temperature=1.0, margin=0.0)),
    "exponential": lambda T, u: OwnMargin(Exponential()),
}
LOSS_NAMES = tuple(_BUILDERS)


def get_loss(loss: str | Loss, temperature: float = 1.0, margin: float = 1.0) -> Loss:
    """Return the loss of that name; a loss object is returned as it is.

    Hinge losses ignore `temperature`; "logit" and "exponential" ignore `margin` too.
    """
    if isinstance(loss, Loss):
        return loss
    if not isinstance(loss, str) or loss not in _BUILDERS:
        raise ValueError(f"Unknown loss {loss!r}. Give a Loss or one of: {', '.join(LOSS_NAMES)}.")
    return _BUILDERS[loss](float(temperature), float(margin))
