"""The evidence for each candidate being the truth, and for none of them being it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sidecar.surface import Floats
from training.predictor import memory
from training.predictor.features import Inputs, covariate_columns
from training.predictor.graph import Tensor

# Prior precisions of the weights, on standardised terms. Data soon outweighs a firm one, so
# a few hundred searches get a simple model and thousands get a richer one.
LOOSE, FIRM = 1.0, 4.0


class Evidence(NamedTuple):
    """Terms of a linear model, in the layouts that are cheapest to compute."""

    candidates: Tensor
    """(searches, terms, candidates)."""
    traits: Tensor
    """(searches, candidates, terms)."""
    lists: Tensor
    """(searches, terms)."""
    present: Tensor
    """(searches, candidates): one where there is a candidate."""
    unknown: Tensor
    """(searches, 1): the share of the candidates that the memory does not know."""


@dataclass(frozen=True)
class Terms:
    """A graph's evidence, and the prior precision of each term's weight."""

    evidence: Evidence
    candidate_priors: Floats
    list_priors: Floats


def gather(inputs: Inputs, recall: memory.Recall) -> Terms:
    """Define the terms."""
    graph, scale, depth = inputs.graph, inputs.scale, inputs.settings.depth
    present = graph.input("scores").op("IsNaN").op("Not").double()
    scores = ((inputs.scores - scale.centre) * (1 / scale.spread)).op("Clip", -50.0, 50.0)

    seconds = graph.input("seconds")
    ranks = np.arange(depth)
    lower = (ranks >= scale.width // 2) & (ranks < scale.width)
    below_second = (ranks >= min(2, scale.width - 1)) & (ranks < scale.width)
    tail = scores @ (lower / lower.sum())[:, None]
    height = scores - tail
    roughness = height.op("Abs") @ (below_second / below_second.sum())[:, None]
    length = present @ np.ones((depth, 1))
    per_candidate = (length + 1e-9).op("Reciprocal")
    above_last = scores - scores.op("ReduceMin", [1])

    # A candidate who lies among the rest of the list is just who would turn up there by chance.
    traits = recall.traits.double()
    sums = traits.op("ReduceSum", [1], keepdims=0)
    means = sums * per_candidate
    unknown = (length - sums.columns(memory.KNOWN, memory.KNOWN + 1)) * per_candidate
    say = 3 / np.sqrt(ranks + 3.0)
    centre = graph.node("MatMul", say[None].astype(np.float32), recall.position)
    pull = (recall.position @ centre.op("Reshape", [0, -1, 1])).op("Flatten").double()
    own = traits.op("Gather", memory.SQUARED_LENGTH, axis=2) * say
    norm = (pull @ say[:, None]).op("Abs").op("Sqrt")
    likeness = (pull - own) * (norm + 0.5).op("Reciprocal")

    candidates = [
        (scores, LOOSE),
        (height, LOOSE),
        (seconds.op("IsNaN").double(), LOOSE),
        (((seconds - scale.fill[-1]) * (1 / scale.spread)).filled(0.0), FIRM),
        (likeness, LOOSE),
        (above_last.op("Sqrt"), LOOSE),
        # The more of a list is unknown, the more an unknown subject is just newly enrolled.
        (traits.op("Gather", memory.KNOWN, axis=2) * unknown, LOOSE),
        (height * unknown, FIRM),
    ]
    trait_priors = [FIRM] * memory.TRAITS
    lists = [
        (tail, [LOOSE]),
        (length, [LOOSE]),
        (roughness, [FIRM]),
        (unknown, [LOOSE]),
        (norm * per_candidate, [FIRM]),
        (means, trait_priors),
    ]
    if names := inputs.settings.covariates:
        lists.append((covariate_columns(inputs), [FIRM] * 2 * len(names)))

    stacked = graph.stack([term for term, _ in candidates]).op("Reshape", [0, -1, depth])
    return Terms(
        Evidence(stacked, traits, graph.stack([term for term, _ in lists]), present, unknown),
        np.array([*(prior for _, prior in candidates), *trait_priors]),
        np.concatenate([priors for _, priors in lists]),
    )
