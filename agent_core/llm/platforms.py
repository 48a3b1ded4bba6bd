"""Finds a platform's address and key, and keeps each key to the host that it is for."""

from difflib import get_close_matches

from msgspec import Struct

from jace.agent_core.errors import SettingsError
from jace.agent_core.llm.addresses import checked_url, host_of, local_server_at, provider_at
from jace.agent_core.llm.provider_spec import ProviderSpec
from jace.agent_core.llm.providers import GENERIC, PROVIDERS
from jace.agent_core.llm.subscriptions import models_at
from jace.agent_core.settings.confidential import Confidential
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.core_tables import Platform, Wire
from jace.agent_core.settings.keys import dotted
from jace.agent_core.text.language import Message


class PlatformAccess(Confidential, Struct, frozen=True):
    """A platform's address, key and provider, from the settings and the defaults."""

    name: str
    series: ProviderSpec | None
    """Its provider, or `None` when neither the settings nor the host say."""
    base_url: str
    api_key: str
    key_setting: str
    default_model: str = ""
    wire: Wire = "auto"

    @property
    def lacks_key(self) -> bool:
        return not self.api_key and provider_at(self.base_url) is not None


def variable(config: Config, series: ProviderSpec, suffix: str) -> tuple[str, str]:
    """The first of the series' variables that is set, and its value; else the usual one, and nothing."""
    names = series.variables(suffix)
    return next(((name, value) for name in names if (value := config.variables.get(name, "").strip())), (names[0], ""))


def _own_key(config: Config, series: ProviderSpec | None, url: str) -> tuple[str, str] | None:
    """The series' key variable, if `url` is a place where that key belongs."""
    if series is None:
        return None
    named = variable(config, series, "BASE_URL")
    if (
        (url.startswith("https:") and series.currency_at(host_of(url)))
        or url == series.base_url
        or (named[1] and url == checked_url(named[1], named[0], series))
    ):
        return variable(config, series, "API_KEY")
    return None


def _place(
    config: Config, name: str, series: ProviderSpec | None, url: str, key: str, key_setting: str, wire: Wire
) -> PlatformAccess:
    if not key.strip():
        key_setting, key = _own_key(config, series, url) or (key_setting, "")
    model = (variable(config, series, "MODEL")[1] or next(iter(models_at(url)), series.default_model)) if series else ""
    return PlatformAccess(name, series, url, key.strip(), key_setting, model, wire)


def direct(config: Config) -> PlatformAccess:
    """Access to the server that the top-level `base_url` names."""
    url = checked_url(config.settings.base_url, "base_url (JACE_BASE_URL)")
    series = provider_at(url)
    name = series.name if series else host_of(url)
    return _place(config, name, series, url, config.settings.api_key, "api_key (JACE_API_KEY)", config.settings.wire)


def exists(config: Config, name: str) -> bool:
    return name in config.settings.platforms or name in PROVIDERS


def _unknown(setting: str | Message, value: str, known: list[str]) -> SettingsError:
    near = get_close_matches(value.lower(), known, 1)
    fix = (
        Message("Did you mean {near}?", near=near[0])
        if near
        else Message("Use one of: {names}.", names=", ".join(known))
    )
    return SettingsError(
        "{setting} is {value!r}, which Jace does not know. {fix}", setting=setting, value=value, fix=fix
    )


def platform(config: Config, name: str, setting: str = "") -> PlatformAccess:
    """Access to a platform named by a table under [platforms], or by a series."""
    if not exists(config, name):
        raise _unknown(setting or Message("The platform"), name, [*config.settings.platforms, *PROVIDERS])
    config.check_platform(name)
    table = config.settings.platforms.get(name) or Platform()
    if table.series and table.series not in PROVIDERS:
        raise _unknown(f"platforms.{name}.series", table.series, list(PROVIDERS))
    series = PROVIDERS.get(table.series or name)
    url_setting, url = f"platforms.{name}.base_url", table.base_url
    if series and not url:
        url_setting, url = variable(config, series, "BASE_URL")
        url = url or series.base_url
    if not url:
        raise SettingsError(
            "The platform {name} has no address. Set {url_setting}.", name=name, url_setting=url_setting
        )
    url = checked_url(url, url_setting, series)
    key_setting = dotted(("platforms", name, "api_key"))
    return _place(config, name, series or provider_at(url), url, table.api_key, key_setting, table.wire)


def mentioned(config: Config) -> list[str]:
    """The platforms that the user's settings or variables speak of, the most deliberate first."""
    by_variable = [
        row.name
        for suffix in ("MODEL", "API_KEY", "BASE_URL")
        for row in PROVIDERS.values()
        if variable(config, row, suffix)[1]
    ]
    return list(dict.fromkeys([*config.settings.platforms, *by_variable]))


def usable(config: Config) -> dict[str, PlatformAccess]:
    """The mentioned platforms that have an address and, where one is needed, a key."""
    places = {}
    for name in mentioned(config):
        try:
            place = platform(config, name)
        except SettingsError:
            continue
        if not place.lacks_key:
            places[name] = place
    return places


def preferred(config: Config) -> dict[str, PlatformAccess]:
    """The usable platforms that serve where none is named: all but the secondary ones known by a key alone, if any."""
    places = usable(config)

    def by_key_alone(name: str) -> bool:
        if name in config.settings.platforms or not PROVIDERS[name].secondary:
            return False
        return not any(variable(config, PROVIDERS[name], suffix)[1] for suffix in ("MODEL", "BASE_URL"))

    return {name: place for name, place in places.items() if not by_key_alone(name)} or places


def maker_of(model: str) -> ProviderSpec | None:
    """The provider whose model ids look like this one."""
    return next((row for row in PROVIDERS.values() if model.lower().startswith(row.prefixes)), None)


def dialect(place: PlatformAccess, model: str) -> ProviderSpec:
    if place.series:
        return place.series
    maker = maker_of(model)
    if maker and model in maker.models:
        return maker
    return local_server_at(place.base_url) or maker or GENERIC
