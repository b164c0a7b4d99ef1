"""`gpuclust map` draws a file, and writes its coordinates."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.datasets import make_blobs
from sklearn.metrics import silhouette_score

X, CLASSES = make_blobs(150, 4, centers=3, random_state=0)
WORDS = ("goal match league", "bank market profit", "planet orbit moon")


@pytest.fixture
def drawn(cli, monkeypatch):
    """The figures that are saved, in a folder with in.csv."""
    table = pd.DataFrame(X, columns=list("abcd")).assign(
        kind=np.array(["$x^$", "b", None])[CLASSES],
        cluster=np.arange(150) % 20 - 1,
        price=[np.nan, *np.arange(149) * 2.5],
        note=["", *(WORDS[each] for each in CLASSES[1:])],
    )
    table.to_csv("in.csv", index=False)
    figures, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda f, *a, **k: (figures.append(f), save(f, *a, **k)))
    return figures


def legend(figure):
    return [text.get_text() for text in figure.axes[0].get_legend().get_texts()]


def test_a_table_is_drawn_and_written_with_its_places(cli, drawn):
    outcome = cli("map in.csv --columns a,b,c,d --color kind -o map.png --coordinates out.csv")
    assert outcome.status == 0, outcome.err
    places = pd.read_csv("out.csv")[["map_1", "map_2"]]
    assert silhouette_score(places, CLASSES) > 0.7 and Image.open("map.png").height > 500
    assert legend(drawn[0]) == [r"\$x^\$ (50)", "(empty) (50)", "b (50)"]


def test_amounts_get_a_scale_and_numbered_clusters_a_legend(cli, drawn):
    outcome = cli("map in.csv --color price --exclude cluster -o map.svg")
    assert "price (the colour)" in outcome.out, outcome
    assert 360 < drawn[0].axes[1].get_ylim()[1] < 370
    assert len(np.unique(drawn[0].axes[0].collections[0].get_facecolors(), axis=0)) > 50
    assert cli("map in.csv --columns b,a --color cluster -o map.pdf").status == 0
    assert legend(drawn[1])[:2] == ["noise (8)", "0 (8)"] and drawn[1].axes[0].get_xlabel() == "b"


def test_an_empty_text_has_no_place(cli, drawn):
    assert cli("map in.csv --text note --components 3 --coordinates out.npy").status == 0
    places = np.load("out.npy")
    assert places.shape == (150, 3) and np.isnan(places[0]).all()
    assert silhouette_score(places[1:], CLASSES[1:]) > 0.5


def test_a_matrix_takes_its_colours_from_a_file_and_the_seed_fixes_it(cli, drawn):
    np.save("in.npy", X)
    np.save("labels.npy", CLASSES)
    for name in ("first", "second"):
        assert cli(f"map in.npy --color labels.npy -o map.png --coordinates {name}.npy").status == 0
    assert_array_equal(np.load("first.npy"), np.load("second.npy"))
    assert legend(drawn[0]) == ["0 (50)", "1 (50)", "2 (50)"]


def test_places_are_longitude_against_latitude(cli, drawn):
    assert cli("map in.csv --lat a --lon b -o map.png --coordinates out.npy").status == 0
    assert_allclose(np.load("out.npy"), X[:, [1, 0]])
    assert drawn[0].axes[0].get_xlabel() == "b"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "-o map.png"),
        ("-o map.csv", "--coordinates"),
        ("-o map.png --components 3", "2 columns"),
        ("-o map.png --color knid", "kind"),
        ("--coordinates in.csv", "is the input"),
    ],
)
def test_mistakes_are_named(cli, drawn, line, words):
    outcome = cli(f"map in.csv {line}")
    assert outcome.status == 1 and words in outcome.err


def test_skipped_rows_are_not_said_to_have_a_label(cli, drawn):
    outcome = cli("map in.csv --columns a,price --missing skip --coordinates out.csv")
    assert outcome.fields["note"] == "1 row(s) are skipped, for gaps in price (1)."
