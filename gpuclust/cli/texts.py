"""The arguments that turn texts into points, reduce points, and give noise to clusters."""

import argparse
from typing import TYPE_CHECKING, Any

from gpuclust.cli import estimators

if TYPE_CHECKING:
    import numpy as np

    from gpuclust.files.preparation import Prepared

_EMBEDDERS = (
    "tfidf (the default); word2vec, trained on the texts; word2vec-google-news-300, "
    "glove-wiki-gigaword-100 or vectors:FILE; minilm or sentence:MODEL; openai or openai:MODEL, "
    "which send the texts to OpenAI"
)
# The others need Euclidean distance, which ranks pairs of rows of length 1 as cosine does.
_BY_COSINE = ("dbscan", "gdbscan", "stdbscan", "hdbscan", "optics", "diana", "kmeans")


def configure(parser: argparse.ArgumentParser, several: bool = False) -> None:
    """Declare the arguments. With `several`, --embed and --reduce take lists."""
    many: dict[str, Any] = {"nargs": "+", "action": "extend"} if several else {}
    group = parser.add_argument_group("texts and reduction")
    group.add_argument("--text", metavar="COLUMN", help="the texts that become the points")
    group.add_argument("--embed", metavar="NAME", help=_EMBEDDERS, **many)
    group.add_argument(
        "--no-cache", action="store_true", help="neither read nor store embeddings on disk"
    )
    group.add_argument("--center", action="store_true", help="subtract the mean embedding")
    group.add_argument(
        "--remove-components",
        type=int,
        default=0,
        metavar="N",
        help="centre, and remove the top N principal components",
    )
    group.add_argument(
        "--reduce",
        choices=("pca", "umap", "tsne"),
        help="try each representation also after this" if several else "reduce before clustering",
        **many,
    )
    group.add_argument(
        "--components", type=int, metavar="N", help="the columns after --reduce: 10, 5 and 2"
    )


def add_assign_noise(parser: argparse.ArgumentParser) -> None:
    """Add --assign-noise."""
    parser.add_argument(
        "--assign-noise", action="store_true", help="give noise to the nearest cluster"
    )


def options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the parameters that a representation and a study share."""
    if arguments.embed and arguments.text is None:
        raise ValueError("--embed needs --text, which names the column of texts.")
    return {
        "embed": None if arguments.text is None else arguments.embed or "tfidf",
        "center": arguments.center,
        "remove_components": arguments.remove_components,
        "reduce": arguments.reduce,
        "n_components": arguments.components,
        "cache": not arguments.no_cache,
        "random_state": arguments.random_state or 0,
        "device": arguments.device,
    }


def arranged(
    arguments: argparse.Namespace, algorithm: str = "dbscan"
) -> tuple[argparse.Namespace, dict[str, Any]]:
    """Return the arguments as `algorithm` is to see them, and the fields of a preparation."""
    asked = options(arguments)
    steps = ("embed", "center", "remove_components", "reduce", "n_components")
    if not any(asked[name] for name in steps):
        return arguments, {}
    from gpuclust.text import Representation

    representation, changed = Representation(**asked), dict[str, Any]()
    if representation.suited_metric == "euclidean":  # a layout, for which --metric is the input's
        representation.set_params(metric=arguments.metric)
        changed["metric"] = None
    elif algorithm in _BY_COSINE and arguments.metric is None and arguments.p is None:
        changed["metric"] = representation.suited_metric
    if "random_state" not in estimators.ALGORITHMS[algorithm].parameters:
        changed["random_state"] = None  # --seed is then the representation's alone
    fields = {"text": arguments.text, "representation": representation}
    return argparse.Namespace(**vars(arguments) | changed), fields


def print_representation(prepared: "Prepared") -> None:
    """Print the steps taken, and how much the embeddings point one way."""
    from gpuclust.cli.fitting import print_field

    if (steps := prepared.preparation.representation) is None:
        return
    removed = steps.remove_components and f"{steps.remove_components} component(s) removed"
    names: list[Any] = [steps.embed, steps.remover_ and "centred", removed, steps.reduce]
    shape = f"{prepared.X.shape[0]} x {prepared.X.shape[1]}"
    print_field("points", f"{shape} ({', '.join(filter(None, names))})")
    if steps.suited_metric == "cosine":
        from gpuclust.text import anisotropy

        print_field("cosine", f"{anisotropy(prepared.X):.3f} on average (anisotropy)")


def with_noise_assigned(estimator: Any, X: Any, labels: "np.ndarray") -> "np.ndarray":
    """Give noise to the nearest cluster by the estimator's metric, and say how much there was."""
    from gpuclust.cli.fitting import print_field, progress_bar
    from gpuclust.text._noise import assign_noise_of

    with progress_bar():
        assigned = assign_noise_of(estimator, X, labels)
    print_field("assigned", f"{(assigned != labels).sum()} row(s) of noise to the nearest cluster")
    return assigned
