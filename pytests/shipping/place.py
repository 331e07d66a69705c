"""usage: place.py DESTDIR PREFIX VERSION. Installs the Python package, with no need of pip."""

import os
import shutil
import site
import sys
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent / "rdmasim"


def site_folder(prefix: Path) -> Path:
    """One that this Python searches, if the prefix has one."""
    for folder in map(Path, site.getsitepackages()):
        if folder.is_relative_to(prefix / "lib"):
            return folder
    return prefix / "lib/python{}.{}/site-packages".format(*sys.version_info)


def main(destination: str, prefix: str, version: str) -> None:
    os.umask(0o022)
    folder = site_folder(Path(prefix).absolute())
    staged = Path(f"{destination}{folder}")
    about = staged / f"rdmasim-{version}.dist-info"
    for older in staged.glob("rdmasim-*.dist-info"):
        shutil.rmtree(older)
    about.mkdir(parents=True)
    (about / "METADATA").write_text(f"Metadata-Version: 2.1\nName: rdmasim\nVersion: {version}\n")
    (about / "entry_points.txt").write_text("[pytest11]\nrdmasim.plugin = rdmasim.plugin\n")
    (staged / "rdmasim").mkdir(exist_ok=True)
    for source in PACKAGE.iterdir():
        if source.is_file():
            shutil.copyfile(source, staged / "rdmasim" / source.name)
    if str(folder) not in [*site.getsitepackages(), site.getusersitepackages()]:
        print(f"For the pytest plugin, add {folder} to PYTHONPATH.")


if __name__ == "__main__":
    main(*sys.argv[1:])
