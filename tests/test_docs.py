"""Every Python example in the README, the manual and the docstrings runs as it is written."""

import doctest
import re
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from tests.text.mock_openai import serving

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^ *```python\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
EXTRAS = {"dask.md": "distributed", "dec.md": "torch"}  # which the extra `test` does not install


def pages():
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]:
        if path.name == "bertopic.md":  # tests/test_bertopic.py runs it, in processes of its own
            continue
        if code := "".join(BLOCK.findall(path.read_text("utf-8"))):
            marks = [pytest.mark.emulated] * ('device="cuda"' in code)
            yield pytest.param(path, id=path.name, marks=marks)


def modules_with_examples():
    for path in sorted(ROOT.glob("gpuclust/**/*.py")):
        if ">>> " in path.read_text("utf-8"):
            yield ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


@pytest.mark.parametrize("page", [*pages()])
def test_the_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch, request):
    if page.name in EXTRAS:
        pytest.importorskip(EXTRAS[page.name])
    text, names = page.read_text("utf-8"), {}
    if request.node.get_closest_marker("emulated") and "tests.emulator" not in text:
        request.getfixturevalue("emulator")("sm_89")
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    request.addfinalizer(lambda: plt.close("all"))
    with serving(monkeypatch, tmp_path):
        for block in BLOCK.finditer(text):
            above = "\n" * text.count("\n", 0, block.start(1))  # so that tracebacks show the page
            exec(compile(above + with_checks(block[1]), page, "exec"), names)


def with_checks(code):
    """Turn each line such as `model.labels_  # [0, 0, -1]` into an assertion."""
    return re.sub(r"^(\S.*)  # (\[[-\d, ]+\])$", r"assert list(\1) == \2", code, flags=re.MULTILINE)


@pytest.mark.parametrize("name", [*modules_with_examples()])
def test_the_examples_in_docstrings_give_what_they_show(name):
    result = doctest.testmod(import_module(name), optionflags=doctest.NORMALIZE_WHITESPACE)
    assert result.attempted and not result.failed


def test_the_architecture_page_names_every_family_and_only_paths_that_exist():
    text = (ROOT / "docs/architecture.md").read_text("utf-8")
    paths = re.findall(r"`(\w+/[\w/.]*)`", text)
    assert [p for p in paths if not ((ROOT / p).exists() or (ROOT / "gpuclust" / p).exists())] == []
    families = {path.stem for path in ROOT.glob("gpuclust/backend/interface/[a-z]*.py")}
    assert {name for name in families if f"| `{name}` |" not in text} == {"device"}
