"""Tells whether a page is one where a slip costs money or an account."""

import re
from fnmatch import fnmatchcase
from urllib.parse import unquote

from jace.agent_core.features.browser.settings import BrowserSettings
from jace.agent_core.policy.sites import site_of


def is_sensitive(url: str, settings: BrowserSettings) -> bool:
    """A domain covers its subdomains. The query is left out, so that a search for `bank` is not a bank."""
    url = unquote(re.sub(r"\?[^#]*", "", url)).lower()
    site = site_of(url)
    return any(
        fnmatchcase(url, pattern) or (site and any(site.matches(one, deny=True) for one in (pattern, f"*.{pattern}")))
        for pattern in (text.strip().lower() for text in (*settings.sensitive_pages, *settings.more_sensitive_pages))
    )
