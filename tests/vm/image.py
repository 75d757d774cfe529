"""Build the guest's disk image. Its root directory is cached in build/vm between runs."""

import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from tests.support.paths import REPOSITORY_ROOT
from tests.vm import guide

BUILD_DIRECTORY = REPOSITORY_ROOT / "build/vm"
ROOT_DIRECTORY = BUILD_DIRECTORY / "debian"
GUEST_CHECKOUT_PATH = "/srv/streamseg"
#: Kernels compiled for the host's CPU would be recompiled in the guest.
GENERIC_CPU_VARIABLE = "NUMBA_CPU_NAME=generic"

MANAGER_CONFIG = f"[Manager]\nDefaultEnvironment={GENERIC_CPU_VARIABLE}\n"
HOST_SHELL_UNIT = """[Unit]
Wants=dev-vport0p1.device
After=dev-vport0p1.device multi-user.target
[Service]
ExecStart=sh
StandardInput=file:/dev/vport0p1
StandardOutput=file:/dev/vport0p1
Restart=always
RestartSec=5
"""
CONFIG_FILES = {
    "etc/pip.conf": "[global]\nno-index = yes\nfind-links = /srv/wheels\n",
    "etc/systemd/system.conf.d/numba.conf": MANAGER_CONFIG,
    "etc/systemd/user.conf.d/numba.conf": MANAGER_CONFIG,
    "etc/systemd/system/host-shell.service": HOST_SHELL_UNIT,
}


def build_disk_image(data_paths):
    """Build the image, with `data_paths` copied into /srv, and return its path."""
    if not ROOT_DIRECTORY.exists():
        subprocess.run([Path(__file__).with_name("bootstrap.sh"), ROOT_DIRECTORY], check=True)
    _write_config_files()
    for path in data_paths:
        shutil.copy(path, ROOT_DIRECTORY / "srv")
    _copy_checkout()
    _install_python()
    _download_wheels()

    member = guide.GROUP_MEMBER
    run_in_chroot(f"id {member} || useradd --create-home --groups audio {member}")
    # The guide's install starts with no environment, so remove that of the previous run.
    shutil.rmtree(ROOT_DIRECTORY / "opt/streamseg", ignore_errors=True)
    run_in_chroot(*guide.read_environment_commands("System unit"))
    run_in_chroot(*guide.read_environment_commands("User unit"), user=member)

    image_path = BUILD_DIRECTORY / "disk.img"
    image_path.unlink(missing_ok=True)
    subprocess.run(["mkfs.ext4", "-q", "-d", ROOT_DIRECTORY, image_path, "6G"], check=True)
    return image_path


def run_in_chroot(*commands, user="root"):
    """Run `commands` in the guest's checkout, offline and with $PYTHON set; return their stdout."""
    _, python_assignment = guide.read_commands("Python")
    setup = [f"cd {GUEST_CHECKOUT_PATH}", f"export {GENERIC_CPU_VARIABLE}", python_assignment]
    script = "\n".join(["set -ex", *setup, *commands])
    unshare = ["unshare", "--net", "--pid", "--fork", "--mount-proc", f"--root={ROOT_DIRECTORY}"]
    login = ["runuser", "--login", user, "--command", script]
    return subprocess.check_output([*unshare, *login], text=True).strip()


def _write_config_files():
    for relative_path, text in CONFIG_FILES.items():
        path = ROOT_DIRECTORY / relative_path
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)


def _copy_checkout():
    checkout = Path(f"{ROOT_DIRECTORY}{GUEST_CHECKOUT_PATH}")
    shutil.rmtree(checkout, ignore_errors=True)
    checkout.mkdir()
    command = f"git ls-files -z | xargs -0 cp --parents --target-directory='{checkout}'"
    subprocess.run(command, shell=True, cwd=REPOSITORY_ROOT, check=True)


def _install_python():
    """Run the guide's command on the host, which has micromamba and a network.

    In a private mount namespace, /opt is the guest's.
    """
    install_command, _ = guide.read_commands("Python")
    guest_opt = ROOT_DIRECTORY / "opt"
    shutil.rmtree(guest_opt / "python", ignore_errors=True)
    script = f"mount --bind {shlex.quote(str(guest_opt))} /opt && {install_command}"
    subprocess.run(["unshare", "--mount", "sh", "-c", script], check=True)


def _download_wheels():
    project = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())
    requirements = project["project"]["dependencies"] + project["build-system"]["requires"]
    python_version = run_in_chroot('"$PYTHON" --version').removeprefix("Python ")
    options = [
        "--quiet",
        "--only-binary=:all:",
        f"--python-version={python_version}",
        f"--dest={ROOT_DIRECTORY}/srv/wheels",
    ]
    subprocess.run([sys.executable, "-m", "pip", "download", *options, *requirements], check=True)
