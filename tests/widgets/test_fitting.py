import pytest

from jace.widgets.fitting import path_end


@pytest.mark.parametrize(
    ("path", "shown"),
    [("src/a.py", "src/a.py"), ("src/shop/a.py", "…shop/a.py"), ("源码/商店/购物车.py", "…购物车.py")],
)
def test_a_long_path_keeps_as_much_of_its_end_as_fits_in_cells(path, shown):
    assert path_end(path, 10) == shown
