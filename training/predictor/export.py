"""The model file: a graph, its card and a checksum."""

import hashlib
from base64 import b64encode

import msgspec
import numpy as np
import onnx

from sidecar.card import FORMAT_VERSION, Card
from sidecar.model import BLANK_DIGEST, CARD_KEY, DIGEST_KEY, TRAINED_ON_KEY, VERSION_KEY
from sidecar.surface import Ints


def seal(graph: onnx.ModelProto, card: Card, trained_on: Ints) -> bytes:
    """A model file's bytes. The checksum is that of the file with the checksum blanked."""
    onnx.helper.set_model_props(
        graph,
        {
            VERSION_KEY: str(FORMAT_VERSION),
            CARD_KEY: msgspec.json.encode(card).decode(),
            TRAINED_ON_KEY: b64encode(np.unique(trained_on).astype("<i8").tobytes()).decode(),
            DIGEST_KEY: BLANK_DIGEST.decode(),
        },
    )
    before, _, after = graph.SerializeToString().rpartition(BLANK_DIGEST)
    digest = hashlib.sha256(before + BLANK_DIGEST + after).hexdigest()
    return bytes(before + digest.encode() + after)
