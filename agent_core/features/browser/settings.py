"""The `[browser]` table of config.toml."""

from typing import Annotated, Literal

from msgspec import Meta

from jace.agent_core.settings.table import Table

BrowserMode = Literal["off", "isolated", "shared"]

_PAYMENT = (
    *("*checkout*", "*payment*", "*billing*", "*cashier*", "*wallet*", "*/pay", "*/pay/*", "*/pay.*", "*.pay.*"),
    *("*paypal.*", "*stripe.com", "*alipay.*", "*tenpay.com", "*unionpay*", "*95516.com", "*venmo.com", "wise.com"),
    *("buy.*", "*.wise.com", "*coinbase.com", "*binance.com", "*/gp/buy/*", "*支付*"),
)
_BANKING = (
    *("*bank*", "*/transfer*", "*chase.com", "*wellsfargo.com", "*citi.com", "*capitalone.com", "*hsbc.*"),
    *("*barclays.*", "*americanexpress.com", "*revolut.com", "*schwab.com", "*fidelity.com", "*icbc.com.cn"),
    *("*ccb.com", "*ccb.com.cn", "*abchina.com*", "*boc.cn", "*cmbchina.com", "*psbc.com"),
)
_ACCOUNTS = (
    *("account.*", "accounts.*", "myaccount.*", "appleid.*", "admin.*", "*/account*", "*/my-account*", "*/myaccount*"),
    *("*/settings*", "*/security*", "*password*", "*api-keys*", "*api_keys*", "*apikeys*", "chrome://*", "edge://*"),
)
_CLOUD = (
    *("console.*", "*.console.*", "*/console/*", "portal.azure.*", "entra.microsoft.com", "dash.cloudflare.com"),
    *("cloud.digitalocean.com", "cloud.oracle.com", "cloud.ibm.com", "dashboard.heroku.com", "vercel.com"),
)


class BrowserSettings(Table, frozen=True):
    """The browser, which is driven through chrome-devtools-mcp."""

    table_name = "browser"

    mode: BrowserMode = "off"
    """How a session starts: /browser changes it."""
    port: Annotated[int, Meta(ge=1, le=65535)] = 9222
    """Where your own Chrome takes remote debugging."""
    command: Annotated[tuple[str, ...], Meta(min_length=1)] = ("npx", "--yes", "chrome-devtools-mcp@1.13.0")
    """The command that starts the server."""
    executable: str = ""
    """Chrome or Chromium. By default, whichever is installed."""
    arguments: tuple[str, ...] = ()
    """More flags for the isolated browser."""
    headless: bool | None = None
    """By default it has a window if there is a display."""
    viewport: Annotated[str, Meta(pattern=r"^\d+x\d+$")] = "1280x800"
    """The isolated browser's size."""
    sensitive_pages: tuple[str, ...] = (*_PAYMENT, *_BANKING, *_ACCOUNTS, *_CLOUD)
    """Where each changing action needs its own approval: domains, or URLs with stars."""
    more_sensitive_pages: tuple[str, ...] = ()
    """Added to sensitive_pages."""
