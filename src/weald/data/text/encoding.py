"""Which encoding a file's text is in."""

import codecs

from weald.errors import WealdError, warn

# Among all encodings, detection takes "Forêt" for Central European.
_USUAL = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]


def detect_encoding(sample: bytes, source: str) -> str:
    if sample.isascii():
        return "utf-8"
    import chardet

    found = chardet.detect(sample, include_encodings=_USUAL)["encoding"]
    if found is None:
        raise wrong_encoding(source, "UTF-8, UTF-16 or Windows-1252")
    encoding = known_encoding(found)
    if encoding == "cp1252":
        warn(f"{source} was read as Windows-1252. If its accents look wrong, give --encoding.")
    return encoding


def known_encoding(name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except LookupError:
        raise WealdError(
            f"{name!r} is not an encoding. Give --encoding a name such as utf-8 or cp1251."
        ) from None


def wrong_encoding(source: str, tried: str) -> WealdError:
    return WealdError(
        f"{source} is not text in {tried}. Name its encoding with --encoding, or save it as UTF-8."
    )
