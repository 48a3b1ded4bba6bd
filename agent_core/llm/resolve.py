"""Turns the name of a model into an endpoint."""

from contextlib import suppress
from urllib.parse import urlsplit

from msgspec.structs import replace

from jace.agent_core.errors import NoKey, NoModel, SettingsError
from jace.agent_core.llm import platforms
from jace.agent_core.llm import subscriptions as plans
from jace.agent_core.llm.addresses import host_of
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.llm.platforms import PlatformAccess
from jace.agent_core.llm.provider_spec import KnownModel, Price, ProviderSpec
from jace.agent_core.llm.providers import GENERIC, PROVIDERS
from jace.agent_core.llm.thinking import claude
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.core_tables import Model, WireName
from jace.agent_core.text.language import Message, marked

_HOW = marked(
    "Run jace-tui to connect one, or set a provider's key such as GLM_API_KEY or DEEPSEEK_API_KEY, "
    "or set JACE_BASE_URL and JACE_MODEL for any OpenAI-compatible server."
)


def resolve(config: Config, name: str = "") -> Endpoint:
    """The endpoint for a [models] table, a platform, `platform/model` or a model id; by default the settings'."""
    name = name.strip()
    endpoint = _named(config, name) if name else _configured(config)
    if config.settings.context_window:
        with suppress(SettingsError):
            if endpoint.identity == _configured(config).identity:
                return replace(endpoint, context_window=config.settings.context_window)
    return endpoint


def choices(config: Config) -> list[Endpoint]:
    """The models that can be used as things stand, the configured one first."""
    names = ["", *config.settings.models]
    for place in platforms.usable(config).values():
        models = [place.default_model, *(place.series.models if place.series else ())]
        names += [f"{place.name}/{model}" for model in models if model]
    found: dict[tuple[str, str], Endpoint] = {}
    for name in names:
        with suppress(SettingsError):
            endpoint = resolve(config, name)
            # A table of the user's is listed even beside another for the same model: their settings may differ.
            if name in _tables(config) or all(endpoint.identity != other.identity for other in found.values()):
                found.setdefault((endpoint.name, endpoint.platform), endpoint)
    return list(found.values())


def _tables(config: Config) -> list[str]:
    """The names that the user has given to models. A table without a platform only adjusts one."""
    return [name for name, table in config.settings.models.items() if table.platform]


def _configured(config: Config) -> Endpoint:
    settings = config.settings
    if settings.model.strip():
        return _named(config, settings.model.strip())
    if settings.base_url:
        place = platforms.direct(config)
        if not place.default_model:
            raise NoModel("base_url is set, but no model is. Set JACE_MODEL, or `model` in config.toml.")
        return _endpoint(config, place, place.default_model, place.default_model)
    if tables := _tables(config):
        return _table(config, tables[0])
    for place in platforms.preferred(config).values():
        if place.default_model:
            return _on(config, place, place.default_model)
    for name in platforms.mentioned(config):
        try:
            return _on(config, platforms.platform(config, name), "")
        except SettingsError as error:
            raise NoModel("No model is set. {error}", error=error) from None
    raise NoModel("No model is set. {error}", error=Message(_HOW))


def _named(config: Config, name: str) -> Endpoint:
    if name in _tables(config):
        return _table(config, name)
    head, _, model = name.partition("/")
    head = head if head in config.settings.platforms else head.lower()
    if config.settings.base_url and not _leaves_base_url(config, name, head, model):
        place = platforms.direct(config)
        model = (name == place.name and place.default_model) or name
        return _endpoint(config, place, model, model)
    if platforms.exists(config, head) and not (model and _names_a_maker(config, head)):
        place = platforms.platform(config, head)
    else:
        place, model = _home_of(config, name), name
    if place.lacks_key and not config.settings.base_url and name == config.variables.get("JACE_MODEL"):
        # JACE_API_KEY was set beside this very name, so it is this platform's key.
        place = replace(place, api_key=config.settings.api_key.strip())
        return replace(_on(config, place, model), name=name, key_setting="JACE_API_KEY")
    return _on(config, place, model)


def _names_a_maker(config: Config, head: str) -> bool:
    """Whether `head/...` is an id on the user's one platform, as `minimax/minimax-m3` is on OpenRouter."""
    series = [place.series for place in platforms.preferred(config).values()]
    if len(series) != 1 or not series[0] or series[0].local or not series[0].slashed_ids:
        return False
    return head not in platforms.mentioned(config) and bool(PROVIDERS[head].prefixes)


def _leaves_base_url(config: Config, name: str, head: str, model: str) -> bool:
    """Whether the name means another platform. It may not: `openai/gpt-oss-20b` is an id on many servers."""
    if head in config.settings.platforms:
        return True
    if name == config.variables.get("JACE_MODEL") and config.variables.get("JACE_BASE_URL"):
        return False
    configured = name == config.settings.model
    server = platforms.direct(config)
    if not model:
        return platforms.exists(config, head) and head != server.name
    place = platforms.usable(config).get(head)
    if place is None or not configured:
        return place is not None
    listed = model == place.default_model or (place.series is not None and model in place.series.models)
    return listed and not platforms.dialect(server, name).slashed_ids


