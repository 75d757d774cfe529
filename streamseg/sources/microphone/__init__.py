"""Microphones, each recorded by a child process.

PortAudio can hang or abort when a sound server fails, and it enumerates devices only once. A
process can be killed and restarted, so PortAudio never runs in the parent.

    Parent      reader, process
    Both        messages
    Child       child, devices, device_pin, pulse, idle

The child's modules import no NumPy, so that it starts quickly. This package's error messages are
published as a status's `detail` and a gap's `reason`.
"""
