"""Clouds, bags and KITTI folders for the tests of reading and of the commands."""

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from msgrid_ros.io.bag_types import bag_type, typestore
from msgrid_ros.io.messages import CLOUD, header_message

DATATYPES = {"i1": 1, "u1": 2, "i2": 3, "u2": 4, "i4": 5, "u4": 6, "f4": 7, "f8": 8}
XYZ = "x f4 0, y f4 4, z f4 8"
LAYOUTS = {  # fields as name, type and offset; the point's size; the intensity's scale
    "plain": (f"{XYZ}, intensity f4 12", 16, 1),
    "velodyne": (f"{XYZ}, intensity f4 12, ring u2 16, time f4 18", 22, 255),
    "ouster": (
        f"{XYZ}, intensity f4 16, t u4 20, reflectivity u2 24, ring u2 26, ambient u2 28, "
        "range u4 32",
        48,
        5000,
    ),
    "hesai": (f"{XYZ}, intensity f4 12, ring u2 16, timestamp f8 18", 26, 255),
    "livox": (f"{XYZ}, intensity f4 12, tag u1 16, line u1 17, timestamp f8 18", 26, 255),
    "autoware": (f"{XYZ}, intensity u1 12, return_type u1 13, channel u2 14", 16, 255),
    "kitti2bag": (f"{XYZ}, i f4 12", 16, 1),
    "shuffled": ("Reflectivity u2 1, Z f8 3, X f8 19, Y f4 13", 29, 255),
    "bare": (XYZ, 16, 0),
}


def cloud(points, layout="plain", *, height=1, padding=0, order="<", stamp=10**9, frame_id="lidar"):
    """A PointCloud2 in a named or given layout. Bytes that hold no wanted value are not zero."""
    spec, step, scale = LAYOUTS.get(layout, layout)
    fields = [(name, kind, int(at)) for name, kind, at in map(str.split, spec.split(","))]
    rows = np.full((len(points), step), 0xA5, np.uint8)
    values = {"x": points[:, 0], "y": points[:, 1], "z": points[:, 2]}
    for name, kind, at in fields:
        if name.lower() in ("intensity", "i") or name == "Reflectivity":
            values[name.lower()] = points[:, 3] * scale
        if name.lower() in values:
            column = values[name.lower()].astype(order + kind)
            rows[:, at : at + column.itemsize] = column[:, None].view(np.uint8)
    width = len(points) // height
    data = np.pad(rows.reshape(height, width * step), ((0, 0), (0, padding)), constant_values=7)
    field = bag_type("sensor_msgs/msg/PointField")
    return bag_type(CLOUD)(
        header=header_message(bag_type, stamp, frame_id),
        height=height,
        width=width,
        fields=[field(name=n, offset=at, datatype=DATATYPES[k], count=1) for n, k, at in fields],
        is_bigendian=order == ">",
        point_step=step,
        row_step=data.shape[1],
        data=data.ravel(),
        is_dense=True,
    )


def scatter(count, seed=0):
    """(count, 4) float32 points in no order, spread like a street's."""
    low, high = (-40, -20, -2, 0), (40, 20, 1, 1)
    return np.random.default_rng(seed).uniform(low, high, (count, 4)).astype(np.float32)


def write_bag(path, storage, messages, compression=None):
    """Write (topic, message or cloud bytes) pairs, 0.1 s apart, with rosbags alone."""
    store = typestore()
    if storage == "ros1":
        path, store = path.with_suffix(".bag"), get_typestore(Stores.ROS1_NOETIC)
        text = "geometry_msgs/TransformStamped[] transforms"
        store.register(get_types_from_msg(text, "tf2_msgs/msg/TFMessage"))
        writer = rosbag1.Writer(path)
    else:
        plugin = rosbag2.StoragePlugin[storage.upper()]
        writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
        if compression:
            writer.set_compression(
                rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD
            )
    with writer:
        connections = {}
        for i, (topic, message) in enumerate(messages):
            kind = getattr(message, "__msgtype__", CLOUD)
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=store)
            if not isinstance(message, bytes):
                message = typestore().serialize_cdr(message, kind)
                message = typestore().cdr_to_ros1(message, kind) if storage == "ros1" else message
            writer.write(connections[topic], (50 + i) * 10**8, message)
    return path


