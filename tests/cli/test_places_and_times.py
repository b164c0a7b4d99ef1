import re
from pathlib import Path

import numpy as np
import pytest

# The first four lie within 12 km of each other, on both sides of the date line.
EVENTS = """lat,lon,date,day,kind,depth,grade
0.0,179.95,2020-01-01,1,a,10,4
0.0,-179.95,2020-01-08,8,a,12,4
0.0,180,2020-01-16,16,b,90,4
0.0,179.99,2020-01-17,17,b,11,4
40.5,20,2020-01-17,17,b,11,9
"""
PLACES = "--lat lat --lon lon --eps 12km"


@pytest.fixture
def run(cli):
    Path("in.csv").write_text(EVENTS)

    def run(line, file="in.csv"):
        status, out, err = cli(f"cluster -o out.npy {line}", file)
        return (np.load("out.npy").tolist(), out) if status == 0 else (None, err)

    return run


@pytest.mark.parametrize(
    ("line", "labels"),
    [
        ("-a dbscan --min-samples 4", [0, 0, 0, 0, -1]),
        ("-a dbscan --min-samples 2 --time date --eps-time 7d", [0, 0, 1, 1, -1]),
        ("-a stdbscan --min-samples 2 --time date --eps-time 6d23h", [-1, -1, 0, 0, -1]),
        ("-a stdbscan --min-samples 2 --time day --eps-time 8", [0, 0, 0, 0, -1]),
        (
            "-a stdbscan --min-samples 2 --time date --eps-time 9w --value depth --eps-value 5",
            [0, 0, 1, 0, -1],
        ),
        ("-a gdbscan --min-weight 2 --equal kind", [0, 0, 1, 1, -1]),
        (
            "-a gdbscan --min-weight 2 --within depth=1 --time date --eps-time 9d",
            [-1, 0, -1, 0, -1],
        ),
        ("-a gdbscan --min-weight 90 --weight depth --equal kind", [-1, -1, 0, 0, -1]),
    ],
)
def test_neighbours_on_the_earth(run, line, labels):
    found, printed = run(f"{PLACES} {line}")
    assert found == labels
    assert "eps=12km" in printed


def test_means_of_places_are_taken_in_space(run):
    labels, _ = run("--lat lat --lon lon -a kmeans -k 2")
    assert len(set(labels[:4])) == 1 and labels[4] != labels[0]


def test_the_truth_is_scored_against_and_not_clustered_on(run):
    _, printed = run("-a dbscan --eps 3 --min-samples 2 --scale --truth Grade")
    assert re.search(r"columns: +lat, lon, day, depth\n", printed)
    assert "grade (the truth)" in printed and "adjusted Rand" in printed


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-a dbscan --lat lat --lon lon --eps 25", "needs a number and a unit"),
        ("-a dbscan --lat lat --lon lon", "such as --eps 25km"),
        ("-a dbscan --lat lon --lon lat --eps 1km", "swapped"),
        ("-a dbscan --lat lat --eps 1km", "go together"),
        ("-a dbscan --lat y --lon lon --eps 1km", "--lat: no column is named 'y'"),
        ("-a dbscan --eps 1km", "--lat and --lon"),
        (f"-a dbscan {PLACES} --metric cosine", "leave out --metric"),
        (f"-a dbscan {PLACES} --time date", "--time and --eps-time go together"),
        (f"-a dbscan {PLACES} --time date --eps-time 7", "a unit, such as 7d"),
        (f"-a dbscan {PLACES} --time day --eps-time 7d", "--time-format"),
        ("-a kmeans --time date", "--time applies to stdbscan and gdbscan"),
    ],
)
def test_mistakes_are_explained(run, line, message):
    labels, error = run(line)
    assert labels is None and message in error


@pytest.mark.parametrize(
    ("name", "line", "clusters"),
    [
        ("geonames_cities500.csv.gz", "--eps 25km --min-samples 10", 958),
        ("earthquakes_1965_2016.csv", "--eps 100km --time date --eps-time 7d", 258),
    ],
)
def test_real_places_give_their_known_clusters(run, shared_data, name, line, clusters):
    labels, _ = run(f"-a dbscan --lat lat --lon lon {line}", shared_data / "geo" / name)
    assert max(labels) + 1 == clusters
