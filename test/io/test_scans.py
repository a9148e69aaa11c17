import pickle
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msgrid_ros import MsgridError
from msgrid_ros.io.lzf import decompress
from msgrid_ros.io.scans import read_scan
from recordings import scatter

POINTS = scatter(2000)
ENCODINGS = ["ascii", "binary", "binary_compressed"]


def saved(path, content):
    path.write_bytes(content)
    return path


def with_columns(points, count):
    """As other data sets store them: intensity to 255, then a ring number and times."""
    extra = np.column_stack([np.arange(len(points)) % 32, np.zeros((len(points), 7))])
    return np.hstack([points[:, :3], (points[:, 3:] * 255).round(), extra])[:, :count].astype("<f4")


def pcd(points, encoding):
    """With a field of three values first, padding in between, and a one-byte intensity."""
    record = np.zeros(len(points), "3<f4, <f4, <f8, <f4, 2u1, u1")
    for name, column in zip(("f1", "f2", "f3", "f5"), points.T, strict=True):
        record[name] = column
    header = (
        "# .PCD v0.7\nVERSION 0.7\nFIELDS normal x y z _ intensity\nSIZE 4 4 8 4 1 1\n"
        f"TYPE F F F F U U\nCOUNT 3 1 1 1 2 1\nWIDTH {len(points) // 2}\nHEIGHT 2\n"
        f"VIEWPOINT 0 0 0 1 0 0 0\nPOINTS {len(points)}\nDATA {encoding}\n"
    )
    if encoding == "ascii":
        return (header + "".join(f"0 0 0 {x} {y} {z} 0 0 {i}\n" for x, y, z, i in points)).encode()
    if encoding == "binary":
        return header.encode() + record.tobytes()
    raw = b"".join(record[name].tobytes() for name in record.dtype.names)
    runs = [raw[i : i + 32] for i in range(0, len(raw), 32)]
    packed = b"".join(bytes([len(run) - 1]) + run for run in runs)
    return header.encode() + struct.pack("<II", len(packed), len(raw)) + packed


@pytest.mark.parametrize("count", [0, 1, 5, 20, 2000])
@pytest.mark.parametrize("scale", [0, 1, 255, -1, np.nan])
def test_four_columns(tmp_path, count, scale):
    points = POINTS[:count] * np.float32([1, 1, 1, scale])
    np.testing.assert_array_equal(read_scan(saved(tmp_path / "a.bin", points.tobytes())), points)


@pytest.mark.parametrize("count", [200, 1999, 2000])
@pytest.mark.parametrize("columns", [3, 4, 5, 6, 7, 9])
@pytest.mark.parametrize("name", ["a.bin", "a.pcd.bin"])
def test_the_columns_are_counted_whatever_the_name_and_size(tmp_path, name, columns, count):
    rows = with_columns(POINTS[:count], columns)
    np.testing.assert_array_equal(read_scan(saved(tmp_path / name, rows.tobytes())), rows[:, :4])


@pytest.mark.parametrize(("columns", "cut"), [(4, 1), (4, 4), (4, 12), (4, 20), (5, 16), (5, 8)])
def test_a_truncated_bin_is_refused_even_if_it_fits_other_columns(tmp_path, columns, cut):
    path = saved(tmp_path / "cut.bin", with_columns(POINTS, columns).tobytes()[:-cut])
    with pytest.raises(MsgridError, match=rf"cut\.bin: truncated.*{columns}-column"):
        read_scan(path)


@pytest.mark.parametrize(
    "content", [POINTS.astype("<f8"), POINTS.astype(">f4"), POINTS.astype(float) / 3]
)
def test_other_number_types_are_not_misread(tmp_path, content):
    with pytest.raises(MsgridError, match="not float32"):
        read_scan(saved(tmp_path / "a.bin", content.tobytes()))


@pytest.mark.parametrize(
    "content", [b"1.5 2.5 0.5 0.1\n" * 99, pcd(POINTS, "binary")], ids=["text", "pcd"]
)
def test_another_format_is_not_misread(tmp_path, content):
    with pytest.raises(MsgridError, match="text, not float32"):
        read_scan(saved(tmp_path / "a.bin", content))


@pytest.mark.parametrize("columns", range(3, 13))
@pytest.mark.parametrize("brightest", [1, 255])
def test_beams_that_fire_low_and_high_in_turn_are_all_kept(tmp_path, columns, brightest):
    rise = np.radians(np.arange(-15, 16, 2).reshape(2, 8).T.ravel())  # a Velodyne's order
    bearing = np.linspace(0, 2 * np.pi, 600)[:, None]
    reach = np.where(rise < 0, np.minimum(-1.5 / np.tan(rise), 50), 50)
    xyz = np.broadcast_arrays(np.cos(bearing), np.sin(bearing), np.tan(rise))
    xyz = (reach[:, None] * np.stack(xyz, axis=-1)).reshape(-1, 3)
    intensity = np.random.default_rng(0).integers(256, size=(len(xyz), 1)) / (255 / brightest)
    rows = np.hstack([xyz, intensity, np.zeros((len(xyz), 8))])[:, :columns].astype("<f4")
    np.testing.assert_array_equal(read_scan(saved(tmp_path / "a.bin", rows.tobytes())), rows[:, :4])


@pytest.mark.parametrize("value", [np.nan, np.inf, 0, 1e30])
def test_invalid_points_do_not_confuse_the_count(tmp_path, value):
    rows = with_columns(POINTS, 5)
    rows[np.random.default_rng(0).random(len(rows)) < 0.6, :3] = value
    np.testing.assert_array_equal(read_scan(saved(tmp_path / "a.bin", rows.tobytes())), rows[:, :4])


