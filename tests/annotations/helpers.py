"""Run a writer in memory, and parse its output."""

import io

from streamseg.annotations.textgrid_parser import parse_textgrid
from streamseg.annotations.writers import FORMATS, WriterOptions
from streamseg.events import ALL_TIERS


def write_to_string(format_name, boundaries, duration, *, batch_size=7, stream="a"):
    """Return the output of a writer that receives `batch_size` boundaries per call."""
    output = io.StringIO()
    writer = FORMATS[format_name].create_writer(output, WriterOptions(stream, ALL_TIERS))
    for offset in range(0, len(boundaries), batch_size):
        writer.write(boundaries[offset : offset + batch_size])
    writer.finish(duration)
    return output.getvalue()


def parse_labelled_intervals(textgrid):
    """Return each tier's intervals by name, without the pauses."""
    return {
        name: [interval for interval in intervals if interval.label]
        for name, intervals in parse_textgrid(textgrid)
    }
