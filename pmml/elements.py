"""XML in and out. A document has no DTD, and so no entities and nothing to fetch."""

import math
import re
from collections.abc import Collection, Iterable
from typing import Any, NoReturn
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from tildefit.runtime.errors import DataError, FileError, LimitError
from tildefit.runtime.progress import checkpoint

DEEPEST = 500

_REQUIRED: Any = object()
_ARRAY_ITEM = re.compile(r'"((?:\\"|[^"])*+)"|(\S+)')
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


class _Builder(ElementTree.TreeBuilder):
    def doctype(self, *_: object) -> NoReturn:
        raise FileError("it has a DOCTYPE, which could define entities; PMML needs none")


def parse(content: bytes) -> Element:
    """The root, with the namespace taken off every tag."""
    try:
        root = ElementTree.fromstring(content, ElementTree.XMLParser(target=_Builder()))
    except FileError:
        raise
    except (ElementTree.ParseError, LookupError, ValueError) as error:  # or an unknown encoding
        raise FileError(f"it is not well-formed XML: {error}") from None
    level = [root]
    for _ in range(DEEPEST):
        checkpoint()
        for item in level:
            item.tag = item.tag.rpartition("}")[2]
        level = [inner for item in level for inner in item]
    if level:
        raise LimitError(f"its elements are nested more than {DEEPEST} deep")
    return root


def written(root: Element) -> bytes:
    ElementTree.indent(root, " ")
    text = ElementTree.tostring(root, "unicode")
    if found := _NOT_XML.search(text):
        raise DataError(f"a name or a level holds {found[0]!r}, which XML cannot")
    # A parser would read a bare carriage return as a line feed.
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'.replace("\r", "&#13;").encode()


def element(tag: str, *children: Element | None, text: object = None, **attributes: Any) -> Element:
    """Children and attributes that are None are left out."""
    result = Element(tag, {k: spelled(v) for k, v in attributes.items() if v is not None})
    result.extend(inner for inner in children if inner is not None)
    result.text = None if text is None else spelled(text)
    return result


def spelled(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return repr(float(value)).replace("inf", "INF")
    return str(value)


def described(item: Element) -> str:
    """An element as a message names it."""
    key = next((x for x in ("name", "field", "function", "id") if x in item.attrib), None)
    return f"<{item.tag} {key}={item.attrib[key]!r:.80}>" if key else f"<{item.tag}>"


def unsupported(item: Element, key: str | None = None, where: str = "") -> FileError:
    what = f"{key}={item.get(key)!r:.80} on " if key else ""
    return FileError(f"{what}{described(item)} {where + ' ' * bool(where)}is not supported")


def malformed(item: Element, problem: str) -> FileError:
    return FileError(f"{described(item)} {problem}")


def attribute(item: Element, key: str, default: Any = _REQUIRED) -> Any:
    """JPMML wrote some of PMML 4.4's attributes, before they were standard, with `x-` in front."""
    if (value := item.get(key)) is None and (value := item.get(f"x-{key}", default)) is _REQUIRED:
        raise malformed(item, f"has no {key}")
    return value


def number(item: Element, key: str, default: Any = _REQUIRED) -> Any:
    text = attribute(item, key, default)
    return text if text is default else numbers_in(item, [text])[0]


def numbers_in(item: Element, texts: Iterable[str]) -> list[float]:
    try:
        values = [float(text) for text in texts]
    except ValueError as error:
        raise malformed(item, f"needs a number, and {error!s:.120}") from None
    if any(map(math.isnan, values)):
        raise malformed(item, "needs a number, not NaN")
    return values


def choice(item: Element, key: str, options: Collection[str], default: Any = _REQUIRED) -> str:
    value: str = attribute(item, key, default).removeprefix("x-")
    if value not in options:
        raise unsupported(item, key if key in item.attrib else f"x-{key}")
    return value


def is_set(item: Element, key: str, default: bool) -> bool:
    return choice(item, key, ("true", "1", "false", "0"), spelled(default)) in ("true", "1")


def child(item: Element, *tags: str) -> Element:
    """The only child that has one of these tags."""
    found = [inner for inner in item if inner.tag in tags]
    if len(found) != 1:
        wanted = f"<{tags[0]}>" if len(tags) == 1 else f"of <{tags[0]}> and its kind"
        raise malformed(item, f"needs one {wanted}, and has {len(found)}")
    return found[0]


def by_name(items: Iterable[Element]) -> dict[str, Element]:
    named: dict[str, Element] = {}
    for item in items:
        if named.setdefault(attribute(item, "name"), item) is not item:
            raise malformed(item, "is defined twice")
    return named


def items_of(array: Element) -> list[str]:
    """An Array's items stand between spaces, in quotes if need be."""
    found = _ARRAY_ITEM.findall(array.text or "")
    if number(array, "n", len(found)) != len(found):
        raise malformed(array, f"has {len(found)} items, but says n={array.get('n')}")
    return [bare or quoted.replace('\\"', '"') for quoted, bare in found]
