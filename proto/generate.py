"""Regenerates the stubs in `fraudline_proto`. With --check, fails if they are out of date."""

import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent


def generated() -> dict[Path, str]:
    plugins = Path(sys.executable).parent
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "grpc_tools.protoc", f"-I{HERE}"]
        command += [f"--{kind}_out={out}" for kind in ("python", "grpc_python")]
        for kind in ("mypy", "mypy_grpc"):
            command += [f"--plugin={plugins}/protoc-gen-{kind}", f"--{kind}_out=quiet:{out}"]
        subprocess.run([*command, "fraudline/v1/scoring.proto"], check=True)
        # protoc takes the Python package from the folder, and buf wants that to be fraudline/v1.
        return {
            HERE / "fraudline_proto" / path.name: path.read_text()
            .replace("from fraudline.v1 import", "from fraudline_proto import")
            .replace("fraudline.v1.scoring_pb2", "fraudline_proto.scoring_pb2")
            for path in Path(out).rglob("*.py*")
        }


if __name__ == "__main__":
    for path, text in generated().items():
        if "--check" not in sys.argv:
            path.write_text(text)
        elif path.read_text() != text:
            sys.exit(f"{path} is out of date. Run `make stubs`.")
