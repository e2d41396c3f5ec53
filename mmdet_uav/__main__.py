import sys

from mmdet_uav.cli import main

if __name__ == "__main__":
    sys.exit(main())
