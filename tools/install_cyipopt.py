"""Build the official cyipopt against the Ipopt inside the casadi wheel.

cyipopt has no official wheels, and distributions ship an old Ipopt or one that clashes with the
casadi and highspy wheels. Run this with the Python of the environment that holds wellposed.
Without a C compiler and pkg-config it says so and changes nothing; with --required that fails.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import casadi


def works() -> bool:
    command = [sys.executable, "-c", "import cyipopt"]
    return subprocess.run(command, capture_output=True).returncode == 0


def build() -> str | None:
    """Install cyipopt, or return why that was not possible."""
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc")[0]
    for tool, name in [(compiler, "C compiler"), ("pkg-config", "pkg-config")]:
        if not shutil.which(tool):
            return f"no {name} was found"
    home = Path(casadi.__file__).parent
    header = (home / "include/coin-or/IpoptConfig.h").read_text()
    version = re.findall(r'#define IPOPT_VERSION "(.+)"', header)[0]
    origin = "@loader_path" if sys.platform == "darwin" else "$ORIGIN"
    print(f"Building cyipopt against CasADi's Ipopt {version} ...", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        # The ipopt.pc that casadi ships has the prefix of the machine that built it. The link
        # keeps spaces out of the flags, which cyipopt's setup splits on whitespace.
        link = Path(folder, "casadi")
        link.symlink_to(home)
        Path(folder, "ipopt.pc").write_text(
            f"Name: Ipopt\nDescription: Ipopt from the casadi wheel\nVersion: {version}\n"
            f"Cflags: -I{link}/include/coin-or\nLibs: -L{link} -lipopt\n"
        )
        flags = f"{os.environ.get('LDFLAGS', '')} -Wl,-rpath,{origin}/../casadi"
        # The wheel fits this casadi only, so it stays out of pip's cache.
        install = ["install", "--no-cache-dir", "--no-binary", "cyipopt", "--force-reinstall"]
        done = subprocess.run(
            [sys.executable, "-m", "pip", *install, "--no-deps", "cyipopt>=1.6"],
            env=os.environ | {"PKG_CONFIG_PATH": folder, "LDFLAGS": flags},
            capture_output=True,
            text=True,
        )
    if done.returncode:
        print(done.stdout[-2000:], done.stderr[-2000:], file=sys.stderr)
        return "its build failed (see above)"
    return None if works() else "it was built but does not import"


if __name__ == "__main__":
    if reason := None if works() else build():
        print(f"cyipopt is not installed: {reason}. Ipopt will run through CasADi's own interface.")
        sys.exit("--required" in sys.argv)
