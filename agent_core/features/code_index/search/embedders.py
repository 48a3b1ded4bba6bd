"""Turns texts into vectors: with a static model in this process, or through Ollama or an OpenAI-compatible server."""

import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from jace.agent_core.errors import JaceError, SettingsError
from jace.agent_core.events.messages import Usage
from jace.agent_core.features.code_index.bills import file_bill
from jace.agent_core.features.code_index.settings import SearchSettings
from jace.agent_core.llm.addresses import checked_url
from jace.agent_core.llm.chat_reader import usage_of
from jace.agent_core.llm.tokens import estimate
from jace.agent_core.secrets.secrets import Secrets
from jace.agent_core.settings.atomic import make_private_folder
from jace.agent_core.settings.config import Config
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message, local

if TYPE_CHECKING:
    from jace.agent_core.llm.openai_sdk import Client

Matrix = NDArray[np.float32]
OnDownload = Callable[[str, bool], None]
"""A callback that gets the model, and whether an earlier try came to nothing."""

_MODELS = {"local": "minishlab/potion-code-16M-v2", "ollama": "nomic-embed-text", "openai": "text-embedding-3-small"}
_URLS = {"ollama": "http://localhost:11434", "openai": "https://api.openai.com/v1"}
_OTHER_NAMES = {"model2vec": "local", "openai-compatible": "openai", "openai_compatible": "openai", "none": "off"}
_LONGEST_TEXT = 4000
_QUERY_SECONDS = 10
_QUERY_RETRIES = 1
"""The retries for a query: few, since somebody is waiting and a search can do without its vector."""


class Embedder(Protocol):
    name: str
    identity: str
    """Names the model. Vectors made under another identity cannot be compared with this one's."""
    batch: int

    def passages(self, texts: Sequence[str]) -> Matrix: ...

    def query(self, text: str) -> Matrix: ...


def open_embedder(config: Config, on_download: OnDownload) -> Embedder | None:
    """Open the embedder, or return `None` if embeddings are off. It may take as long as a download."""
    settings = config.table(SearchSettings)
    named = settings.embedding_provider.lower() or ("local" if settings.embedding_model else "off")
    provider = _OTHER_NAMES.get(named, named)
    if provider == "off":
        return None
    if provider not in _MODELS:
        raise SettingsError("EMBEDDING_PROVIDER is {named!r}. Set it to local, ollama, openai or off.", named=named)
    model = settings.embedding_model or _MODELS[provider]
    return _Static(config, model, on_download) if provider == "local" else _Server(config, provider, model)


class _Static:
    batch = 512

    def __init__(self, config: Config, model: str, on_download: OnDownload) -> None:
        self.name = model
        folder = config.root / config.origin.expand_user(model)
        if not folder.is_dir():
            if model.startswith((".", "~")) or Path(model).is_absolute():
                raise SettingsError("The embedding model's folder {folder} does not exist.", folder=folder)
            folder = _fetch(model, config, on_download)
        from model2vec import StaticModel

        try:
            self._model = StaticModel.from_pretrained(folder)
        except Exception as error:  # Its readers raise bare exceptions.
            raise JaceError(
                "{folder} holds no usable model2vec model: {error}", folder=folder, error=one_line(str(error))
            ) from None
        self.identity = f"{folder} {[file.stat().st_mtime_ns for file in sorted(folder.rglob('*.safetensors'))]}"

    def passages(self, texts: Sequence[str]) -> Matrix:
        return _unit(self._model.encode([text[:_LONGEST_TEXT] for text in texts]))

    def query(self, text: str) -> Matrix:
        return self.passages([text])


def _fetch(model: str, config: Config, on_download: OnDownload) -> Path:
    """Download the model. Once it is whole, the hub is never asked again."""
    folder = config.folder("index") / "models" / re.sub(r"[^\w.-]", "--", model)
    if not (whole := folder / ".whole").exists():
        if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "on", "true", "yes"):
            raise JaceError("{model} is not downloaded, and HF_HUB_OFFLINE is set.", model=model)
        on_download(model, folder.exists())
        make_private_folder(folder)
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        # The hub's other way to download makes connections of its own, which would miss the proxy.
        os.environ.setdefault("HF_HUB_DISABLE_XET", "1")
        import httpx2
        from huggingface_hub import model_info, set_client_factory, snapshot_download

        from jace.agent_core.llm.proxies import Transport

        set_client_factory(lambda: httpx2.Client(transport=Transport(), follow_redirects=True, timeout=None))
        seconds = config.table(SearchSettings).hub_seconds
        try:
            # The download would wait for ever on a silent hub, and a request's own timeout is for each address.
            ThreadPoolExecutor(1).submit(model_info, model, timeout=seconds).result(seconds)
            snapshot_download(model, local_dir=folder, allow_patterns=["*.json", "*.safetensors"])
            next(folder.rglob("*.safetensors"))
        except Exception as error:  # The hub's client has many kinds of its own, and passes on those of HTTP.
            reason = error if isinstance(error, httpx2.ProxyError) else type(error).__name__
            raise JaceError(
                "{model} could not be downloaded ({reason}). Check the network, set HF_ENDPOINT to a mirror, "
                "or set EMBEDDING_MODEL to a folder.",
                model=model,
                reason=reason,
            ) from None
        whole.touch()
    return folder


