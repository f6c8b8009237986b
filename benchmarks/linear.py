"""Linear and kernel machines beside their peers: `python -m benchmarks.linear DATA_FOLDER`.

Solvers are compared at equal optimality. Each, ours included, runs at the loosest tolerance on a
ladder that brings the objective within 0.1% of the optimum. Times are medians of three whole calls
on two threads; a call of over `SLOW` seconds is timed once. Name jobs after the folder to run only
those; `--quick` runs the small tables alone. The path job needs R with glmnet.
"""

import argparse
import multiprocessing
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.timing import SLOW, timed
from polymargin import KernelMarginClassifier, LinearMarginClassifier
from polymargin.losses import get_loss

THREADS = 2
SMALL = ["waveform", "vowel", "steel_plates", "dna", "satimage"]  # of 300 to 4,435 rows
OPTIMALITY = 1e-3
LADDER = [step * 10.0**-power for power in range(9) for step in (1, 0.5, 0.2)]
L1_RATIO, PATH_LENGTH, PATH_SPAN = 0.5, 50, 100  # the span is glmnet's default for wide data

Row = tuple[str, str, str, str]  # job, ours, the other's, ratio
Fit = Callable[[float], Any]  # from a tolerance to a fitted result
Ours = partial(LinearMarginClassifier, C=1, n_jobs=THREADS)


def time_to_optimum(fit: Fit, excess: Callable[[Any], float], give_up: float = np.inf) -> float:
    """Time the loosest tolerance that is good enough; infinity once a try outlasts `give_up`."""
    for tol in LADDER:
        seconds, result = timed(partial(fit, tol), 1)
        if excess(result) <= OPTIMALITY:
            return seconds if seconds > SLOW else timed(partial(fit, tol))[0]
        if seconds > give_up:
            break
    return np.inf


def within_limit(call: Callable[[], Any], limit: float) -> tuple[float, Any]:
    """Time a call in a process of its own; after `limit` seconds, return that and None."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=lambda: sender.send(timed(call, 1)))
    process.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(limit) else (limit, None)
    finally:
        process.kill()
        process.join()


def objective(X: Any, y: Any, loss: str, coef: Any, intercept: Any, C: float, l1: float) -> float:
    losses = get_loss(loss).value(X @ coef.T + intercept, y).sum()
    return C * losses + l1 * np.abs(coef).sum() + (1 - l1) / 2 * np.square(coef).sum()


def versus(job: str, ours: float, other: str, theirs: float) -> Row:
    return job, f"{ours:.3g} s", f"{other} {theirs:.3g} s", f"{theirs / ours:.1f}x faster"


def within(job: str, ours: float, other: str, theirs: float) -> Row:
    return job, f"{ours:.3g} s", f"our {other} {theirs:.3g} s", f"{ours / theirs:.2f}x"


@cache
def training_rows(name: str, folder: Path) -> tuple[Any, np.ndarray]:
    X, y, _, _ = datasets.load(name, folder)
    if sp.issparse(X):  # LIBLINEAR and saga take 32-bit indices only
        X = sp.csr_array((X.data, X.indices.astype("i4"), X.indptr.astype("i4")), X.shape)
    return StandardScaler().fit_transform(X) if name in ("letter", *SMALL) else X, y


def ridge_race(X: Any, y: Any, loss: str, fit_intercept: bool) -> tuple[float, Callable]:
    """Return our time to the optimum, and the measure of any estimator's excess over it."""
    ours = partial(Ours, loss, fit_intercept=fit_intercept)
    best = ours(tol=1e-5).fit(X, y)
    optimum = best.objective_ * (1 - best.gap_)

    def excess(fitted: Any) -> float:
        return objective(X, y, loss, fitted.coef_, fitted.intercept_, 1, 0) / optimum - 1

    return time_to_optimum(lambda tol: ours(tol=tol).fit(X, y), excess), excess


