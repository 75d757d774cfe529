"""Animate a mouth from a daemon's phone boundaries: `python examples/mouth.py [ENDPOINT]`.

A phone is reported about 0.13 s after it starts, so delay any audio playback by that much.
All streams drive the same mouth, so the daemon should have only one.
"""

import sys

import streamseg
from streamseg.labels.phones import NEUTRAL_MOUTH, PHONES, RESTING_MOUTH

#: Move the cursor to the top left, and erase the screen.
CLEAR_SCREEN = "\x1b[H\x1b[J"
#: Three lines of ASCII art for each mouth shape of Rhubarb Lip Sync.
MOUTH_LINES = {
    "X": ("           ", r" \_______/ ", "           "),
    "A": ("           ", " <=======> ", "           "),
    "B": ("  _______  ", " <|||||||> ", "  ```````  "),
    "C": ("  _______  ", " (       ) ", "  `-----'  "),
    "D": (" /^^^^^^^\\ ", " |       | ", " \\_______/ "),
    "E": ("   .---.   ", "  (     )  ", "   `---'   "),
    "F": ("    .-.    ", "   ( o )   ", "    `-'    "),
    "G": ("  _______  ", " <VVVVVVV> ", "  =======  "),
    "H": ("  _______  ", " (  /^\\  ) ", "  `-----'  "),
}


def draw_face(shape: str, label: str) -> None:
    """Redraw the screen with the mouth `shape` and the phone `label`."""
    lines = ["  O     O  ", "     L     ", *MOUTH_LINES[shape], "", f"  {shape}  {label}"]
    print(CLEAR_SCREEN + "\n".join(lines), flush=True)


def main() -> None:
    """Redraw the face on every event, until the stream ends."""
    with streamseg.Subscriber(sys.argv[1:], tiers=["phone"]) as events:
        draw_face(RESTING_MOUTH, "")
        for event in events:
            if event.type != "boundary" or event.edge == "end":
                draw_face(RESTING_MOUTH, "")
            elif event.label in PHONES:
                draw_face(PHONES[event.label].mouth, event.label)
            else:
                draw_face(NEUTRAL_MOUTH, "")


if __name__ == "__main__":
    try:
        main()
    except streamseg.StreamsegError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        pass
