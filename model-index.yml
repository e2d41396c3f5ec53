# docs/benchmarks.md and docs/model-card.md give the data and the method behind each result.
Collections:
  - Name: FEAF
    Paper: https://doi.org/10.3390/rs12172729
    README: configs/README.md
  - Name: Compressed MobileNetV2
    README: configs/README.md

Models:
  - Name: feaf_detnet49_tiles
    In Collection: FEAF
    Config: configs/feaf_detnet49_tiles.py
    Metadata: {Training Data: VisDrone-856, Iterations: 1400}
    Results: [{Task: Object Detection, Dataset: VisDrone-137, Metrics: {AP: 25.5, AP50: 41.1}}]
  - {Name: feaf_detnet49_uavdt, In Collection: FEAF, Config: configs/feaf_detnet49_uavdt.py}
  - {Name: feaf_detnet49_xduav, In Collection: FEAF, Config: configs/feaf_detnet49_xduav.py}
  - Name: feaf_lite
    In Collection: FEAF
    Config: configs/feaf_lite.py
    Metadata: {Training Data: VisDrone-449, Iterations: 6000}
    Results: [{Task: Object Detection, Dataset: VisDrone-137, Metrics: {AP: 25.5, AP50: 41.7}}]
  - Name: feaf_lite_visdrone
    In Collection: FEAF
    Weights: feaf-lite-visdrone.pth/.  # see mmdet_uav/upstream/mim_download.py
    Config: tools/copy_ready_made.py,configs/feaf_lite_visdrone.py
    Metadata: {Training Data: VisDrone-856}
    Results: [{Task: Object Detection, Dataset: VisDrone-137, Metrics: {AP: 34.8, AP50: 52.7}}]
  - {Name: fcos_detnet49, In Collection: FEAF, Config: configs/ablations/fcos_detnet49.py}
  - {Name: fcos_detnet59, In Collection: FEAF, Config: configs/ablations/fcos_detnet59.py}
  - {Name: feaf_m1, In Collection: FEAF, Config: configs/ablations/feaf_m1.py}
  - {Name: feaf_m2, In Collection: FEAF, Config: configs/ablations/feaf_m2.py}
  - {Name: feaf_m3, In Collection: FEAF, Config: configs/ablations/feaf_m3.py}
  - {Name: faster-rcnn_r101_c4, In Collection: FEAF, Config: configs/baselines/faster-rcnn_r101_c4.py}
  - {Name: faster-rcnn_r101_fpn, In Collection: FEAF, Config: configs/baselines/faster-rcnn_r101_fpn.py}
  - {Name: faster-rcnn_r50_fpn, In Collection: FEAF, Config: configs/baselines/faster-rcnn_r50_fpn.py}
  - {Name: faster-rcnn_r50_fpn_64-rois, In Collection: FEAF, Config: configs/baselines/faster-rcnn_r50_fpn_64-rois.py}
  - {Name: fcos_r101, In Collection: FEAF, Config: configs/baselines/fcos_r101.py}
  - {Name: fcos_r101_3-levels, In Collection: FEAF, Config: configs/baselines/fcos_r101_3-levels.py}
  - {Name: fcos_r50, In Collection: FEAF, Config: configs/baselines/fcos_r50.py}
  - {Name: fcos_r50_3-levels, In Collection: FEAF, Config: configs/baselines/fcos_r50_3-levels.py}
  - {Name: mask-rcnn_r101_fpn, In Collection: FEAF, Config: configs/baselines/mask-rcnn_r101_fpn.py}
  - {Name: retinanet_r101, In Collection: FEAF, Config: configs/baselines/retinanet_r101.py}
  - {Name: retinanet_r50, In Collection: FEAF, Config: configs/baselines/retinanet_r50.py}
  - Name: ssdlite_compressed-mbv2_224
    In Collection: Compressed MobileNetV2
    Config: configs/ssdlite_compressed-mbv2_224.py
    Metadata: {Training Data: Top-view, Iterations: 2000}
    Results: [{Task: Object Detection, Dataset: Top-view-by-video, Metrics: {AP: 32.2, AP50: 69.8}}]
  - Name: ssdlite_compressed-mbv2-early-taps_224
    In Collection: Compressed MobileNetV2
    Config: configs/ablations/ssdlite_compressed-mbv2-early-taps_224.py
    Metadata: {Training Data: Top-view, Iterations: 2000}
    Results: [{Task: Object Detection, Dataset: Top-view-by-video, Metrics: {AP: 31.9, AP50: 68.7}}]
  - {Name: ssdlite_compressed-mbv2-w0.5_224, In Collection: Compressed MobileNetV2, Config: configs/ablations/ssdlite_compressed-mbv2-w0.5_224.py}
  - {Name: ssdlite_compressed-mbv2-w0.75_224, In Collection: Compressed MobileNetV2, Config: configs/ablations/ssdlite_compressed-mbv2-w0.75_224.py}
  - {Name: ssdlite_compressed-mbv2-w1.4_224, In Collection: Compressed MobileNetV2, Config: configs/ablations/ssdlite_compressed-mbv2-w1.4_224.py}
  - {Name: ssdlite_compressed-mbv2_196, In Collection: Compressed MobileNetV2, Config: configs/ablations/ssdlite_compressed-mbv2_196.py}
  - {Name: ssdlite_compressed-mbv2_300, In Collection: Compressed MobileNetV2, Config: configs/ablations/ssdlite_compressed-mbv2_300.py}
  - {Name: ssdlite_mbv2-w0.5_224, In Collection: Compressed MobileNetV2, Config: configs/baselines/ssdlite_mbv2-w0.5_224.py}
  - {Name: ssdlite_mbv2-w0.75_224, In Collection: Compressed MobileNetV2, Config: configs/baselines/ssdlite_mbv2-w0.75_224.py}
  - {Name: ssdlite_mbv2-w1.4_224, In Collection: Compressed MobileNetV2, Config: configs/baselines/ssdlite_mbv2-w1.4_224.py}
  - Name: ssdlite_mbv2_224
    In Collection: Compressed MobileNetV2
    Config: configs/baselines/ssdlite_mbv2_224.py
    Metadata: {Training Data: Top-view, Iterations: 2000}
    Results: [{Task: Object Detection, Dataset: Top-view-by-video, Metrics: {AP: 34.7, AP50: 72.2}}]
  - {Name: ssdlite_shufflenetv2_224, In Collection: Compressed MobileNetV2, Config: configs/baselines/ssdlite_shufflenetv2_224.py}
