"""The kinds of bucket, with the limits and list prices that Google's pages give for each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BucketType:
    name: str
    writes_a_second: float
    """What a bucket takes at first. Under steady load the service doubles it in 20 minutes."""
    reads_a_second: float
    class_a_price: float
    """In dollars for a thousand requests, in one region."""
    class_b_price: float
    egress_quota: float
    """The bytes a second that a project may read by default."""
    network: str
    """The one that is modelled unless the user names another."""


FLAT = BucketType("flat", 1_000, 5_000, 0.005, 0.0004, 200e9 / 8, "gcs")
HIERARCHICAL = BucketType("hns", 8_000, 40_000, 0.0065, 0.0005, 200e9 / 8, "gcs")
RAPID = BucketType("rapid", 20e6, 20e6, 0.00113, 0.0002, 1e12 / 8, "rapid")

BUCKET_TYPES = {each.name: each for each in (FLAT, HIERARCHICAL, RAPID)}
