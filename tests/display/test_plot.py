"""The layout of labels in a figure."""

from itertools import combinations

from streamseg.annotations.intervals import Interval
from streamseg.chunking.splitter import Chunk
from streamseg.display.plot import create_figure


def test_labels_never_overlap(demo_samples, all_tier_segmentation):
    reference = {
        "speech": [Interval(-5 + index / 9, 6 + index / 9, "speech") for index in range(5)],
        "word": [
            Interval(index / 5, (index + 1) / 5, "incomprehensibilities") for index in range(40)
        ],
    }
    excerpt = Chunk("a", 0, 16_000, demo_samples)
    figure = create_figure(excerpt, all_tier_segmentation, reference, "ipa")
    figure.draw_without_rendering()
    extents = [text.get_window_extent() for text in figure.axes[-1].texts]
    assert len(extents) > 50
    assert not any(first.overlaps(second) for first, second in combinations(extents, 2))
