"""The models that settings may name, and where the Hugging Face hub has them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Named:
    repository: str
    file: str
    licence: str
    revision: str = "main"
    sha256: str | None = None
    option: str = "--model"


NAMED = {
    "adaface-ir101": Named(
        "minchul/cvlface_adaface_ir101_webface12m",
        "model.safetensors",
        "research only (the terms of WebFace12M)",
        "54f602a0737bd1ee4a4e7e9fd089a485f397fefd",
        "2ea535a43877bd3de8091903935c783ce335be66a9f8917fae9a7a18ae4bbf56",
    ),
    # No revision or hash of this file is published. run.json records the hash of the one used.
    "casia-ir50": Named(
        "minchul/cvlface_adaface_ir50_casia",
        "model.safetensors",
        "research only (the terms of CASIA-WebFace)",
    ),
    "auraface": Named(
        "fal/AuraFace-v1",
        "glintr100.onnx",
        "Apache-2.0",
        "af6d057c9b0ec4071d4c49c80e3539258798b609",
        "a7933ea5330113b01c9b60351d8f4c33003f145d8470ac5f0e52ee2effe25c60",
    ),
    "yunet": Named(
        "opencv/face_detection_yunet",
        "face_detection_yunet_2023mar.onnx",
        "MIT",
        "3cc26e7f1014a5ee5d74a42acee58bafc9d0a310",
        "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
        option="--detector",
    ),
}
