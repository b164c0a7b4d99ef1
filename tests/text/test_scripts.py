"""Texts that are not English."""

import re
import unicodedata

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from gpuclust import KMeans, text
from gpuclust.study import study
from gpuclust.text import _tokens

TOPICS = {
    "Chinese": ("足球 比赛 球员 冠军 教练", "医院 医生 病人 手术 药物"),
    "Japanese": ("サッカー 試合 ゴール せんしゅ 監督", "病院 くすり ワクチン 手術 かんじゃ"),
    "Thai": ("ฟุตบอล นักกีฬา ประตู ทีม แข่งขัน", "แพทย์ โรงพยาบาล คนไข้ ผ่าตัด วัคซีน"),
    "Lao": ("ບານເຕະ ກິລາ ປະຕູ ທີມ ແຂ່ງຂັນ", "ໂຮງໝໍ ທ່ານໝໍ ຄົນເຈັບ ຢາ ຜ່າຕັດ"),
    "Khmer": ("បាល់ទាត់ កីឡា ក្រុម ប្រកួត ជើងឯក", "មន្ទីរពេទ្យ ថ្នាំ ជំងឺ វះកាត់ សុខភាព"),
    "Burmese": ("ဘောလုံး အားကစား အသင်း ပြိုင်ပွဲ ဂိုး", "ဆေးရုံ ဆရာဝန် လူနာ ရောဂါ ကျန်းမာရေး"),
}
ACCENTED = [
    "crème brûlée 한국어",
    "đường phố がっこう",
    "crème phố 한국어",
    "brûlée đường がっこう",
]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("किताबें पढ़िए।", "किताबें पढ़िए"),
        ("தமிழ் மொழி", "தமிழ் மொழி"),
        ("كَتَبَ שָׁלוֹם", "كَتَبَ שָׁלוֹם"),
        ("USB接口 a 2024年", "usb 接 接口 口 2024 年"),
        ("ゲーム。人々", "ゲー ーム 人 人々 々"),
        ("น้ำดี", "น้ำ ำดี"),
        ("ฝน\u200bตก", "ฝน ตก"),
        ("물 마셔요", "물 마셔요"),
        ("\uff27\uff30\uff35 \uff76\uff9e\uff7d \ufb01ne \U0001d400\U0001d408", "gpu ガス fine ai"),
        ("Zu\u00adcker İzmir Acme™ \u2764\ufe0f\u200d\U0001f525", "zucker izmir acme"),
    ],
)
def test_the_terms_of_a_text(given, expected):
    assert text.TfidfEmbedder().fit([given]).terms_ == sorted(expected.split())


def test_ascii_has_the_same_words_on_both_paths():
    line = " ".join(f"a{chr(code)}b {chr(code)}c" for code in range(128))
    assert _tokens.words(line + " é") == [*_tokens.words(line), "é"]


@pytest.mark.parametrize(
    "embedder", [text.TfidfEmbedder(), text.WordVectorEmbedder(n_components=8)]
)
@pytest.mark.parametrize("language", TOPICS)
def test_topics_are_found_without_spaces(language, embedder):
    rng, truth = np.random.default_rng(0), np.arange(200) % 2
    texts = ["".join(rng.permutation(TOPICS[language][topic].split())[:4]) for topic in truth]
    X = text.Representation(embedder).fit_points(texts).X
    assert adjusted_rand_score(truth, KMeans(2, n_init=5, random_state=0).fit_predict(X)) == 1


def test_top_terms_are_whole_words_and_pairs_of_characters():
    texts = [f"{topic} n{i}" for i in range(20) for topic in ("足球", "किताबें")]
    page = study(texts, embed="tfidf", k=range(2, 4)).to_html()
    listed = {term for cell in re.findall(r">([^<>]+)<", page) for term in cell.split(", ")}
    assert listed & {"足球", "足", "球", "किताबें"} == {"足球", "किताबें"}


@pytest.mark.parametrize("name", ["tfidf", "word2vec"])
def test_the_normal_form_changes_neither_the_fit_nor_the_rows(name):
    decomposed = [unicodedata.normalize("NFD", line) for line in ACCENTED]
    first = text.embedder(name).fit(ACCENTED).transform(decomposed)
    second = text.embedder(name).fit(decomposed).transform(ACCENTED)
    assert_array_equal(*(sparse.csr_array(rows).toarray() for rows in (first, second)))


@pytest.mark.parametrize(("name", "method"), [("minilm", "_encode"), ("openai", "_request")])
def test_a_pretrained_model_gets_nfc_and_nothing_else_changes(name, method, monkeypatch):
    """Any other change to a text would also change its key in the cache."""
    embedder, sent = text.embedder(name, cache=False), []

    def compute(texts):
        sent.extend(texts)
        yield texts, np.ones((len(texts), 2))

    monkeypatch.setattr(embedder, method, compute)
    embedder.transform(["Cafe\u0301™ \ufb01n…", "Café™ \ufb01n…"])
    assert sent == ["Café™ \ufb01n…"]


def test_pretrained_vectors_match_the_longest_word_in_any_spelling(tmp_path):
    words = ["北京", "北京大学", "学生", "cafe\u0301", "\u095bरा"]
    lines = [
        f"{word} {' '.join(map(str, row))}\n" for word, row in zip(words, np.eye(5), strict=True)
    ]
    (tmp_path / "vectors.txt").write_text("".join(lines), encoding="utf-8")
    X = text.WordVectorEmbedder(tmp_path / "vectors.txt").transform(
        ["北京大学的学生", "在北京", "Café", "\u095bरा"]
    )
    assert_allclose(X, [[0, 0.5**0.5, 0.5**0.5, 0, 0], *np.eye(5)[[0, 3, 4]]], atol=1e-6)


def test_stop_words_follow_the_same_rules():
    embedder = text.TfidfEmbedder(stop_words=["tre\u0300s", "我们"]).fit(["très bien", "我们 猫"])
    assert embedder.terms_ == ["bien", "猫"]
    with pytest.raises(ValueError, match="stop_words must be"):
        text.TfidfEmbedder(stop_words="french").fit(["bien"])
