"""The options that turn a table into points: columns and their scale, places, texts, reduction."""

from functools import cached_property
from typing import Any

from gpuclust.cli import lib
from gpuclust.cli.files import Input
from gpuclust.cli.options import column, listed, option

TEXTS = ("texts and reduction", None)
EMBEDDERS = (
    "tfidf (the default, but minilm where installed for a study and for cluster without -a); "
    "word2vec, trained on the texts; word2vec-google-news-300, "
    "glove-wiki-gigaword-100 or vectors:FILE; minilm or sentence:MODEL; openai or openai:MODEL, "
    "which send the texts to OpenAI"
)
REDUCTIONS = ("pca", "umap", "tsne")
_COORDINATES = ("coordinates", None)


class PointInput(Input):
    """FILE, and how its rows become points. Only a study takes lists for --embed and --reduce."""

    categories: list[str] | None = listed(
        "also cluster on these columns of categories or dates; each counts as much as one "
        "standardised number",
        _COORDINATES,
        action="extend",
    )
    exclude: list[str] | None = listed("leave these columns out", _COORDINATES, action="extend")
    log: list[str] | None = listed(
        "take log(1 + x) of these columns, such as skewed amounts", _COORDINATES, action="extend"
    )
    missing: str | None = option(
        "fill gaps with the median, or skip their rows, which get the label -3",
        section=_COORDINATES,
        choices=("impute", "skip"),
    )
    scale: str | None = option(
        "bring the columns to one scale; standard if no kind is named. The default is auto, "
        "which standardises columns in unlike units, but none with --columns or a radius. With "
        "--categories, --log or dates it is standard",
        section=_COORDINATES,
        nargs="?",
        const="standard",
        choices=("auto", "none", "standard", "minmax", "robust"),
    )
    lat: str | None = column("latitudes in degrees", _COORDINATES)
    lon: str | None = column("longitudes in degrees", _COORDINATES)
    text: str | None = column(
        "the texts that become the points; with --columns they only describe the clusters", TEXTS
    )
    embed: str | list[str] | None = option(EMBEDDERS, section=TEXTS, metavar="NAME")
    no_cache: bool = option("neither read nor store embeddings on disk", section=TEXTS)
    center: bool = option("subtract the mean embedding", section=TEXTS)
    remove_components: int = option(
        "centre, and remove the top N principal components", section=TEXTS, default=0, metavar="N"
    )
    reduce: str | list[str] | None = option(
        "reduce before clustering", section=TEXTS, choices=REDUCTIONS
    )
    components: int | None = option(
        "the columns after --reduce: 10, 5 and 2", section=TEXTS, metavar="N"
    )

    @cached_property
    def text_column(self) -> str | None:
        """The column of texts, if the points are made from one."""
        return None if self.columns or self.has_places else self.column_of_texts(self.text)

    @property
    def has_places(self) -> bool:
        """Whether --lat or --lon is given."""
        return self.lat is not None or self.lon is not None

    def steps(self) -> dict[str, Any]:
        """Return the parameters with which a representation or a study embeds and reduces."""
        if self.embed and self.text_column is None:
            if self.text is not None:
                raise ValueError("--embed makes the points from --text: drop --columns and --lat.")
            raise ValueError("--embed needs --text, which names the column of texts.")
        return {
            "embed": None if self.text_column is None else self.embed or "tfidf",
            "center": self.center,
            "remove_components": self.remove_components,
            "reduce": self.reduce,
            "n_components": self.components,
        }

    def representation(
        self, metric: str | None, seed: int | None, device: str, best: bool = False
    ) -> "lib.Representation | None":
        """Return the steps that embed and reduce, if any. UMAP and t-SNE take over --metric.

        With `best`, texts without --embed get MiniLM where it is installed.
        """
        if not any((steps := self.steps()).values()):
            return None

        if best and steps["embed"] and not self.embed:
            steps["embed"] = lib.usual_embedder(not self.no_cache, device)
        metric = metric if self.reduce in ("umap", "tsne") else None
        return lib.Representation(
            **steps, metric=metric, cache=not self.no_cache, random_state=seed or 0, device=device
        )

    def metric_of_points(
        self, metric: str | None, p: float | None, cosine: bool = True
    ) -> str | None:
        """Return --metric as it applies to the points. With `cosine`, texts default to that."""
        if self.reduce in ("umap", "tsne"):
            return None
        is_open = metric is None and p is None
        return "cosine" if cosine and is_open and self.text_column is not None else metric

    def preparation(
        self, metric: str | None, radius: str | None = None, **more: Any
    ) -> "lib.Preparation":
        """Return the preparation that these options ask for, with `more` of its fields.

        `radius` is the flag of a distance that the user gave. That, like --columns, refers to the
        columns as they are, so they are then scaled only on request.
        """
        if self.has_places and metric not in (None, "haversine"):
            raise ValueError("--lat and --lon measure along the Earth: leave out --metric.")
        scale = self.scale
        if self.scale is None and self._units_matter(metric) and not self._raw_because(radius):
            scale = "auto"
        columns = None if self.columns is None else tuple(self.columns)
        fields: dict[str, Any] = {
            name: tuple(getattr(self, name) or ()) for name in ("categories", "exclude", "log")
        }
        fields.update(text=self.text_column, missing=self.missing, time_format=self.time_format)
        return lib.Preparation(columns, scale, self.lat, self.lon, **fields | more)

    def notes_on_units(
        self, prepared: "lib.Prepared", metric: str | None, radius: str | None
    ) -> list[str]:
        """Return a note if columns in unlike units stayed raw, though --scale did not say so."""
        cause = self._raw_because(radius)
        is_settled = self.scale or prepared.scaling or self.categories
        if is_settled or not cause or not self._units_matter(metric):
            return []
        X, used = prepared.X, prepared.used
        if prepared.preparation.time:
            X, used = X[:, :-1], used[:-1]
        if prepared.points is not None or not lib.in_unlike_units(X, used):
            return []
        return [
            f"The columns seem to be in unlike units, but stay raw because of {cause}. "
            "--scale auto standardises them."
        ]

    def _units_matter(self, metric: str | None) -> bool:
        plain_columns = not self.has_places and self.text_column is None
        return plain_columns and (metric or "euclidean") in lib.METRICS_WITH_UNITS

    def _raw_because(self, radius: str | None) -> str | None:
        return radius or (None if self.columns is None else "--columns")
