"""What `mim train mmdet_uav` runs. `mmdet-uav train --help` lists the arguments."""

import sys

if __name__ == "__main__":
    if sys.argv[1:] == ["-h"]:  # mim asks for help before every run: answer without importing PyTorch
        print(__doc__)
    else:
        from mmdet_uav.cli import main_under_mim

        main_under_mim("train")
