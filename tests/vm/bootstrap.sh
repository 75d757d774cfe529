#!/bin/sh
# Install the host's Debian release, with a kernel and without streamseg, in the directory $1.
set -eu
. /etc/os-release
root_directory=$1
partial_directory=$root_directory.partial
mirror=$(apt-get indextargets --format '$(REPO_URI)' "Codename: $VERSION_CODENAME" "Origin: Debian" | head -n 1)

rm -rf "$partial_directory"
debootstrap --variant=minbase --include=systemd-sysv,udev,kmod,dbus \
    "$VERSION_CODENAME" "$partial_directory" "$mirror"
# Debian's python3-venv only creates the old environment that the upgrade from 0.2.0 replaces.
chroot "$partial_directory" env DEBIAN_FRONTEND=noninteractive sh -ec '
    apt-get update
    apt-get install --yes --no-install-recommends -o Dpkg::Options::=--force-unsafe-io \
        linux-image-amd64 libpam-systemd dbus-user-session alsa-utils libportaudio2 python3-venv
    apt-get clean'
mv "$partial_directory" "$root_directory"
