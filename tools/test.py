"""What `mim test mmdet_uav` runs. `mmdet-uav test --help` lists the arguments."""

if __name__ == "__main__":
    from mmdet_uav.cli import main_under_mim

    main_under_mim("test")
