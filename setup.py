"""An ament_python package for colcon, which pip installs too."""

from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_namespace_packages, setup

NAME = "msgrid_ros"
SOURCE = (
    Path(__file__).resolve().parent
)  # `colcon build --symlink-install` runs a link to this file
MANIFEST = ElementTree.parse(SOURCE / "package.xml").getroot()
SPCONV_BUILDS = ("cu118", "cu121", "cu124", "cu126", "triton")


def files(pattern):
    return sorted(str(path.relative_to(SOURCE)) for path in SOURCE.glob(pattern))


setup(
    name=NAME,
    version=MANIFEST.findtext("version"),
    description=MANIFEST.findtext("description"),
    maintainer=MANIFEST.findtext("maintainer"),
    maintainer_email=MANIFEST.find("maintainer").get("email"),
    license=MANIFEST.findtext("license"),
    python_requires=">=3.10",
    packages=[
        *find_namespace_packages(SOURCE, include=[NAME, f"{NAME}.*"]),
        *find_namespace_packages(SOURCE / "training", include=["msgrid_training*"]),
    ],
    package_dir={"msgrid_training": "training/msgrid_training"},
    package_data={"": ["*.safetensors", "*.yaml", "*.xml"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/launch", files("launch/*.launch.py")),
        (f"share/{NAME}/config", files("config/*")),
        (f"lib/{NAME}", ["resource/detector_node"]),
    ],
    entry_points={"console_scripts": ["msgrid = msgrid_ros.cli.start:start"]},
    install_requires=(SOURCE / "requirements.txt").read_text().splitlines(),
    extras_require={
        "test": ["pytest"],  # this makes `colcon test` use pytest
        "train": ["pytorch-lightning>=2.4", "pyyaml>=6", "tensorboard>=2.16", "threadpoolctl>=3"],
        "video": ["imageio-ffmpeg>=0.5"],
        "las": [
            'laspy[lazrs]>=2.5; python_version < "3.15"',
            # laspy's own extra asks for a lazrs that has no wheel for Python 3.15.
            'laspy>=2.7; python_version >= "3.15"',
            'lazrs>=0.9; python_version >= "3.15"',
        ],
        "spconv": ["spconv>=2.3.8"],
        **{f"spconv-{build}": [f"spconv-{build}"] for build in SPCONV_BUILDS},
    },
)
