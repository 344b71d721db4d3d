import pytest

from gcsperf.network import Network, modelled, parse_network
from gcsperf.store.timeline import Timeline, Wait


def answers(network, *requests):
    timeline = Timeline(parse_network(network))
    for kind, size, *is_new in requests:
        timeline.request(Wait(kind, "", size), *is_new)
    return [(timeline.advance(), timeline.now)[1] for _ in requests]


def test_each_kind_has_its_latency_and_a_new_connection_its_price():
    network = "10ms,100MB/s,50MB/s,download=20ms,upload=30ms,connect=5ms"
    requests = [("stat", 0), ("stat", 0, True), ("download", 1e6), ("upload", 1e6)]
    assert answers(network, *requests) == [0.01, 0.015, 0.03, 0.05]


def test_streams_share_the_hosts_bandwidth_in_their_own_direction():
    network = "0ms,100MB/s,host_read=150MB/s"
    # Three move at 50 MB/s each, then two at 75, then one at its own limit of 100.
    reads = [("download", size) for size in (50e6, 125e6, 225e6)]
    assert answers(network, *reads, ("upload", 150e6)) == pytest.approx([1, 1.5, 2, 3])


def test_figures_price_only_what_they_name_and_real_shaping_keeps_release_1s():
    assert modelled("40ms,200MB/s,100MB/s") == parse_network("gcs") == Network(0.04, 200e6, 100e6)
    assert (modelled("gcs").delay("stat", True), modelled("gcs").delay("upload", True)) == (
        0.028,
        0.065,
    )
    assert parse_network(modelled("gcs").figures()) == modelled("gcs")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1ms,1MB/s,uplaod=3ms", "did you mean upload?"),
        ("1ms,1MB/s,connect=3s", "connect=NUMBERms"),
    ],
)
def test_a_bad_figure_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        parse_network(text)
