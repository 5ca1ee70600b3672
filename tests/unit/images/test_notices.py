from haa_engine import Photo
from haa_engine.images.notices import list_notices
from haa_engine.images.photo import Padding

from support.image_files import PIXELS


def test_list_notices_names_pages_and_padding():
    assert list_notices(Photo(PIXELS)) == []
    pages_notice, padding_notice = list_notices(Photo(PIXELS, padding=Padding(0, 4, 0, 5), omitted_pages=(1, 3, 4, 5)))
    assert " 1, 3-5 " in pages_notice
    assert "5 pixels" in padding_notice
    assert "top and bottom" in padding_notice
