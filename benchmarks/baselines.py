"""What a user could run instead. The weights are random: only time and memory are compared."""

import os
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import cv2
import numpy as np

from surg_perception.arrays import Image, Mask, Size, size_of

Segmenter = Callable[[Image], Mask]
YOLO_RUNTIMES = ("yolo-onnxruntime", "yolo-openvino")
_INSTRUMENTS = 2  # instruments in a usual frame


def import_onnxruntime() -> ModuleType:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or its Linux builds upload usage events
    import onnxruntime

    return onnxruntime


def papers(device: str = "cpu") -> Segmenter:
    """U-Net with MobileNetV2, Mask R-CNN and DenseNet-121, in eager PyTorch."""
    import segmentation_models_pytorch as smp
    import torch
    from torchvision import models

    unet = smp.Unet("mobilenet_v2", encoder_weights=None).eval().to(device)
    densenet = models.densenet121().eval().to(device)
    # Random weights would find a hundred things, and draw a mask for each.
    detector = models.detection.maskrcnn_resnet50_fpn(
        weights_backbone=None,
        num_classes=2,
        box_score_thresh=0,
        box_detections_per_img=_INSTRUMENTS,
    )
    detector.eval().to(device)

    def tensor(image: Image) -> torch.Tensor:
        return torch.from_numpy(image).to(device).permute(2, 0, 1)[None].flip(1) / 255

    @torch.inference_mode()
    def run(image: Image) -> Mask:
        gauze = unet(tensor(cv2.resize(image, (320, 320))))[0, 0] > 0
        (detector(tensor(image))[0]["masks"] > 0.5).cpu()
        densenet(tensor(cv2.resize(image, (224, 224)))).cpu()
        return cv2.resize(gauze.byte().cpu().numpy(), size_of(image))

    return run


def export_yolo(size: Size, path: Path) -> None:
    os.environ |= {"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": str(path.parent)}
    import torch
    from ultralytics.nn.tasks import SegmentationModel

    model = SegmentationModel("yolo11n-seg.yaml", nc=8, verbose=False).eval().fuse(verbose=False)
    model.model[-1].export, model.model[-1].format = True, "onnx"
    torch.onnx.export(model, (torch.zeros(1, 3, *size[::-1]),), path, dynamo=False)


def yolo(runtime: str, path: Path, size: Size) -> Segmenter:
    """Only what gives one mask at the frame's size: no NMS, boxes, tracking or tips."""
    if runtime == "yolo-openvino":
        from surg_perception.model.backends.openvino_runtime import openvino

        core = openvino.Core()
        # It takes bytes in the request's own buffer, as our backend does.
        steps = openvino.preprocess.PrePostProcessor(core.read_model(path))
        steps.input().tensor().set_element_type(openvino.Type.u8)
        steps.input().preprocess().convert_element_type(openvino.Type.f32).scale(255.0)
        settings = {"PERFORMANCE_HINT": "LATENCY", "ENABLE_HYPER_THREADING": True}
        request = core.compile_model(steps.build(), "CPU", settings).create_infer_request()
        bgr_planes = list(request.get_input_tensor().data[0, ::-1])

        def infer(image: Image) -> list[Image]:
            cv2.split(cv2.resize(image, size), bgr_planes)
            return list(request.infer().values())
    else:
        onnxruntime = import_onnxruntime()

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
        # Threads that spun on after its turn would slow whatever is timed next.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        session = onnxruntime.InferenceSession(path, options)

        def infer(image: Image) -> list[Image]:
            images = cv2.dnn.blobFromImage(image, 1 / 255, size, swapRB=True)
            return session.run(None, {session.get_inputs()[0].name: images})

    def run(image: Image) -> Mask:
        (found,), (prototypes,) = infer(image)
        best = np.argsort(found[4:-32].max(axis=0))[-_INSTRUMENTS:]
        masks = np.tensordot(found[-32:, best].T, prototypes, 1) > 0
        return cv2.resize(masks.sum(axis=0, dtype=np.uint8), size_of(image))

    return run
