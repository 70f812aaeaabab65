"""Lint the protos and write their Python stubs, or with --check, fail if the committed stubs differ."""

import os
import shutil
import subprocess
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from protovalidate._gen.buf.validate import validate_pb

ROOT = Path(__file__).parent.parent
PROTOS = ROOT / "protos"
NAMES = sorted(proto.relative_to(PROTOS) for proto in PROTOS.rglob("*.proto"))
STUBS = Path("libs/retinue/api")
RULES = "buf/validate/validate.proto"
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def run(*command: str | Path) -> None:
    if subprocess.run(command, cwd=ROOT, env=ENVIRONMENT, check=False).returncode:
        sys.exit(f"failed: {command[0]} {command[1]}")


def protoc(*arguments: str | Path) -> None:
    # Not `python -m grpc_tools.protoc`, which adds an include path that would shadow the descriptor set.
    program = "import sys; from grpc_tools import protoc; sys.exit(protoc.main(sys.argv))"
    run(sys.executable, "-c", program, *arguments)


def write_imports(path: Path) -> None:
    """Describe what our protos import. The rules come from protovalidate, so no registry is needed."""
    standard = [
        f"google/protobuf/{name}.proto" for name in ("descriptor", "duration", "field_mask", "timestamp")
    ]
    protoc(f"-I{files('grpc_tools') / '_proto'}", f"--descriptor_set_out={path}", *standard)
    imports = FileDescriptorSet.FromString(path.read_bytes())
    imports.file.add().ParseFromString(validate_pb.desc().proto.to_binary())
    path.write_bytes(imports.SerializeToString())


def describe(scratch: Path) -> Path:
    """A descriptor set of all the protos, with their comments."""
    write_imports(scratch / "imports.binpb")
    image = scratch / "image.binpb"
    protoc(*inputs_in(scratch), "--include_imports", "--include_source_info", f"-o{image}", *NAMES)
    return image


def inputs_in(scratch: Path) -> list[str]:
    return [f"--descriptor_set_in={scratch / 'imports.binpb'}", "-Iprotos"]


def generate(scratch: Path) -> Path:
    run("buf", "lint", describe(scratch), "--path", "retinue")
    inputs = inputs_in(scratch)
    services = [name for name in NAMES if "\nservice " in (PROTOS / name).read_text()]
    protoc(*inputs, f"--python_out={scratch}", RULES, *NAMES)
    protoc(*inputs, f"--mypy_out=quiet:{scratch}", *NAMES)
    protoc(*inputs, f"--grpc_python_out={scratch}", f"--mypy_grpc_out=quiet:{scratch}", *services)

    # The rules' stub moves inside our package: a top-level `buf` would collide with a user's own.
    stubs = scratch / "retinue/api"
    (scratch / "buf/validate/validate_pb2.py").rename(stubs / "validate_pb2.py")
    for stub in stubs.rglob("*_pb2.py"):
        stub.write_text(stub.read_text().replace("from buf.validate import", "from retinue.api import"))
    for folder in [stubs, *filter(Path.is_dir, stubs.rglob("*"))]:
        (folder / "__init__.py").touch()
    (stubs / "py.typed").touch()
    return stubs


def contents(folder: Path) -> dict[Path, bytes]:
    found = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder): path.read_bytes() for path in found}


def main(check: bool) -> None:
    run("buf", "format", *(("--diff", "--exit-code") if check else ("--write",)))
    with tempfile.TemporaryDirectory() as scratch:
        stubs = generate(Path(scratch))
        if not check:
            shutil.rmtree(ROOT / STUBS, ignore_errors=True)
            shutil.copytree(stubs, ROOT / STUBS)
        elif contents(stubs) != contents(ROOT / STUBS):
            sys.exit(f"{STUBS} is out of date: run `make protos`")


if __name__ == "__main__":
    main("--check" in sys.argv)
