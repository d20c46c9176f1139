"""Write the sample folders into the folder given, or beside this file. Delete the old ones first."""

import sys
from pathlib import Path

from powerdata import PowerdataError, synthetic


def make(folder: Path) -> None:
    synthetic.write_aerial(folder / "labelme", 6, size=(768, 512), frames=2, seed=1)
    synthetic.write_aerial(folder / "eiseg", 3, size=(512, 288), frames=1, seed=2, format="eiseg")
    synthetic.write_worksite(folder / "worksite", 6, size=(256, 192), seed=3, format="eiseg-coco")


if __name__ == "__main__":
    try:
        make(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
    except PowerdataError as error:
        sys.exit(str(error))
