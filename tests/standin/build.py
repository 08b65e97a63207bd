"""Compiling the stand-in's libraries. Each function is a forwarder whose signature is that of the real header."""

import contextlib
import functools
import hashlib
import os
import re
import subprocess
import tempfile
from importlib import metadata
from pathlib import Path

import gpuproof.node.cuda

HERE = Path(__file__).resolve().parent
KERNELS = Path(gpuproof.node.cuda.__file__).with_name("kernels.cu")
# For each library: its file, its header, and the module whose methods are its functions.
LIBRARIES = {
    "cuda": ("libcuda.so.1", "cuda.h", "cuda_api.py"),
    "nvml": ("libnvidia-ml.so.1", "nvml_13.h", "nvml_api.py"),
    "cublas": ("libcublas.so.12", "libraries.h", "cublas_api.py"),
    "nccl": ("libnccl.so.2", "libraries.h", "nccl_api.py"),
}
CORE, CUBLAS_LT = "libstandin.so", "libcublasLt.so.12"
_HEADER_WHEELS = {
    "nvidia-cuda-runtime-cu12": "cuda_runtime",
    "nvidia-cuda-nvcc-cu12": "cuda_nvcc",
    "nvidia-nvml-dev-cu12": "nvml_dev",
}
# Like the real driver, it answers for a base name with the newest version that the caller knows.
_GET_PROC_ADDRESS = """
#include <string.h>
CUresult cuGetProcAddress_v2(const char *name, void **found, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *status) {{
    *found = NULL;
    {}
    if (!strcmp(name, "cuDeviceGetUuid")) *found = version < 11040 ? cuDeviceGetUuid : cuDeviceGetUuid_v2;
    if (status) *status = *found ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}}
"""


def functions_of(library):
    return re.findall(rf"def ({library.removesuffix('da')}[A-Z]\w+)\(", (HERE / LIBRARIES[library][2]).read_text())


def include_folders():
    """GPUPROOF_TEST_HEADERS may name a `pip --target` folder with the cuBLAS and NCCL wheels."""
    folders = [
        metadata.distribution(wheel).locate_file(f"nvidia/{part}/include") for wheel, part in _HEADER_WHEELS.items()
    ]
    if extra := os.environ.get("GPUPROOF_TEST_HEADERS"):
        folders += [Path(extra, "nvidia", part, "include") for part in ("cublas", "nccl")]
    return [HERE / "c", KERNELS.parent, *folders]


@functools.cache
def build():
    """The folder of the libraries, which are compiled only when their sources change."""
    sources = [Path(__file__), KERNELS, *sorted((HERE / "c").iterdir())]
    key = [[path.read_bytes() for path in sources], list(map(functions_of, LIBRARIES)), include_folders()]
    folder = HERE / "__pycache__" / f"built-{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}"
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as unfinished:
            _compile_all(Path(unfinished))
            with contextlib.suppress(OSError):  # Another test process was quicker.
                Path(unfinished).rename(folder)
    return folder


def _compile_all(folder):
    core = HERE / "c/forward.c", HERE / "c/kernels.c", f'-DTESTS_FOLDER="{str(HERE.parent)!r}"'
    _link(folder / CORE, "", *core, "-O2", "-fno-strict-aliasing", "-lm")
    _link(folder / CUBLAS_LT, "")
    for library, (file, header, _) in LIBRARIES.items():
        source = f'#include <{header}>\n#include "forward.h"\n'
        declarations = _gcc(source, "-E", "-P")
        names = functions_of(library)
        source += "".join(_forwarder(name, declarations) for name in names)
        if library == "cuda":
            lines = [f'if (!strcmp(name, "{name.removesuffix("_v2")}")) *found = {name};' for name in names]
            source += _GET_PROC_ADDRESS.format("\n".join(lines))
        _link(folder / file, source, "-x", "none", folder / CORE)


def _forwarder(name, declarations):
    *_, (result, parameters) = re.findall(rf"(const char ?\*|\b\w+)\s*\b{name}\s*\(([^)]*)\)", declarations)
    names = [re.search(r"(\w+)\s*$", parameter)[1] for parameter in parameters.split(",")]
    # A structure that comes by value is handed on by its address.
    by_value = re.findall(r"ncclUniqueId (\w+)", parameters)
    values = [f"(int64_t){'&' * (argument in by_value)}{argument}" for argument in names if argument != "void"]
    call = f'standin_forward("{name}", {len(values)}, (int64_t[]){{{", ".join([*values, "0"])}}})'
    return f"{result} {name}({parameters}) {{ return ({result}){call}; }}\n"


def _link(library, source, *options):
    _gcc(source, *options, "-shared", "-fPIC", "-Wl,-Bsymbolic", f"-Wl,-soname,{library.name}", "-o", library)


def _gcc(source, *options):
    includes = [f"-I{folder}" for folder in include_folders()]
    command = ["gcc", "-Wno-deprecated-declarations", *includes, "-x", "c", "-", *map(str, options)]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"The stand-in didn't compile:\n{done.stderr}")
    return done.stdout
