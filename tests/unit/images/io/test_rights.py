import struct

import pytest
from PIL import ExifTags, Image, PngImagePlugin

from haa_engine import read_photo
from haa_engine.images.io.formats import OUTPUT_FORMATS
from haa_engine.images.io.rights import Rights, read_rights
from haa_engine.images.io.writer import encode_photo

from support.image_files import build_jpeg, encode_image

RIGHTS = Rights("Zoë <李> & Co", "© 2026 Zoë")


# Each builder stores RIGHTS in one kind of metadata, next to a field with the value "secret".
def build_exif_file():
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "secret"
    exif[ExifTags.Base.Artist] = RIGHTS.author.encode()
    exif[ExifTags.Base.Copyright] = RIGHTS.copyright.encode()
    return encode_image("JPEG", exif=exif, xmp=b"<broken")


def build_xmp_file():
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "secret"
    xmp = RIGHTS.build_save_options("JPEG")["xmp"].replace(b"<dc:creator>", b"<dc:title>secret</dc:title><dc:creator>")
    return encode_image("JPEG", exif=exif, xmp=xmp)


def build_iptc_file():
    fields = {80: RIGHTS.author.encode(), 116: RIGHTS.copyright.encode(), 90: b"secret"}
    iptc = b"".join(struct.pack(">BBBH", 28, 2, key, len(value)) + value for key, value in fields.items())
    return build_jpeg(0xED, b"Photoshop 3.0\x008BIM\4\4\0\0" + struct.pack(">I", len(iptc)) + iptc)


def build_png_text_file():
    png_info = PngImagePlugin.PngInfo()
    png_info.add_text("Author", RIGHTS.author)
    png_info.add_text("Copyright", RIGHTS.copyright)
    png_info.add_text("Comment", "secret")
    return encode_image("PNG", pnginfo=png_info)


@pytest.mark.parametrize("build_file", [build_exif_file, build_xmp_file, build_iptc_file, build_png_text_file])
@pytest.mark.parametrize("file_format", OUTPUT_FORMATS)
def test_encode_photo_keeps_rights_and_no_other_metadata(tmp_path, build_file, file_format):
    input_path = tmp_path / "input"
    input_path.write_bytes(build_file())
    content = encode_photo(read_photo(input_path), OUTPUT_FORMATS[file_format], 95, read_rights(input_path))
    output_path = tmp_path / "output"
    output_path.write_bytes(content)
    assert read_rights(output_path) == RIGHTS
    assert set(Image.open(output_path).getexif()) == {ExifTags.Base.Artist, ExifTags.Base.Copyright}
    assert b"secret" not in content


EDITOR_XMP = b"""<?xpacket begin="" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:ps="http://ns.adobe.com/photoshop/1.0/" ps:Credit="Agency &amp; Co" ps:City="secret"/>
<rdf:Description xmlns:r="http://ns.adobe.com/xap/1.0/rights/" xmlns:plus="http://ns.useplus.org/ldf/xmp/1.0/"
  xmlns:cc="http://creativecommons.org/ns#" r:WebStatement="https://example.org/terms">
 <r:UsageTerms><rdf:Alt><rdf:li xml:lang="x-default">Editorial</rdf:li><rdf:li xml:lang="de">x</rdf:li></rdf:Alt>
 </r:UsageTerms>
 <cc:license rdf:resource="https://example.org/?a=&quot;1&quot;&amp;b"/>
 <plus:DataMining>http://ns.useplus.org/ldf/vocab/DMI-PROHIBITED-SEECONSTRAINT</plus:DataMining>
 <plus:OtherConstraints><rdf:Alt><rdf:li>No {training}</rdf:li></rdf:Alt></plus:OtherConstraints>
 <plus:Licensor><rdf:Seq><rdf:li plus:LicensorURL="https://example.org/buy" plus:LicensorEmail="secret"/></rdf:Seq>
 </plus:Licensor>
</rdf:Description></rdf:RDF></x:xmpmeta><?xpacket end="w"?>"""


@pytest.mark.parametrize("file_format", OUTPUT_FORMATS)
def test_encode_photo_keeps_license_fields_and_resolution(tmp_path, file_format):
    input_path = tmp_path / "input"
    input_path.write_bytes(encode_image("JPEG", xmp=EDITOR_XMP, dpi=(300, 240)))
    content = encode_photo(read_photo(input_path), OUTPUT_FORMATS[file_format], 95, read_rights(input_path))
    (tmp_path / "output").write_bytes(content)
    assert read_rights(tmp_path / "output") == Rights(
        credit="Agency & Co",
        usage_terms="Editorial",
        license_url="https://example.org/terms",
        creative_commons_url='https://example.org/?a="1"&b',
        licensor_url="https://example.org/buy",
        data_mining="http://ns.useplus.org/ldf/vocab/DMI-PROHIBITED-SEECONSTRAINT",
        other_constraints="No {training}",
        resolution=(300, 240),
    )
    assert b"secret" not in content


@pytest.mark.parametrize(
    ("format_name", "exif_fields", "options", "expected_resolution"),
    [
        ("PNG", {}, {"dpi": (300, 300)}, (300, 300)),
        ("TIFF", {}, {"dpi": (600, 300)}, (600, 300)),
        ("TIFF", {}, {}, None),
        ("JPEG", {"Make": "camera"}, {}, None),
        ("JPEG", {"XResolution": 100, "YResolution": 50, "ResolutionUnit": 3}, {}, (254, 127)),
        ("JPEG", {"XResolution": 300, "YResolution": 200, "Orientation": 6}, {}, (200, 300)),
        ("WEBP", {"XResolution": 0, "YResolution": 0}, {}, None),
    ],
)
def test_read_rights_finds_only_stated_resolution(tmp_path, format_name, exif_fields, options, expected_resolution):
    exif = Image.Exif()
    exif.update({ExifTags.Base[name]: value for name, value in exif_fields.items()})
    (tmp_path / "a").write_bytes(encode_image(format_name, exif=exif, **options))
    assert read_rights(tmp_path / "a").resolution == expected_resolution
