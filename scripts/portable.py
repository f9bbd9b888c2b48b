"""Readies an unpacked wheel for auditwheel: python portable.py WHEEL_FOLDER LIBRARY_FOLDER.

It adds the licences of what the wheel will hold. The libraries to bundle go in the second folder.
"""

import io
import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.hash import ELFHashTable

# Compiled into the program, from archives or headers.
BUILT_IN = (
    "libcli11-dev",
    "liblld-19-dev",
    "libprotozero-dev",
    "llvm-19-dev",
    "nlohmann-json3-dev",
)
# Every manylinux system has these.
NOT_BUNDLED = re.compile(r"lib(c|gcc_s|m|pthread|stdc\+\+|z)\.so")
# GCC 12 gave one function a new version, only so that a thread can be cancelled inside it. RHEL 9
# lacks that version, every libstdc++ has the earlier one, and Hone cancels no thread.
NEWER, EARLIER = "GLIBCXX_3.4.30", "GLIBCXX_3.4.11"
WAIT = "_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def use_earlier_wait(path: Path) -> None:
    users = [
        line.split()[-1] for line in output_of("objdump", "-T", path).splitlines() if NEWER in line
    ]
    if not users:
        return
    if users != [WAIT]:
        sys.exit(f"{path.name} needs {NEWER} for more than one function: {users}")
    data = bytearray(path.read_bytes())
    elf = ELFFile(io.BytesIO(data))
    needs = elf.get_section_by_name(".gnu.version_r")
    # A requirement has the version's hash, and the offset of its name among the strings.
    hashes = [struct.pack("=I", ELFHashTable.elf_hash(name)) for name in (NEWER, EARLIER)]
    names = [NEWER.encode(), EARLIER.encode()]
    for section, (old, new) in ((needs, hashes), (elf.get_section(needs["sh_link"]), names)):
        start = section["sh_offset"]
        at = data.index(old, start, start + section["sh_size"])
        data[at : at + len(old)] = new
    path.write_bytes(data)


def add_licences(packages: set[str], folder: Path) -> None:
    folder.mkdir(parents=True)
    for package in packages:
        notice = Path("/usr/share/doc", package, "copyright").read_text()
        (folder / package).write_text(notice)
        # Debian's notices refer to the texts of the common ones.
        for name in re.findall(r"/usr/share/common-licenses/([\w.+-]*\w)", notice):
            shutil.copyfile(Path("/usr/share/common-licenses", name), folder / name)


def main() -> None:
    wheel, libraries = map(Path, sys.argv[1:])
    program = wheel / "hone/bin/hone"
    libraries.mkdir()
    packages = set(BUILT_IN)
    for name, path in re.findall(r"(\S+) => (/\S+)", output_of("ldd", program)):
        if NOT_BUNDLED.match(name):
            continue
        if name.startswith("libatomic"):
            sys.exit("auditwheel would not bundle libatomic, and small systems lack it")
        use_earlier_wait(Path(shutil.copy(path, libraries / name)))
        packages.add(output_of("dpkg-query", "--search", f"*-linux-gnu/{name}").partition(":")[0])
    use_earlier_wait(program)
    add_licences(packages, next(wheel.glob("*.dist-info")) / "licenses/bundled")


if __name__ == "__main__":
    main()