def _home_of(config: Config, model: str) -> PlatformAccess:
    """The platform for a bare model id."""
    places = platforms.preferred(config)
    for place in places.values():
        if model == place.default_model or (place.series and model in place.series.models):
            return place
    current = next(iter(places.values())) if len(places) == 1 else None
    if model != config.settings.model.strip():
        with suppress(SettingsError):
            current = platforms.platform(config, _configured(config).platform)
    maker = platforms.maker_of(model)
    serves_any = current is not None and not (current.series and current.series.prefixes)
    if maker and ((model in maker.models and not maker.secondary) or not serves_any):
        return platforms.platform(config, maker.name)
    if current is None:
        raise SettingsError(
            "Jace does not know where the model {model!r} is served. "
            "Name its platform, as in ollama/{model}, or set JACE_BASE_URL.",
            model=model,
        )
    return current


def _on(config: Config, place: PlatformAccess, model: str) -> Endpoint:
    model = model or place.default_model
    if not model:
        variable = Message(", or set {series}", series=place.series.variables("MODEL")[0]) if place.series else ""
        raise SettingsError(
            "{name} has no default model. Name one, as in {name}/MODEL{variable}.", name=place.name, variable=variable
        )
    return _endpoint(config, place, model, f"{place.name}/{model}")


def _table(config: Config, name: str) -> Endpoint:
    table = config.settings.models[name]
    place = platforms.platform(config, table.platform, f"models.{name}.platform")
    return _endpoint(config, place, table.id or name, name, table)


def _adjustment(config: Config, place: PlatformAccess, model: str, name: str) -> Model:
    tables = (config.settings.models.get(each) for each in (name, model, place.name))
    return next((table for table in tables if table and not table.platform), Model())


def own_price(table: Model) -> Price | None:
    if table.input_price is None or table.output_price is None:
        return None
    cached = table.input_price if table.cached_price is None else table.cached_price
    return Price(
        table.input_price, cached, table.output_price, table.currency.upper(), table.cache_write_price, own=True
    )


def _price(table: Model, known: KnownModel, currency: str | None) -> Price | None:
    """A model's price: the user's own, or the provider table's in the host's currency or else in USD."""
    prices = {each.currency: each for each in known.prices}
    return own_price(table) or prices.get(currency or "USD") or prices.get("USD")


def _catalogue(series: ProviderSpec | None, currency: str | None) -> str:
    names = series.catalogue if series else {}
    return names.get(currency or "") or next(iter(names.values()), "")


def _wires(series: ProviderSpec, known: KnownModel, url: str) -> tuple[WireName, WireName | None]:
    """The wire to try where the settings name none, and the one to fall back on."""
    if urlsplit(url).path.endswith("/anthropic/v1"):
        return "messages", None
    if series.currency_at(host_of(url)):
        return known.wire or series.wire, None
    if series.wire == "messages":
        return "messages", "chat"
    return known.wire or "chat", known.spare_wire


def _endpoint(config: Config, place: PlatformAccess, model: str, name: str, table: Model | None = None) -> Endpoint:
    if place.lacks_key:
        raise NoKey(
            "{name} needs a key. Set {key_setting}, or run jace-tui to connect it.",
            name=place.name,
            key_setting=place.key_setting,
        )
    table = table or _adjustment(config, place, model, name)
    series = platforms.dialect(place, model)
    known = plans.models_at(place.base_url).get(model) or series.models.get(model) or KnownModel()
    currency = series.currency_at(host_of(place.base_url))
    if currency and plans.CLAUDE.owns_key(place.api_key):
        raise SettingsError(
            "{setting} was not sent. {terms}", setting=place.key_setting, terms=Message(plans.CLAUDE.terms)
        )
    price = _price(table, known, currency)
    # Each model of the table has a price, there or in genai-prices.
    listed = model in series.models and bool(series.catalogue)
    # A dialect guessed from the look of an id is no ground for sending one vendor's own fields.
    vendor = series if place.series or series.local or model in series.models else GENERIC
    effort = config.settings.thinking if table.thinking == "auto" else table.thinking
    switch = claude(model) if vendor.name == "anthropic" else known.thinking or vendor.thinking
    thinking = {} if effort == "auto" else switch(effort)
    chosen = place.wire if table.wire == "auto" else table.wire
    wire, spare_wire = _wires(series, known, place.base_url) if chosen == "auto" else (chosen, None)
    return Endpoint(
        name=name,
        model=model,
        platform=place.name,
        series=series.name,
        base_url=place.base_url,
        api_key=place.api_key,
        context_window=table.context_window or known.window,
        key_setting=place.key_setting,
        max_output=known.max_output,
        output_cap=table.max_output,
        vision=known.vision if table.vision is None else table.vision,
        image_bytes=series.images.size,
        image_pixels=series.images.pixels,
        image_types=series.images.types,
        tools=known.tools if table.tools is None else table.tools,
        price=price,
        currency=price.currency if price else "USD" if listed or series.reports_cost else "",
        catalogue=_catalogue(series if listed else place.series, currency),
        wire=wire,
        spare_wire=spare_wire,
        effort=effort,
        thinking={field: value for field, value in thinking.items() if field not in table.extra_body},
        fallbacks=table.fallbacks or config.settings.fallbacks,
        extra={**vendor.extra, **known.extra, **table.extra_body},
    )
