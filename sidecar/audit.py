"""The audit sample: accepted searches that are sent to be labelled all the same."""

from xxhash import xxh3_64_intdigest

from sidecar.events import Id

# Its own seed keeps the sample independent of the keys that folds and partitions are cut by.
_SEED = 0x6175646974


def audited(search_id: Id, rate: float) -> bool:
    """Whether a search is in a sample of the share `rate`, from 0 to 1, of all ids.

    Every replica gives the same answer, an integer and its decimal text are the same id, and
    raising the rate keeps what was sampled before.
    """
    text = str(search_id).encode(errors="surrogatepass")
    return xxh3_64_intdigest(text, _SEED) < rate * 2**64
