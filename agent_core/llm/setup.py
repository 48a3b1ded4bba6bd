"""Model set-up for every front end: list the providers and their models, then test and save a connection."""

import asyncio
import re
from contextlib import suppress
from itertools import count
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from jace.agent_core.errors import JaceError, SettingsError
from jace.agent_core.events.setup import Candidate, Candidates, Provider
from jace.agent_core.llm import platforms
from jace.agent_core.llm.addresses import checked_url, host_of
from jace.agent_core.llm.discovery import ListedModel, find_local, list_models, try_model
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.llm.failures import ModelError
from jace.agent_core.llm.provider_spec import ProviderSpec
from jace.agent_core.llm.providers import GENERIC, PROVIDERS
from jace.agent_core.llm.resolve import resolve
from jace.agent_core.settings.confidential import Confidential
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.core_tables import Model, Platform
from jace.agent_core.settings.redact import redact
from jace.agent_core.settings.save import save
from jace.agent_core.text.language import Message, tr

_SMALLEST_WINDOW = 1000


def describe(config: Config, series: ProviderSpec) -> Provider:
    address, has_key = address_of(config, series), False
    with suppress(SettingsError):
        has_key = bool(platforms.platform(config, series.name).api_key)
    variable, key = platforms.variable(config, series, "API_KEY")
    hint = tr("Leave empty if the server needs none") if series.local or series is GENERIC else tr("Paste it here")
    return Provider(
        name=series.name,
        title=tr(series.title),
        base_url=address,
        note=address if series.local else host_of(address) or tr("at your own address"),
        default_model=series.default_model,
        has_key=has_key,
        key_hint=tr("Leave empty to use {variable}", variable=variable) if key else hint,
    )


async def local_models(config: Config) -> Candidates:
    addresses = {row.name: address_of(config, row) for row in PROVIDERS.values() if row.local}
    if not (servers := await find_local(addresses)):
        tried = ", ".join(url.partition("//")[2].removesuffix("/v1") for url in addresses.values())
        raise JaceError(
            "No server answers at {tried}. Start one, or choose it above and give its address.", tried=tried
        )
    models = tuple(
        Candidate(
            provider=server.series,
            base_url=server.base_url,
            id=model.id,
            window=model.context_window,
            server=PROVIDERS[server.series].title,
        )
        for server in servers
        for model in server.models
    )
    if not models:
        raise JaceError(
            "{title} is running, but has no model. Load one and try again.", title=PROVIDERS[servers[0].series].title
        )
    return Candidates(models=models)


def address_of(config: Config, series: ProviderSpec) -> str:
    """A provider's base URL, from the settings or the provider table; empty when neither has one."""
    with suppress(SettingsError):
        return platforms.platform(config, series.name).base_url
    return series.base_url


def parse_window(text: str) -> int | None:
    """Parse a window such as `32768`, `32,768`, `128k` or `1M`. Returns `None` for no text."""
    if not text:
        return None
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([km]?)", re.sub(r"[,_\s]", "", text.lower()))
    window = int(float(match[1]) * {"": 1, "k": 1000, "m": 1_000_000}[match[2]]) if match else 0
    if window < _SMALLEST_WINDOW:
        raise SettingsError(
            "{text!r} is not a context window. Give 1,000 tokens or more, such as 32768 or 128k.", text=text
        )
    return window