def test_real_scans_in_any_number_of_columns(data, tmp_path):
    scans = [*(data / "sensors").glob("*.pcd*"), *(data / "semantic").glob("*.bin")]
    scans += sorted((data / "kitti/training/velodyne").iterdir())[::40]
    for scan in scans:
        points = read_scan(scan)
        points = np.pad(points, ((0, 0), (0, 4 - points.shape[1])))[: len(points) // 60 * 60]
        for columns in (3, 4, 5, 6):
            rows = with_columns(points, columns)
            read = read_scan(saved(tmp_path / "a.bin", rows.tobytes()))
            assert np.array_equal(read, rows[:, :4], equal_nan=True), (scan, columns)
    assert read_scan(data / "sensors/nuscenes_hdl32.pcd.bin").shape == (34688, 4)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("count", [0, 50])
def test_pcd(tmp_path, encoding, count):
    points = with_columns(POINTS[:count], 4)
    points[:1, :3] = np.nan
    np.testing.assert_array_equal(
        read_scan(saved(tmp_path / "a.PCD", pcd(points, encoding))), points
    )


def test_pcd_as_windows_saves_it(tmp_path):
    points = with_columns(POINTS[:6], 4)
    content = b"\xef\xbb\xbf" + pcd(points, "ascii").replace(b"\n", b" \r\n\r\n")
    np.testing.assert_array_equal(read_scan(saved(tmp_path / "a.pcd", content)), points)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_truncated_pcd_is_refused(tmp_path, encoding):
    with pytest.raises(MsgridError, match=r"a\.pcd: truncated"):
        read_scan(saved(tmp_path / "a.pcd", pcd(POINTS[:50], encoding)[:-30]))


@pytest.mark.parametrize(
    ("packed", "expected"),
    [
        (b"\x02abc\x20\x02", b"abcabc"),
        (b"\x00a\xe0\xff\x00", b"a" * 265),
        (b"\x00b\x00a\xe0\xff\x00\x21\x09", b"b" + b"a" * 265 + b"baa"),
    ],
)
def test_lzf_repeats(packed, expected):
    out = np.empty(len(expected), np.uint8)
    assert decompress(np.array(list(packed), np.uint8), out)
    assert out.tobytes() == expected


@given(st.binary(max_size=12), st.integers(0, 40))
@settings(max_examples=300)
def test_lzf_stays_inside_its_buffers(packed, size):
    """In plain Python, where NumPy checks every index."""
    packed, plain, compiled = np.array(list(packed), np.uint8), *np.zeros((2, size), np.uint8)
    assert decompress.py_func(packed, plain) == decompress(packed, compiled)
    np.testing.assert_array_equal(plain, compiled)


@pytest.mark.parametrize(
    "array",
    [
        POINTS,
        np.asfortranarray(POINTS, ">f8"),
        POINTS.reshape(4, -1, 4),
        np.hstack([POINTS, POINTS]),
        np.rec.fromarrays(POINTS.T[::-1], names="intensity,z,Y,x"),
    ],
)
def test_npy(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    points = read_scan(tmp_path / "a.npy")
    assert type(points) is np.ndarray and points.flags.c_contiguous and points.flags.writeable
    np.testing.assert_array_equal(points, POINTS)


@pytest.mark.parametrize(
    "array", [POINTS.T, POINTS[0], POINTS > 0, POINTS.astype(object), np.array(1)]
)
def test_an_npy_that_is_not_points_is_refused(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(MsgridError, match=r"a\.npy: .*array"):
        read_scan(tmp_path / "a.npy")


def test_a_pickle_is_never_loaded(tmp_path):
    with pytest.raises(MsgridError, match="not a NumPy array"):
        read_scan(saved(tmp_path / "a.npy", pickle.dumps(POINTS)))


@given(st.sampled_from([*ENCODINGS, "npy", "bin"]), st.data())
@settings(max_examples=400)
@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:.*Python 2")
def test_a_damaged_file_gives_points_or_an_error_that_names_it(tmp_path_factory, kind, data):
    path = tmp_path_factory.getbasetemp() / f"damaged.{'pcd' if kind in ENCODINGS else kind}"
    if kind == "npy":
        np.save(path, POINTS[:4])
    else:
        saved(path, pcd(POINTS[:4], kind) if kind in ENCODINGS else POINTS[:20].tobytes())
    content = path.read_bytes()
    start, length = data.draw(st.integers(0, len(content))), data.draw(st.sampled_from([0, 1, 999]))
    patch = data.draw(st.binary(max_size=2) | st.sampled_from([b"-", b"0", b"9" * 12, b"\n", b"S"]))
    try:
        points = read_scan(saved(path, content[:start] + patch + content[start + length :]))
    except MsgridError as error:
        assert str(path) in str(error)
    else:
        assert points.dtype == np.float32 and points.shape[1] in (3, 4)


def test_too_many_points_are_refused_unread(tmp_path):
    with (tmp_path / "a.bin").open("wb") as file:
        file.truncate(2**36)  # sparse
    saved(tmp_path / "a.pcd", b"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH 6000000\nDATA binary\n")
    for name in ("a.bin", "a.pcd"):
        with pytest.raises(MsgridError, match="over the limit"):
            read_scan(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "cause"), [("a.bin", "No such file"), ("a.las", "not a scan file")]
)
def test_other_paths(tmp_path, name, cause):
    with pytest.raises(MsgridError, match=cause):
        read_scan(tmp_path / name)


@pytest.mark.parametrize("kind", [b"0", b"S"])
def test_an_unknown_pcd_type_is_named(tmp_path, kind):
    content = pcd(POINTS[:4], "binary").replace(b"TYPE F", b"TYPE " + kind)
    with pytest.raises(MsgridError, match="TYPE must be F, I or U"):
        read_scan(saved(tmp_path / "a.pcd", content))
