"""The outcome of a study in plain words."""

import numpy as np

from gpuclust.study._findings import Judgement, Run, View
from gpuclust.study._methods import SCORED_ROWS
from gpuclust.tuning import EpsSuggestion

WELL_SEPARATED = 0.5
"""The least silhouette at which the verdict calls clusters well separated."""
# Words for a score from each bound upwards. The bounds are conventions, not tests.
_AGREEMENT = ((0.8, "closely"), (0.5, "largely"), (0.2, "in part"), (0.05, "only weakly"))
_SEPARATION = (
    (WELL_SEPARATED, "are well separated"),
    (0.25, "touch or overlap"),
    (-1.0, "overlap heavily: treat them as a way to sort the rows, not as natural groups"),
)
_NARROW_CONE = 0.5


def picks(views: list[View], by_truth: bool) -> list[Run]:
    """Return the best run or, without the truth, that of each embedding.

    A silhouette cannot rank embeddings: the one that keeps the least has the tidiest clusters.
    """
    winners = list(_winners(views, by_truth).values())
    return winners[:1] if by_truth else winners


def _winners(views: list[View], by_truth: bool) -> dict[str, Run]:
    """Return each embedding's best run. A degenerate one counts only if it matches the truth.

    Adjusted Rand decides, since many small clusters raise V-measure and purity by chance.
    """

    def rank(entry: tuple[View, Run]) -> tuple[float, ...]:
        view, run = entry
        if by_truth:
            return (run.adjusted_rand,)
        is_automatic = view.name == view.embedding and isinstance(run.advice, Judgement)
        return _is_reliable(view, run), is_automatic, run.merit

    sound = [
        (view, run)
        for view in views
        for run in view.runs
        if not run.is_degenerate or (by_truth and run.adjusted_rand >= 0.5)
    ]
    winners: dict[str, Run] = {}
    for view, run in sorted(sound, key=rank, reverse=True):
        winners.setdefault(view.embedding, run)
    if by_truth:
        return winners
    return {view.embedding: winners[view.embedding] for view in views if view.embedding in winners}


def _is_reliable(view: View, run: Run) -> bool:
    """Tell whether the run is on unreduced rows, and its tuning was reliable.

    Such runs rank first, because the silhouette prefers round slices to true rings and arcs.
    """
    return view.name == view.embedding and run.advice is not None and run.advice.reliable


def _judgement(views: list[View], run: Run) -> Judgement | None:
    """Return what AutoCluster says of the unreduced rows of the run's embedding."""
    embedding = next(view.embedding for view in views if view.name == run.representation)
    base = next(view for view in views if view.name == embedding)
    return next((own.advice for own in base.runs if isinstance(own.advice, Judgement)), None)


def paragraphs(views: list[View], truth: np.ndarray | None, caveat: str | None) -> list[str]:
    """Say what worked best, how well, and what did not work.

    A `caveat` on the best run takes the place of any claim that its clusters are separated.
    """
    runs, chosen = [run for view in views for run in view.runs], picks(views, truth is not None)
    if not chosen:
        return [
            "No method found clusters: each put nine rows in ten into one group, or into noise. "
            "Check the columns and their scales, or try another representation."
        ]
    if truth is not None:
        said = _against_truth(views, len(np.unique(truth))) + ([caveat] if caveat else [])
    elif len(chosen) == 1:
        said = [_separation(views, chosen[0], caveat)]
    else:
        said = [
            "Without known classes no score can rank the embeddings, so here is the clearest "
            "grouping of each. Choose by the terms and examples of their clusters.",
            *(_separation(views, run) for run in chosen),
        ]
    if failed := [run for run in runs if run.is_degenerate and run is not chosen[0]]:
        places: dict[str, list[str]] = {}
        for run in failed:
            places.setdefault(run.method, []).append(run.representation)
        listed = "; ".join(f"{method} on {', '.join(names)}" for method, names in places.items())
        said.append(f"These found next to nothing but one cluster or noise: {listed}.")
    return said


