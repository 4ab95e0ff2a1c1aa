"""Build the official cyipopt against the Ipopt inside the casadi wheel.

cyipopt has no official wheels, and distributions ship an old Ipopt or one that clashes with the
casadi and highspy wheels. Run this with the Python of the environment that holds wellposed. It
replaces a cyipopt that wellposed cannot use, such as one built against an Ipopt before 3.14.
Without a C compiler it says so and changes nothing; with --required that fails.
"""

import importlib
import importlib.util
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
    code = "import wellposed; raise SystemExit('cyipopt' not in wellposed.available_solvers())"
    return subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def install(*arguments: str, **variables: str) -> None:
    """Install with uv where the environment has it, since that is quicker, or else with pip."""
    if importlib.util.find_spec("uv"):
        installer = ["uv", "pip", "install", "--python", sys.executable]
    else:
        installer = ["pip", "install"]
    command = [sys.executable, "-m", *installer, "--no-deps", *arguments]
    subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=True)
    importlib.invalidate_caches()


def build(folder: Path) -> None:
    home = Path(casadi.__file__).parent
    header = (home / "include/coin-or/IpoptConfig.h").read_text()
    version = re.findall(r'#define IPOPT_VERSION "(.+)"', header)[0]
    print(f"Building cyipopt against CasADi's Ipopt {version} ...", flush=True)
    # cyipopt's setup runs pkg-config, which the package pkgconf provides.
    install("pkgconf>=2.2")
    (folder / "pkg-config").symlink_to(importlib.import_module("pkgconf").get_executable())
    # The ipopt.pc that casadi ships has the prefix of the machine that built it. The link
    # keeps spaces out of the flags, which cyipopt's setup splits on whitespace.
    link = folder / "casadi"
    link.symlink_to(home)
    (folder / "ipopt.pc").write_text(
        f"Name: Ipopt\nDescription: Ipopt from the casadi wheel\nVersion: {version}\n"
        f"Cflags: -I{link}/include/coin-or\nLibs: -L{link} -lipopt\n"
    )
    origin = "@loader_path" if sys.platform == "darwin" else "$ORIGIN"
    install(
        # The wheel fits this casadi only, so it stays out of the installer's cache.
        *("--no-cache-dir", "--no-binary", "cyipopt", "--force-reinstall", "cyipopt>=1.6"),
        PATH=os.pathsep.join([str(folder), os.environ.get("PATH", os.defpath)]),
        PKG_CONFIG_PATH=str(folder),
        LDFLAGS=f"{os.environ.get('LDFLAGS', '')} -Wl,-rpath,{origin}/../casadi",
        # The code only passes arrays along, so more optimization would buy nothing.
        CFLAGS=f"-O1 -g0 -DNDEBUG {os.environ.get('CFLAGS', '')}",
    )


def failure() -> str | None:
    """Make sure of a usable cyipopt, or return why that was not possible."""
    if works():
        return None
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc")[0]
    if not shutil.which(compiler):
        return "no C compiler was found"
    try:
        with tempfile.TemporaryDirectory() as folder:
            build(Path(folder))
    except subprocess.CalledProcessError as error:
        print(error.stdout[-2000:], error.stderr[-2000:], file=sys.stderr)
        return "its build failed (see above)"
    return None if works() else "it was built, but wellposed cannot use it"


if __name__ == "__main__":
    if reason := failure():
        print(f"cyipopt is not installed: {reason}. Ipopt will run through CasADi's own interface.")
        sys.exit("--required" in sys.argv)
