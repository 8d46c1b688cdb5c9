"""Read a raster at an address that the user gave, by ranges of bytes."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import rasterio

from weald.data.rasters import offline
from weald.data.rasters.files import FileRaster, gdal_reason
from weald.data.rasters.raster import ReadingRules
from weald.errors import WealdError
from weald.sources import Address

_DRIVERS = ["GTiff", "JP2OpenJPEG"]  # Unlike a VRT, these hold their own cells.
_DEFAULTS = {
    "GDAL_HTTP_CONNECTTIMEOUT": "30",
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
    "GDAL_HTTP_LOW_SPEED_TIME": "60",
    "GDAL_HTTP_MAX_RETRY": "3",
    "GDAL_HTTP_RETRY_DELAY": "0.5",
}
_SIGNS_OF_AN_ACCOUNT = ("AWS_SECRET_ACCESS_KEY", "AWS_PROFILE", "AWS_ROLE_ARN")


class RemoteRaster(FileRaster):
    def __init__(self, address: Address, part: str | None, rules: ReadingRules) -> None:
        scheme, _, rest = address.url.partition("://")
        self._url, self._is_s3 = address.url, scheme.lower() == "s3"
        self._name = f"/vsis3/{rest}" if self._is_s3 else f"/vsicurl/{scheme.lower()}://{rest}"
        self._load(str(address), part or address.part, rules)

    def _options(self) -> dict[str, str]:
        defaults = dict(_DEFAULTS)
        if self._is_s3 and not _has_account():  # GDAL would ask the machine's metadata service.
            defaults["AWS_NO_SIGN_REQUEST"] = "YES"
        return {key: value for key, value in defaults.items() if key not in os.environ} | {
            "CPL_VSIL_CURL_ALLOWED_FILENAME": os.fspath(self._name),
            "CPL_VSIL_CURL_NON_CACHED": "/vsicurl/:/vsis3/",  # It may change between two runs.
            "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
            "GDAL_PAM_ENABLED": "NO",
        }

    def _open(self) -> Any:
        return rasterio.DatasetReader(self._name, driver=_DRIVERS, sharing=False)

    def _local_files(self, dataset: Any, depth: int = 0) -> tuple[Path, ...]:
        if dataset.tags(ns="OVERVIEWS"):
            raise offline.from_a_network(self.label)
        return ()

    def _failure(self, error: Exception) -> WealdError:
        reason, parts = gdal_reason(error), urlsplit(self._url)
        reason = reason.replace(os.fspath(self._name), "it")
        for secret in filter(None, (parts.query, unquote(parts.query), parts.password)):
            reason = reason.replace(secret, "...")
        if self._is_s3:  # A refusal may quote the key, and what was signed with it.
            for key in ("AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN"):
                reason = reason.replace(os.environ.get(key) or "...", "...")
        return WealdError(
            f"Cannot read {self.label}: {reason}. Check the address and your access to it. It must "
            "be a GeoTIFF or JPEG 2000 file, on a server that sends ranges."
        )


def _has_account() -> bool:
    is_saved = Path("~/.aws/credentials").expanduser().is_file()
    return is_saved or any(key in os.environ for key in _SIGNS_OF_AN_ACCOUNT)