def hinge(name: str, folder: Path) -> Iterator[Row]:
    X, y = training_rows(name, folder)
    peer = partial(LinearSVC, multi_class="crammer_singer", fit_intercept=False, random_state=0)
    ours, excess = ridge_race(X, y, "crammer_singer", fit_intercept=False)
    theirs = time_to_optimum(lambda tol: peer(tol=tol).fit(X, y), excess)
    yield versus(f"Crammer-Singer, {name}", ours, "LinearSVC", theirs)
    default = timed(lambda: Ours("crammer_singer", fit_intercept=False).fit(X, y))[0]
    limit = 10 if name in SMALL else 40
    theirs, ended = within_limit(lambda: peer().fit(X, y).n_iter_, limit)  # it ignores max_iter
    label = "LinearSVC" if ended else "LinearSVC, stopped at"
    yield versus(f"Crammer-Singer at defaults, {name}", default, label, theirs)
    for loss in ("weston_watkins", "lee_lin_wahba"):
        seconds = ridge_race(X, y, loss, fit_intercept=False)[0]
        yield within(f"{loss}, {name}", seconds, "Crammer-Singer", ours)


def smooth(name: str, folder: Path) -> Iterator[Row]:
    X, y = training_rows(name, folder)
    ours, excess = ridge_race(X, y, "logit", fit_intercept=True)
    peers: dict[str, float] = {}
    for solver in ["newton-cg", "sag", "saga", "lbfgs", *["newton-cholesky"] * (X.shape[1] < 500)]:
        peer = partial(LogisticRegression, solver=solver, max_iter=10_000, random_state=0)
        fastest = min(peers.values(), default=np.inf)
        peers[solver] = time_to_optimum(lambda tol, p=peer: p(tol=tol).fit(X, y), excess, fastest)
    solver = min(peers, key=peers.__getitem__)
    yield versus(f"logit, {name}", ours, solver, peers[solver])
    for loss in ("coherence", "pairwise_coherence", "constrained_coherence"):
        seconds = ridge_race(X, y, loss, fit_intercept=True)[0]
        yield within(f"{loss}, {name}", seconds, "logit", ours)


_GLMNET = """
suppressMessages(library(glmnet))
glmnet.control(fdev = 0, devmax = 1)
read <- function(name, what) readBin(name, what, file.size(name))
X <- sparseMatrix(read("i", 1L), p = read("p", 1L), x = read("x", 1), index1 = FALSE)
if (length(X@x) > prod(dim(X)) / 8) X <- as.matrix(X)
y <- factor(read("y", 1L)); Cs <- read("Cs", 1); optima <- read("optima", 1)
for (thresh in read("ladder", 1)) {
  run <- function() {
    start <- Sys.time()
    fit <<- glmnet(X, y, "multinomial", alpha = %(l1)g, lambda = 1 / (Cs * nrow(X)),
                   standardize = FALSE, thresh = thresh)
    as.numeric(Sys.time() - start, units = "secs")
  }
  seconds <- run()
  penalty <- function(b) Matrix::colSums(%(l1)g * abs(b) + (1 - %(l1)g) / 2 * b^2)
  reached <- Cs * deviance(fit) / 2 + Reduce(`+`, lapply(fit$beta, penalty))
  if (max(reached / optima - 1) <= %(optimality)g) break
}
cat(if (seconds > %(slow)g) seconds else median(c(seconds, run(), run())))
"""


def glmnet_time(X: Any, y: np.ndarray, Cs: np.ndarray, optima: np.ndarray) -> float:
    columns = sp.csc_array(X)
    integers = {"i": columns.indices, "p": columns.indptr, "y": y}
    ladder = [tol for tol in LADDER if tol <= 1e-3]  # its threshold is on squared changes
    floats = {"x": columns.data, "Cs": Cs, "optima": optima, "ladder": ladder}
    with tempfile.TemporaryDirectory() as folder:
        for arrays, dtype in ((integers, np.int32), (floats, np.float64)):
            for name, array in arrays.items():
                np.asarray(array, dtype).tofile(Path(folder, name))
        script = _GLMNET % {"l1": L1_RATIO, "optimality": OPTIMALITY, "slow": SLOW}
        Path(folder, "run.R").write_text(script)
        return float(subprocess.check_output(["Rscript", "run.R"], cwd=folder))


