"""How GDAL reaches the file at an address, and how weald knows that it is still the same file."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies_environment

import rasterio
from rasterio.env import get_gdal_config

from weald.data.rasters import libgdal, offline
from weald.errors import WealdError

_DEFAULTS = {
    "GDAL_HTTP_CONNECTTIMEOUT": "30",
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
    "GDAL_HTTP_LOW_SPEED_TIME": "60",
}
_FIXED = {
    "CPL_CURL_VERBOSE": "NO",  # It prints passwords.
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GDAL_HTTP_ENABLE_ADVISE_READ": "NO",  # It fetches on a thread that prints its errors.
    "GDAL_PAM_ENABLED": "NO",
}
_WITHOUT_HEAD = {"CPL_VSIL_CURL_USE_HEAD": "NO"}
_NO_ACCOUNT = "AWS_NO_SIGN_REQUEST"  # GDAL names this setting if it finds no keys.


class Replaced(Exception):
    """The server has another version of the file than the one that was opened."""


class Connection:
    """GDAL's name and settings for an address. Its methods raise a refusal as ConnectionError."""

    def __init__(self, url: str) -> None:
        try:
            urlsplit(url).port  # noqa: B018 - it checks the address
        except ValueError:  # There is no telling where its password ends, so none of it is shown.
            raise WealdError(
                "A raster's address has no valid host and port. In a password, write / as %2F, "
                "? as %3F and # as %23."
            ) from None
        scheme, _, rest = url.partition("://")
        self._url, self._is_s3 = url, scheme.lower() == "s3"
        self.name = f"/vsis3/{rest}" if self._is_s3 else f"/vsicurl/{scheme.lower()}://{rest}"
        self.options = {key: _setting(key) or value for key, value in _DEFAULTS.items()}
        self.options |= _FIXED | _proxies() | {"CPL_VSIL_CURL_ALLOWED_FILENAME": self.name}
        if self._is_s3 and not _setting(_NO_ACCOUNT):  # Else GDAL asks for the machine's role.
            self.options["CPL_AWS_EC2_API_ROOT_URL"] = offline.NOWHERE
        self._headers = _users_headers()
        self._is_open, self._is_guarded, self._version = False, False, ""

    def open(self) -> None:
        """Find a way in, note the file's version, and have the server hold to it if it can."""
        if self._is_open:
            return
        try:
            self._version = self._ask()
        except ConnectionError as refusal:
            if self._is_s3 and (_NO_ACCOUNT not in str(refusal) or _setting(_NO_ACCOUNT)):
                raise
            other_way = {_NO_ACCOUNT: "YES"} if self._is_s3 else _WITHOUT_HEAD
            self._version = self._ask(other_way)
            self.options |= other_way
        same, other = self._only_if(self._version), self._only_if('"other"')
        if self._version.startswith('"') and "412" in self._refusal(other):
            self._is_guarded = not self._refusal(same)
        self.options |= same if self._is_guarded else {}
        self._is_open = True

    def check_unchanged(self) -> None:
        """Ask for the version after a read, unless the server compared it with each request."""
        if self._version and not self._is_guarded and self._ask() != self._version:
            raise Replaced

    def refusal(self) -> str:
        """Why the server sends no bytes now, or "" if it does. A failed read does not say."""
        return self._refusal(_WITHOUT_HEAD)

    def forget(self) -> None:
        """Drop what GDAL has cached of the file."""
        with self._applied():  # Even for this, GDAL looks for an account.
            libgdal.forget(self.name)

    def without_secrets(self, text: str) -> str:
        parts = urlsplit(self._url)
        secrets = [parts.query, unquote(parts.query), parts.password]
        # S3's refusal may quote the key, and what was signed with it.
        secrets += map(_setting, ("AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN"))
        text = text.replace(self.name, "it")
        for secret in filter(None, secrets):
            text = text.replace(secret, "...")
        return text

    @contextmanager
    def _applied(self, options: dict[str, str] | None = None) -> Iterator[None]:
        with rasterio.Env(**self.options | (options or {})), libgdal.overheard():
            yield

    def _ask(self, options: dict[str, str] | None = None) -> str:
        """The file's version, as the server gives it now, or "" if it gives none."""
        with self._applied(options):
            try:
                headers = libgdal.reply_headers(self.name)
            except ConnectionError:
                libgdal.forget(self.name)  # GDAL would remember the refusal.
                raise
        return headers.get("etag") or headers.get("last-modified", "")

    def _refusal(self, options: dict[str, str]) -> str:
        try:
            self._ask(options)
        except ConnectionError as refusal:
            return str(refusal)
        return ""

    def _only_if(self, version: str) -> dict[str, str]:
        """The setting that asks the server to answer 412 unless the file has this ETag."""
        lines = [*self._headers, f"If-Match: {version}"]
        return {"GDAL_HTTP_HEADERS": "".join(f"{line}\r\n" for line in lines)}


def _setting(key: str) -> str:
    """The user's own value for one of GDAL's settings, or ""."""
    value = get_gdal_config(key, normalize=False)
    return "" if value in (None, offline.NOWHERE) else value


def _proxies() -> dict[str, str]:
    """The user's proxies. While the main thread reads a local file, all others get `NOWHERE`."""
    usual, own = getproxies_environment(), _setting("GDAL_HTTP_PROXY")
    return {
        key: _setting(key) or own or usual.get(scheme) or usual.get("all", "")
        for scheme, key in (("http", "GDAL_HTTP_PROXY"), ("https", "GDAL_HTTPS_PROXY"))
    }


def _users_headers() -> list[str]:
    """GDAL_HTTP_HEADERS, which may be lines, a list with commas, or one header with commas."""
    text = _setting("GDAL_HTTP_HEADERS")
    if "\r\n" in text or re.fullmatch("[^:]*:[^:]*", text):
        return text.strip().splitlines()
    return next(csv.reader([text], escapechar="\\", skipinitialspace=True), [])