def read_bag(path):
    """Each topic's messages, decoded by the definitions in the bag itself."""
    from rosbags.highlevel import AnyReader

    topics = {}
    with AnyReader([path]) as reader:
        for connection, _, raw in reader.messages():
            topics.setdefault(connection.topic, []).append(
                reader.deserialize(raw, connection.msgtype)
            )
    return topics


CAMERA = "721.5377 0 609.5593 0 0 721.5377 172.854 0 0 0 1 0"
CALIBRATION = (
    f"P2: {CAMERA}\nR0_rect: 1 0 0 0 1 0 0 0 1\nTr_velo_to_cam: 0 -1 0 0 0 0 -1 0 1 0 0 0\n"
    "Tr_imu_velo 1 0 0 -0.8 0 1 0 0.3 0 0 1 -0.8\n"
)
CAR = [10, 2, -0.95, 4, 1.8, 1.5, 0, 0, np.radians(30)]
"""The one object of the folders below, in the LiDAR's frame."""
CAR_LABEL = f"Car 0 0 0 1 1 99 99 1.5 1.8 4 -2 1.7 10 {np.radians(-120)}"
DONT_CARE_LABEL = "DontCare -1 -1 -10 1 1 9 9 -1 -1 -1 -1000 -1000 -1000 -10"
TRACKLETS = f"""<?xml version="1.0" encoding="UTF-8" standalone="yes" ?>
<!DOCTYPE boost_serialization>
<boost_serialization><tracklets><count>1</count><item>
<objectType>Car</objectType><h>1.5</h><w>1.8</w><l>4</l><first_frame>1</first_frame>
<poses><count>1</count><item><tx>10</tx><ty>2</ty><tz>-1.7</tz>
<rx>0</rx><ry>0</ry><rz>{np.radians(30)}</rz></item></poses>
</item></tracklets></boost_serialization>
"""


def write_files(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else bytes(content))
    return root


def fix(number):
    """An OXTS line of a car that heads north, 0.00001° of latitude a frame."""
    return f"{49 + number * 1e-5} 8.4 110 0 0 {np.pi / 2}" + " 0" * 24 + "\n"


def raw_drive(root, scans):
    """Frame n is stamped n × 0.103 s after 13:08:24.000000001; frame 1 has the car."""
    drive = "2011_09_26_drive_0001_sync"
    times = [f"2011-09-26 13:08:24.{n * 103:03d}000001\n" for n in range(len(scans))]
    files = {
        "calib_cam_to_cam.txt": f"P_rect_02: {CAMERA}\nR_rect_00: 1 0 0 0 1 0 0 0 1\n",
        "calib_velo_to_cam.txt": "R: 0 -1 0 0 0 -1 1 0 0\nT: 0 0 0\n",
        "calib_imu_to_velo.txt": "R: 1 0 0 0 1 0 0 0 1\nT: -0.8 0.3 -0.8\n",
        f"{drive}/tracklet_labels.xml": TRACKLETS,
        f"{drive}/velodyne_points/timestamps.txt": "".join(times),
    }
    for n, scan in enumerate(scans):
        files[f"{drive}/velodyne_points/data/{n:010d}.bin"] = scan
        files[f"{drive}/oxts/data/{n:010d}.txt"] = fix(n)
    return write_files(root, files) / drive


def tracking_folder(root, scans, sequence="0003"):
    files = {
        f"calib/{sequence}.txt": CALIBRATION,
        f"label_02/{sequence}.txt": f"1 -1 {DONT_CARE_LABEL}\n1 0 {CAR_LABEL}\n",
        f"oxts/{sequence}.txt": "".join(map(fix, range(len(scans)))),
    }
    files |= {f"velodyne/{sequence}/{n:06d}.bin": scan for n, scan in enumerate(scans)}
    return write_files(root / "training", files).parent


def object_folder(root, scans):
    files = {"ImageSets/val.txt": "000001\r\n\r\n"}
    for n, scan in enumerate(scans):
        files[f"training/velodyne/{n:06d}.bin"] = scan
        files[f"training/calib/{n:06d}.txt"] = CALIBRATION
        files[f"training/label_2/{n:06d}.txt"] = f"{DONT_CARE_LABEL}\n{CAR_LABEL}\n" * (n == 1)
    return write_files(root, files)
