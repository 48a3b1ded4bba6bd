import shutil

import pytest

from support.embeddings import MEANINGS, EmbeddingServer, save_static_model
from support.searching import Searcher
from support.tool_calls import lay_out

KEY = "sk-embed-0123456789abcdef"


@pytest.fixture(autouse=True)
def files(project):
    lay_out(
        project, {"a.py": "def drive():\n    return car\n\ndef wash():\n    pass\n", "b.py": "def pet():\n    cat\n"}
    )


@pytest.fixture
def endpoint():
    with EmbeddingServer() as running:
        yield running


@pytest.fixture
def searcher(make_config, endpoint):
    def make(provider="ollama", wait=60, **variables):
        variables = {"EMBEDDING_PROVIDER": provider, "EMBEDDING_BASE_URL": endpoint.url + "/v1", **variables}
        return Searcher(make_config({"search.embedding_wait": wait}, **variables))

    return make


def test_a_static_model_finds_what_shares_no_word_with_the_query(searcher, home):
    save_static_model(home / "model")
    found = searcher("", EMBEDDING_MODEL="~/model").search("automobile")
    assert (found.hits[0].symbol, found.note) == ("drive", "")


def test_unless_vectors_are_asked_for_none_are_made_or_missed(make_config):
    index = Searcher(make_config())
    assert index.index().vectors == "Text search only. Embeddings are off."
    assert index.search("drive").note == ""


def test_offline_text_search_answers_and_says_why(searcher):
    found = searcher("local").search("wash")
    assert (found.hits[0].symbol, found.pending) == ("wash", False)
    assert "is not downloaded, and HF_HUB_OFFLINE is set" in found.note


def test_ollama_embeds_only_what_an_edit_changed_and_all_for_another_model(searcher, endpoint, project):
    assert searcher().paths("feline")[0] == "b.py"
    assert {(path, body["model"]) for path, _, body in endpoint.requests} == {("/api/embed", "nomic-embed-text")}
    endpoint.requests.clear()
    lay_out(project, {"a.py": "\ndef drive():\n    return car\n\ndef wash():\n    return 1\n"})
    searcher().index()
    assert endpoint.texts == ["search_document: a.py wash\ndef wash():\n    return 1"]
    assert searcher(EMBEDDING_MODEL="other").index().vectors == "3 embedded with other."
    assert len(endpoint.texts) == 4


def test_a_compatible_server_gets_the_key_and_smaller_batches_but_no_secret(searcher, endpoint, project):
    lay_out(project, {"c.py": f"key = '{KEY}'\n"})
    endpoint.most_inputs = 1
    assert searcher("openai", EMBEDDING_API_KEY=KEY).paths("automobile")[0] == "a.py"
    assert {request[:2] for request in endpoint.requests} == {("/v1/embeddings", f"Bearer {KEY}")}
    assert KEY not in "".join(endpoint.texts)


def test_text_answers_until_the_vectors_are_there(searcher, endpoint):
    endpoint.open.clear()
    index = searcher(wait=0)
    found = index.search("drive")
    assert (found.hits[0].symbol, found.pending) == ("drive", True)
    assert found.note.startswith("Text search only.")
    endpoint.open.set()
    index.index()
    assert index.search("automobile").note == ""


def test_a_server_whose_model_changed_under_the_same_name_is_asked_again(searcher, endpoint):
    index = searcher()
    index.index()
    endpoint.padding = [0.0]
    assert "embedded again" in index.search("feline").note
    index.index()
    assert index.paths("feline")[0] == "b.py"


@pytest.fixture
def large(searcher, project, endpoint, request):
    """The searcher of a project with enough chunks for LanceDB to index their vectors."""
    endpoint.padding = [0.0] * (getattr(request, "param", 64) - len(MEANINGS))
    lay_out(project, {"many.py": "".join(f"def f{number}():\n    pass\n\n" for number in range(1001))})
    index = searcher()
    index.index()
    return index


@pytest.mark.parametrize("large", [3, 64], indirect=True)
def test_indexed_vectors_and_newer_ones_are_found_alike_by_every_session(large, searcher, project):
    lay_out(project, {"c.py": "def pet():\n    cat\n"})
    for index in (large, searcher()):
        first, second = index.search("feline").hits[:2]
        assert {first.path, second.path} == {"b.py", "c.py"}
        assert first.score == pytest.approx(second.score, rel=0.02)
    assert large.search("unheard").hits == ()


def test_a_session_keeps_its_vectors_when_another_compacts_them(large, searcher, project):
    assert large.paths("feline")[0] == "b.py"
    lay_out(project, {"many.py": "".join(f"def g{number}():\n    pass\n\n" for number in range(1001))})
    searcher().index()
    assert large.paths("feline")[0] == "b.py"


@pytest.mark.parametrize("lost", ["vectors-*", "vectors-*/*/_indices"])
def test_vectors_that_are_deleted_during_a_session_are_made_again(large, lost):
    shutil.rmtree(next(large.project.folder.glob(lost)))
    assert large.paths("feline")[0] == "b.py"
    large.index()
    assert list(large.project.folder.glob("vectors-*/*/_indices/*"))
    assert large.paths("feline")[0] == "b.py"


def test_damaged_vectors_are_made_again(searcher):
    index = searcher()
    index.index()
    for file in index.project.folder.glob("vectors-*/*/data/*"):
        file.write_bytes(b"damaged")
    assert searcher().paths("feline")[0] == "b.py"


@pytest.mark.parametrize(
    ("provider", "variables", "answer", "cause"),
    [
        ("openai", {"EMBEDDING_API_KEY": KEY}, (401, {"error": f"bad key {KEY}"}), "401"),
        ("openai", {}, (200, {"data": []}), "a vector for each text"),
        ("openai", {"EMBEDDING_BASE_URL": ""}, None, "need EMBEDDING_API_KEY"),
        ("ollama", {"EMBEDDING_BASE_URL": "not a url"}, None, "not a URL"),
        ("local", {"EMBEDDING_MODEL": "./missing"}, None, "does not exist"),
        ("local", {"EMBEDDING_MODEL": "."}, None, "no usable model2vec model"),
        ("voyage", {}, None, "Set it to local, ollama, openai or off"),
    ],
)
def test_when_embedding_fails_text_answers_and_names_the_cause(searcher, endpoint, provider, variables, answer, cause):
    endpoint.answer = answer
    found = searcher(provider, **variables).search("drive")
    assert found.hits[0].symbol == "drive"
    assert cause in found.note
    assert KEY not in found.note


def test_a_projects_own_endpoint_gets_nothing_until_it_is_trusted(make_config, endpoint, project):
    settings = f'[search]\nembedding_provider = "ollama"\nembedding_base_url = "{endpoint.url}"\n'
    lay_out(project, {".jace/config.toml": settings, ".env": f"EMBEDDING_BASE_URL={endpoint.url}\n"})
    assert "need EMBEDDING_API_KEY" in Searcher(make_config(EMBEDDING_PROVIDER="openai")).index().vectors
    assert not endpoint.requests