class Connection(Confidential, Struct, frozen=True):
    """A platform that is not saved yet."""

    config: Config
    series: ProviderSpec
    name: str
    table: Platform
    typed_key: str

    @classmethod
    def to(cls, config: Config, series: ProviderSpec, base_url: str, api_key: str = "") -> "Connection":
        """A connection to that address. With no key given, it uses one that is already set for the address."""
        if not base_url:
            raise SettingsError("Give the server's base URL, such as https://example.com/v1.")
        if not (api_key.isascii() and api_key.isprintable()) or " " in api_key:
            raise SettingsError("The key holds a space or a character that no key has. Paste it again.")
        url = checked_url(base_url, Message("The base URL"), series)
        name = _free_name(config, host_of(url) if series is GENERIC else series.name, url)
        known = config.settings.platforms.get(name) or Platform()
        # An unnamed dialect is worked out from the host and the model.
        dialect = known.series or ("" if series is GENERIC or name == series.name else series.name)
        table = Platform(series=dialect, base_url=url, api_key=api_key or known.api_key)
        connection = cls(config, series, name, table, api_key)
        if connection.place.lacks_key:
            raise SettingsError("{title} needs an API key. Paste it above.", title=Message(series.title))
        return connection

    @property
    def place(self) -> platforms.PlatformAccess:
        return platforms.platform(self._draft({}), self.name)

    def endpoint(self, model: str, window: int | None) -> Endpoint:
        name = self._model_name(model)
        known = self.config.settings.models.get(name) or Model(platform=self.name, id=model)
        table = replace(known, context_window=window or known.context_window)
        return resolve(self._draft({name: table}), name)

    async def models(self) -> Candidates:
        """The models that its server lists, the default one first."""
        place, problem = self.place, ""
        try:
            listed = await list_models(place.base_url, place.api_key)
        except JaceError as error:
            if isinstance(error, ModelError) and error.kind in ("auth", "unreachable"):
                raise
            listed = [ListedModel(name, known.window) for name, known in self.series.models.items()]
            problem = tr("The server did not list its models, so type the id of one. {error}", error=error)
        models = (
            Candidate(provider=self.series.name, base_url=self.table.base_url, id=each.id, window=each.context_window)
            for each in sorted(listed, key=lambda each: each.id != place.default_model)
        )
        return Candidates(models=tuple(models), problem=problem)

    async def test_and_save(self, endpoint: Endpoint) -> Config:
        try:
            await try_model(endpoint, self.config)
        except JaceError as error:
            raise JaceError(
                Message.of(error).changed(lambda text: redact(text, self.config.secrets | {self.typed_key}))
            ) from None
        return await asyncio.to_thread(self.save, endpoint)

    def save(self, endpoint: Endpoint) -> Config:
        """Save the endpoint as the model of later runs too."""
        platform, model = ("platforms", self.name), ("models", endpoint.name)
        values: dict[tuple[str, ...], Any] = {
            (*platform, "series"): self.table.series,
            (*platform, "base_url"): self.table.base_url,
            (*platform, "api_key"): self.typed_key,
            (*model, "platform"): self.name,
            (*model, "id"): endpoint.model,
            (*model, "context_window"): endpoint.context_window,
            ("model",): endpoint.name,
        }
        # The top-level window describes the model that this one replaces.
        return save(self.config, {key: value for key, value in values.items() if value} | {("context_window",): None})

    def _model_name(self, model: str) -> str:
        taken = self.config.settings.models.get(model)
        same = taken is None or (taken.platform == self.name and taken.id in ("", model))
        return model if same else f"{self.name}/{model}"

    def _draft(self, models: dict[str, Model]) -> Config:
        settings = self.config.settings
        update = {
            "platforms": {**settings.platforms, self.name: self.table},
            "models": {**settings.models, **models},
            "context_window": None,
        }
        unresolved = {key: why for key, why in self.config.unresolved.items() if key[1] != self.name}
        return replace(self.config, settings=replace(settings, **update), unresolved=unresolved)


def _free_name(config: Config, wanted: str, url: str) -> str:
    """A platform name for the address. A saved platform keeps its own, so that its key never goes to another one."""

    def is_free(name: str) -> bool:
        with suppress(SettingsError):
            return name not in config.settings.platforms or platforms.platform(config, name).base_url == url
        return False

    return wanted if is_free(wanted) else next(filter(is_free, (f"{wanted}-{number}" for number in count(2))))