class _Server:
    def __init__(self, config: Config, provider: str, model: str) -> None:
        self._config, self._secrets, self._settings = config, Secrets(config), config.table(SearchSettings)
        self._secrets.search([config.root])
        self._ollama = provider == "ollama"
        key, given = self._settings.embedding_api_key, self._settings.embedding_base_url
        if not (self._ollama or key or given):
            raise SettingsError("OpenAI's embeddings need EMBEDDING_API_KEY, or EMBEDDING_BASE_URL for another server.")
        if not (key.isascii() and key.isprintable()):
            raise SettingsError("EMBEDDING_API_KEY holds a character that no key has.")
        base, mark, query = checked_url(given or _URLS[provider], "EMBEDDING_BASE_URL").partition("?")
        if self._ollama:
            base = base.removesuffix("/embed").removesuffix("/api").removesuffix("/v1")
        else:
            base = base.removesuffix("/embeddings")
        url = base + ("/api/embed" if self._ollama else "/embeddings")
        self._url = url + mark + query
        self.name, self.identity, self.batch = model, f"{url} {model}", self._settings.embedding_batch
        from jace.agent_core.llm.openai_sdk import Client

        retries = config.settings.requests.retries
        self._for_passages = Client(base + mark + query, key, self._settings.embedding_seconds, retries)
        self._for_queries = Client(base + mark + query, key, _QUERY_SECONDS, min(_QUERY_RETRIES, retries))

    def passages(self, texts: Sequence[str]) -> Matrix:
        return self._embed(texts, "search_document: ", self._for_passages)

    def query(self, text: str) -> Matrix:
        return self._embed([text], "search_query: ", self._for_queries)

    def _embed(self, texts: Sequence[str], task: str, client: "Client") -> Matrix:
        import openai

        # Nomic's models are trained to be told which side a text is on.
        prefix = task if "nomic-embed-text" in self.name else ""
        inputs = [prefix + self._secrets.mask(text)[:_LONGEST_TEXT] for text in texts]
        try:
            vectors = _unit(self._vectors(inputs, client))
            if len(vectors) == len(texts) and vectors.size:
                return vectors
        except openai.APIStatusError as error:
            if error.status_code not in (400, 413, 422) or len(texts) == 1:
                raise self._failure(
                    Message(
                        "The embedding server {url} answered {status_code}: {text}",
                        url=self._url,
                        status_code=error.status_code,
                        text=error.response.text,
                    )
                ) from None
            # Servers differ in how many inputs they take, and none says so beforehand.
            half = self.batch = len(texts) // 2
            return np.concatenate([self._embed(part, task, client) for part in (texts[:half], texts[half:])])
        except openai.APIError as error:
            raise self._failure(
                Message(
                    "The embedding server {url} cannot be reached ({reason})",
                    url=self._url,
                    reason=str(error.__cause__ or "") or error,
                )
            ) from None
        except (ValueError, LookupError, TypeError, AttributeError):
            pass
        raise self._failure(
            Message("The embedding server {url} did not answer with a vector for each text", url=self._url)
        )

    def _vectors(self, inputs: list[str], client: "Client") -> Any:
        import httpx2

        # The raw response is read, since not every server calls its JSON that.
        headers = client.default_headers  # Only a request's own headers can leave the key out.
        if self._ollama:
            body = {"model": self.name, "input": inputs}
            sent = client.post("/api/embed", cast_to=httpx2.Response, body=body, options={"headers": headers})
            return sent.json()["embeddings"]
        reply = client.embeddings.with_raw_response.create(
            model=self.name, input=inputs, encoding_format="float", extra_headers=headers
        )
        answer = reply.http_response.json()
        usage = usage_of(answer.get("usage") or {}) or Usage(input=sum(map(estimate, inputs)), estimated=True)
        file_bill(self._config, self._url, self.name, usage)
        # Gemini leaves out an index of 0.
        placed = {item.get("index", at): item["embedding"] for at, item in enumerate(answer["data"])}
        return [placed[at] for at in sorted(placed)]

    def _failure(self, what: Message) -> JaceError:
        return JaceError(
            "{what}.", what=Message.both(*(one_line(self._secrets.mask(say(what)), 300) for say in (str, local)))
        )


def _unit(vectors: Any) -> Matrix:
    matrix = np.nan_to_num(np.asarray(vectors, np.float32))
    unit: Matrix = matrix / np.linalg.norm(matrix, axis=1, keepdims=True).clip(min=1e-12)
    return unit
