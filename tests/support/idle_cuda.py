"""Builds NVIDIA libraries in which every function succeeds and does nothing. Outputs over them are garbage.

They would fool the product's check for a real provider, so they only ever go on a test subprocess's library path.
"""

import re
import subprocess
from importlib import metadata
from pathlib import Path

_LIBRARIES = {  # the first prefix that a symbol has decides
    "cublasLt": "libcublasLt.so.13",
    "cublas": "libcublas.so.13",
    "curand": "libcurand.so.10",
    "cudart": "libcudart.so.13",
    "cuda": "libcuda.so.1",
}


def _file(package, name):
    return next(Path(file.locate()) for file in metadata.files(package) if file.match(name))


def _output(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def _wanted(library):
    """The names that a library imports, and the versions that they carry."""
    return [line.split()[-1].partition("@")[::2] for line in _output("nm", "-D", "-u", library).splitlines()]


def _build(folder, soname, names, *sources):
    """Weak, so that a body in `sources` wins."""
    stubs, versions = folder / f"{soname}.c", folder / f"{soname}.map"
    stubs.write_text("".join(f"__attribute__((weak)) long {name}(void) {{ return 0; }}\n" for name in names))
    versions.write_text(f"{soname} {{ global: *; }};")
    linking = f"-Wl,-soname,{soname},--version-script,{versions}"
    _output("gcc", "-shared", "-fPIC", "-w", linking, "-o", folder / soname, stubs, *sources, "-ldl")


def build_cuda(folder):
    wanted = _wanted(_file("onnxruntime-gpu", "libonnxruntime_providers_cuda.so"))
    headers = _file("nvidia-cuda-runtime", "driver_types.h").parent
    (folder / "crt").mkdir()  # the header wants the compiler's annotations, which mean nothing here
    (folder / "crt/host_defines.h").write_text(
        "".join(f"#define {name}\n" for name in ("__device_builtin__", "__host__", "__device__", "CUDARTAPI"))
        + "".join(f"#define {name}(n) __attribute__((aligned(n)))\n" for name in ("__align__", "__builtin_align__"))
    )
    for section, soname in _LIBRARIES.items():
        names = [n for n, version in wanted if version == soname or (section == "cuda" and re.match("cu[A-Z]", n))]
        _build(folder, soname, names, Path(__file__).with_suffix(".c"), f"-D{section}", f"-I{headers}", f"-I{folder}")
    return folder


def build_tensorrt(folder):
    """Enough for the real TensorRT bindings to import, and so to be asked for their names."""
    wanted = _wanted(_file("tensorrt-cu13-bindings", "tensorrt*.so"))
    names = [name for name, version in wanted if not version and not re.match("_?Py|_Z|_ITM|__", name)]
    for library in ("nvinfer", "nvinfer_plugin", "nvonnxparser"):
        _build(folder, f"lib{library}.so.11", names)
    return folder
