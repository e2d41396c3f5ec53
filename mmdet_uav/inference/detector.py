class Detector: pass