def notes(views: list[View]) -> list[str]:
    """Say what else a reader of the table must know."""
    said = []
    for view in views:
        if np.isnan(view.anisotropy):
            continue
        if len(empty := np.flatnonzero(~view.points.kept)):
            said.append(
                f"{view.name}: {len(empty):,} text(s) are empty or hold no known word, and count "
                f"as noise. The first is in row {empty[0]} (counting from 0)."
            )
        if view.anisotropy > _NARROW_CONE:
            said.append(
                f"{view.name}: the rows point much the same way (mean cosine "
                f"{view.anisotropy:.2f}). --center or --remove-components may help."
            )
    if len(views[0].points.kept) > SCORED_ROWS:
        said.append(f"Silhouettes are of a sample of {SCORED_ROWS:,} rows.")
    return said


def _named(run: Run) -> str:
    method, _, variant = run.method.partition(", ")
    return f"{method} on {run.representation}" + f" with {variant}" * bool(variant)


def _found(run: Run) -> str:
    noise = f" and {run.noise_share:.0%} noise" if run.noise_share >= 0.005 else ""
    return f"{run.n_clusters} clusters{noise}"


def _against_truth(views: list[View], n_classes: int) -> list[str]:
    (embedding, best), *others = _winners(views, True).items()
    said = [_agreement(best, n_classes)]
    if others:
        reached = ", ".join(f"{name} {run.adjusted_rand:z.2f}" for name, run in others)
        said.append(f"The best adjusted Rand of the other embeddings: {reached}.")
    if (unaided := _winners(views, False).get(embedding)) is not None:
        pick = f"{_named(unaided)} (adjusted Rand {unaided.adjusted_rand:z.2f})"
        judged = _judgement(views, unaided)
        trust = "reliable" if judged and judged.reliable else "not reliable"
        said.append(
            "The classes ranked the runs, but chose none of their parameters. Without them, the "
            f"pick for {embedding} would be {'the same run' if unaided is best else pick}."
            + f" AutoCluster calls its own clusters there {trust}."
            * (judged is not None)
        )
    return said


def _agreement(best: Run, n_classes: int) -> str:
    scores = f"adjusted Rand {best.adjusted_rand:z.2f}, where 0 is chance and 1 a perfect match"
    degree = next((words for least, words in _AGREEMENT if best.adjusted_rand >= least), None)
    if degree is None:
        return (
            f"No run recovers the {n_classes} known classes. The closest is {_named(best)}, with "
            f"{_found(best)} ({scores}). The rows group by something else, or not at all."
        )
    return (
        f"The best run is {_named(best)}. Its {_found(best)} match the {n_classes} known classes "
        f"{degree} ({scores})."
    )


def _separation(views: list[View], best: Run, caveat: str | None = None) -> str:
    lead = f"The clearest grouping is from {_named(best)}: {_found(best)}."
    return f"{lead} {caveat or _trust(best, _judgement(views, best))}"


def _trust(best: Run, judged: Judgement | None) -> str:
    """Say how far to trust a run. A silhouette cannot tell real topics from junk: both are low."""
    silhouette = f"a silhouette of {best.silhouette:z.2f} out of 1"
    if judged is not None and judged is best.advice and judged.reliable:
        degree = _SEPARATION[0][1] if best.silhouette >= WELL_SEPARATED else _SEPARATION[1][1]
        return f"The clusters are reliable, and with {silhouette} they {degree}."
    if isinstance(best.advice, EpsSuggestion) and best.advice.reliable and not best.advice.notes:
        return "The clusters are well separated by sparse gaps, and last over a range of eps."
    degree = next(words for least, words in _SEPARATION if best.silhouette >= least)
    is_doubted = judged is not None and not judged.reliable
    # Slices of one cloud reach a fair silhouette too, if it has few dimensions.
    is_unsure = not best.advice.reliable if best.advice else is_doubted
    if best.silhouette >= _SEPARATION[1][0] and is_unsure:
        degree = "look distinct, but no setting stands out, so be wary"
    doubt = " AutoCluster finds no reliable clusters in these rows." * is_doubted
    return f"With {silhouette}, the clusters {degree}.{doubt}"