def path(name: str, folder: Path) -> Iterator[Row]:
    X, y = training_rows(name, folder)
    estimator = partial(Ours, "logit", l1_ratio=L1_RATIO)
    Cs = estimator().path(X, y, Cs=1).Cs[0] * np.geomspace(1, PATH_SPAN, PATH_LENGTH)

    def objectives(coefs: Sequence[Any], intercepts: Sequence[Any]) -> np.ndarray:
        steps = zip(coefs, intercepts, Cs, strict=True)
        return np.array([objective(X, y, "logit", *step, L1_RATIO) for step in steps])

    def reached(result: Any) -> np.ndarray:
        return objectives(result.coefs, result.intercepts)

    optima = reached(estimator(tol=1e-6).path(X, y, Cs))
    ours = time_to_optimum(
        lambda tol: estimator(tol=tol).path(X, y, Cs),
        lambda result: (reached(result) / optima).max() - 1,
    )
    job = f"elastic-net path, {name}"
    yield versus(job, ours, "glmnet", glmnet_time(X, y, Cs, optima))

    def saga(tol: float) -> tuple[float, bool]:
        peer = LogisticRegression(
            solver="saga", l1_ratio=L1_RATIO, tol=tol, max_iter=10_000, warm_start=True
        )
        seconds = 0.0
        for C, optimum in zip(Cs, optima, strict=True):
            seconds += timed(partial(peer.set_params(C=C).fit, X, y), 1)[0]
            value = objective(X, y, "logit", peer.coef_, peer.intercept_, C, L1_RATIO)
            # saga stops at once, whatever `tol`, while all coefficients are zero: excuse that.
            if value > (1 + OPTIMALITY) * optimum and peer.coef_.any():
                return seconds, False
        return seconds, True

    for tol in LADDER:  # it can take hours, so it is stopped once it is far behind
        limit, result = within_limit(partial(saga, tol), max(11 * ours, 5))
        if result is None or result[1]:
            break
    label, seconds = ("saga", result[0]) if result else ("saga, stopped at", limit)
    yield versus(job, ours, label, seconds)


def kernel(name: str, folder: Path) -> Iterator[Row]:
    X, y, X_test, y_test = datasets.load(name, folder)
    scaler = StandardScaler().fit(X)
    X, X_test = scaler.transform(X), scaler.transform(X_test)
    ours = KernelMarginClassifier(n_jobs=THREADS).fit(X, y)
    peer = CalibratedClassifierCV(SVC(C=10), ensemble=False)
    fits = [timed(partial(model.fit, X, y))[0] for model in (ours, peer)]
    yield versus(f"RBF fit, {name}", fits[0], "calibrated SVC", fits[1])
    calls = [partial(model.predict_proba, X_test) for model in (ours, peer)]
    seconds = [timed(call)[0] for call in calls]
    yield versus(f"RBF prediction, {name}", seconds[0], "calibrated SVC", seconds[1])
    shares = [call() for call in calls]
    errors = [np.mean(share.argmax(axis=1) != y_test) for share in shares]
    losses = [log_loss(y_test, share) for share in shares]
    for what, (own, other), style in (("error", errors, ".2%"), ("log-loss", losses, ".4f")):
        figures = f"{own:{style}}", f"calibrated SVC {other:{style}}", f"{own / other:.2f}x"
        yield f"RBF {what}, {name}", *figures


JOBS = {
    f"{job.__name__}-{name}": partial(job, name)
    for job, names in {
        hinge: [*SMALL, "letter", "news20"],
        smooth: [*SMALL, "letter", "news20"],
        path: ["srbct", "usps", "news20"],
        kernel: [*SMALL, "letter"],
    }.items()
    for name in names
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("jobs", nargs="*", metavar="job", help=f"any of {', '.join(JOBS)}")
    parser.add_argument("--quick", action="store_true", help="run only the small tables")
    arguments = parser.parse_args()
    usual = [job for job in JOBS if not arguments.quick or job.partition("-")[2] in SMALL]
    print("| job | polymargin | compared with | ratio |\n|---|---|---|---|")
    with threadpool_limits(THREADS), warnings.catch_warnings(action="ignore"):
        for job in arguments.jobs or usual:
            for row in JOBS[job](arguments.folder):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
