"""Reading and writing of single XMP properties. Pillow's `getxmp` drops namespaces, and Pillow builds no packet."""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import NamedTuple
from xml.etree import ElementTree
from xml.sax.saxutils import escape

NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "xmpRights": "http://ns.adobe.com/xap/1.0/rights/",
    "cc": "http://creativecommons.org/ns#",
    "plus": "http://ns.useplus.org/ldf/xmp/1.0/",
}


class XmpForm(Enum):
    """The serializations of a property, as format strings."""

    TEXT = "<{name}>{text}</{name}>"
    RESOURCE = '<{name} rdf:resource="{text}"/>'
    SEQUENCE = "<{name}><rdf:Seq><rdf:li>{text}</rdf:li></rdf:Seq></{name}>"
    TRANSLATIONS = '<{name}><rdf:Alt><rdf:li xml:lang="x-default">{text}</rdf:li></rdf:Alt></{name}>'


class XmpProperty(NamedTuple):
    """A property named `prefix:name`. With `parent`, it is a field in that sequence of structures."""

    name: str
    form: XmpForm = XmpForm.TEXT
    parent: str | None = None


def parse_xmp_packet(packet: object) -> list[ElementTree.Element]:
    """Return the descriptions of the photo, or none if `packet` is not the bytes of well-formed XML."""
    if not isinstance(packet, bytes):
        return []
    try:
        root = ElementTree.fromstring(packet.strip(b"\0 \r\n"))
    except (ElementTree.ParseError, LookupError, ValueError):
        return []
    # Only top-level descriptions belong to the photo; those of embedded images are nested deeper.
    return [description for element in root.iter(_qualify_name("rdf:RDF")) for description in element]


def read_xmp_values(descriptions: Sequence[ElementTree.Element], xmp_property: XmpProperty) -> list[str]:
    """Return all items of a sequence, or the first value of any other property; empty if it is absent or blank."""
    owners = list(descriptions)
    if xmp_property.parent:
        owners = [item for owner in owners for item in owner.iterfind(f"{xmp_property.parent}//*", NAMESPACES)]
    for owner in owners:
        values = [owner.get(_qualify_name(xmp_property.name), "")]
        for element in owner.iterfind(xmp_property.name, NAMESPACES):
            values += [element.get(_qualify_name("rdf:resource"), ""), *element.itertext()]
        if non_blank_values := [value for value in values if value.strip()]:
            return non_blank_values if xmp_property.form is XmpForm.SEQUENCE else non_blank_values[:1]
    return []


def build_xmp_packet(texts: Mapping[XmpProperty, str]) -> str:
    """Return a packet with one value for each property."""
    properties = ""
    for (name, form, parent), text in texts.items():
        element = form.value.format(name=name, text=escape(text, {'"': "&quot;"}))
        if parent:
            element = f'<{parent}><rdf:Seq><rdf:li rdf:parseType="Resource">{element}</rdf:li></rdf:Seq></{parent}>'
        properties += element
    declarations = " ".join(f'xmlns:{prefix}="{namespace}"' for prefix, namespace in NAMESPACES.items())
    return (
        f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF {declarations}>'
        f'<rdf:Description rdf:about="">{properties}</rdf:Description></rdf:RDF></x:xmpmeta>'
    )


def _qualify_name(prefixed_name: str) -> str:
    prefix, name = prefixed_name.split(":")
    return f"{{{NAMESPACES[prefix]}}}{name}"
