"""cuBLAS and NCCL, called through ctypes so that the builds for CUDA 12 and 13 both serve."""

import ctypes
from ctypes import POINTER, byref, c_char_p, c_double, c_float, c_int, c_int64, c_size_t, c_uint64, c_void_p
from dataclasses import dataclass
from typing import Any

from cuda import pathfinder

from gpuproof.errors import UnavailableError
from gpuproof.node.cuda.deadline import SET_UP, Call, DriverError
from gpuproof.node.cuda.device import Device
from gpuproof.node.cuda.driver import FAILURE_ADVICE, call, cu, current
from gpuproof.node.cuda.stream import Stream
from gpuproof.text import printable

# The values of cublasOperation_t, cudaDataType, cublasComputeType_t, cublasGemmAlgo_t and cublasStatus_t.
_AS_IT_IS, TRANSPOSED = 0, 1
R_32F, _R_64F, _R_16F, _R_16BF, R_8F_E4M3 = 0, 1, 2, 14, 28
COMPUTE_32F, _COMPUTE_32F_PEDANTIC, _COMPUTE_64F, _COMPUTE_32F_FAST_TF32 = 68, 69, 70, 77
_DEFAULT_ALGORITHM = -1
_ARCH_MISMATCH, _NOT_SUPPORTED = 8, 15
# For each data type: that of the operands, that of the sums, and how cuBLAS is to compute.
_GEMM_TYPES = {
    "FP16": (_R_16F, R_32F, COMPUTE_32F),
    "BF16": (_R_16BF, R_32F, COMPUTE_32F),
    "TF32": (R_32F, R_32F, _COMPUTE_32F_FAST_TF32),
    # Pedantic, or cuBLAS might emulate it on the tensor cores.
    "FP32": (R_32F, R_32F, _COMPUTE_32F_PEDANTIC),
    "FP64": (_R_64F, _R_64F, _COMPUTE_64F),
}
# CUDA 13 has no code for GPUs before Turing.
_FIRST_WITHOUT_VOLTA, _TURING = 13, (7, 5)
# The values of ncclDataType_t and ncclRedOp_t.
FLOAT32, SUM = 7, 0
FLOAT_BYTES = 4
_LOG_ADVICE = "For its log, run again with NCCL_DEBUG=INFO and NCCL_DEBUG_FILE=nccl.log."


@dataclass(frozen=True)
class Factors:
    """The addresses of A and B for the product A'B. Each is column-major, with `depth` rows and `side` columns."""

    data_type: str
    a: int
    b: int
    side: int
    depth: int


class _Library:
    title: str
    signatures: dict[str, tuple[Any, ...]]
    describe_status: str
    version: str

    def __init__(self) -> None:
        name = self.title.lower()
        try:
            with Call(f"dlopen of {self.title}", (), SET_UP):
                self._library = ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib(name).abs_path)
            for function, argument_types in self.signatures.items():
                getattr(self._library, function).argtypes = argument_types
            getattr(self._library, self.describe_status).restype = c_char_p
        except (RuntimeError, OSError, AttributeError) as error:
            is_absent = isinstance(error, pathfinder.DynamicLibNotFoundError)
            raise UnavailableError(
                f"{self.title} {'is not installed' if is_absent else f'could not be loaded ({error})'}. Run "
                f'`pip install nvidia-{name}-cu12`, or `pip install ".[gpu]"` in the folder of gpuproof\'s source.'
            ) from None

    def call(self, function: str, *arguments: object, gpus: tuple[int, ...] = (), allowance: float = SET_UP) -> None:
        with Call(function, gpus, allowance) as made:
            status = getattr(self._library, function)(*arguments)
        if status:
            raise self._error_of(made, status)

    def _error_of(self, made: Call, status: int) -> UnavailableError:
        reason = getattr(self._library, self.describe_status)(status).decode(errors="replace")
        return DriverError(f"{made} failed: {reason}. {self._advice()}")

    def _advice(self) -> str:
        return FAILURE_ADVICE


class Cublas(_Library):
    title = "cuBLAS"
    describe_status = "cublasGetStatusString"
    signatures = {
        "cublasGetProperty": (c_int, POINTER(c_int)),
        "cublasCreate_v2": (POINTER(c_void_p),),
        "cublasDestroy_v2": (c_void_p,),
        "cublasSetStream_v2": (c_void_p, c_void_p),
        "cublasGemmEx": (
            *(c_void_p, c_int, c_int, c_int, c_int, c_int, c_void_p),
            *(c_void_p, c_int, c_int, c_void_p, c_int, c_int, c_void_p),
            *(c_void_p, c_int, c_int, c_int, c_int),
        ),
        # Found through cuBLAS, which links to its own build of cuBLASLt.
        "cublasLtMatmulDescCreate": (POINTER(c_void_p), c_int, c_int),
        "cublasLtMatmulDescSetAttribute": (c_void_p, c_int, c_void_p, c_size_t),
        "cublasLtMatmulDescDestroy": (c_void_p,),
        "cublasLtMatrixLayoutCreate": (POINTER(c_void_p), c_int, c_uint64, c_uint64, c_int64),
        "cublasLtMatrixLayoutDestroy": (c_void_p,),
        "cublasLtMatmulPreferenceCreate": (POINTER(c_void_p),),
        "cublasLtMatmulPreferenceSetAttribute": (c_void_p, c_int, c_void_p, c_size_t),
        "cublasLtMatmulPreferenceDestroy": (c_void_p,),
        "cublasLtMatmulAlgoGetHeuristic": (*[c_void_p] * 7, c_int, c_void_p, POINTER(c_int)),
        "cublasLtMatmul": (*[c_void_p] * 14, c_size_t, c_void_p),
    }

    def __init__(self) -> None:
        super().__init__()
        parts = [c_int() for _ in ("major", "minor", "patch")]
        for number, part in enumerate(parts):
            self.call("cublasGetProperty", number, byref(part))
        self.version = ".".join(str(part.value) for part in parts)
        self._major = parts[0].value
        if self._major > call(cu.cuDriverGetVersion) // 1000:
            raise self._too_new_for("this driver")

    def open(self, stream: Stream) -> c_void_p:
        """A handle that works on the stream, and lasts as long as its GPU's context."""
        device, handle = stream.device, c_void_p()
        if self._major >= _FIRST_WITHOUT_VOLTA and device.compute_capability < _TURING:
            raise self._too_new_for("a Volta GPU")
        device.enter()
        self.call("cublasCreate_v2", byref(handle), gpus=current.gpus)
        device.on_close.callback(self.call, "cublasDestroy_v2", handle, gpus=current.gpus)
        device.on_close.callback(device.enter)
        self.call("cublasSetStream_v2", handle, int(stream.handle), gpus=current.gpus)
        return handle

    def multiply(
        self, handle: c_void_p, factors: Factors, product: int, *, is_wide: bool = False, allowance: float = 1.0
    ) -> None:
        """Queue A'B, the layout of a linear layer. The handle's context must be current.

        A wide product is stored in the type of its sums, and any other in that of its operands.
        """
        operand_type, sum_type, compute_type = _GEMM_TYPES[factors.data_type]
        scale = c_double if sum_type == _R_64F else c_float
        side, depth = factors.side, factors.depth
        self.call(
            "cublasGemmEx",
            *(handle, TRANSPOSED, _AS_IT_IS, side, side, depth, byref(scale(1))),
            *(factors.a, operand_type, depth, factors.b, operand_type, depth, byref(scale(0))),
            *(product, sum_type if is_wide else operand_type, side, compute_type, _DEFAULT_ALGORITHM),
            gpus=current.gpus,
            allowance=allowance,
        )

    def lacks_kernel(self) -> UnavailableError:
        return UnavailableError(
            f"cuBLAS {self.version} has no matmul kernel for this data type on this GPU. Run "
            "`pip install --upgrade nvidia-cublas-cu12`."
        )

    def _error_of(self, made: Call, status: int) -> UnavailableError:
        # A refusal launches nothing, so the other types can still run.
        return self.lacks_kernel() if status in (_ARCH_MISMATCH, _NOT_SUPPORTED) else super()._error_of(made, status)

    def _too_new_for(self, what: str) -> UnavailableError:
        return UnavailableError(
            f"cuBLAS {self.version} is too new for {what}. Run `pip uninstall nvidia-cublas` and "
            "`pip install nvidia-cublas-cu12`."
        )


class UniqueId(ctypes.Structure):
    """The address at which a communicator's ranks meet, and its password. NCCL takes it by value."""

    _fields_ = (("internal", ctypes.c_ubyte * 128),)


class Nccl(_Library):
    title = "NCCL"
    describe_status = "ncclGetErrorString"
    signatures = {
        "ncclGetVersion": (POINTER(c_int),),
        "ncclGetLastError": (c_void_p,),
        "ncclCommInitAll": (POINTER(c_void_p), c_int, POINTER(c_int)),
        "ncclGetUniqueId": (POINTER(UniqueId),),
        "ncclCommInitRank": (POINTER(c_void_p), c_int, UniqueId, c_int),
        "ncclCommGetAsyncError": (c_void_p, POINTER(c_int)),
        "ncclCommDestroy": (c_void_p,),
        "ncclGroupStart": (),
        "ncclGroupEnd": (),
        "ncclAllReduce": (c_void_p, c_void_p, c_size_t, c_int, c_int, c_void_p, c_void_p),
        "ncclAllGather": (c_void_p, c_void_p, c_size_t, c_int, c_void_p, c_void_p),
        "ncclSend": (c_void_p, c_size_t, c_int, c_int, c_void_p, c_void_p),
        "ncclRecv": (c_void_p, c_size_t, c_int, c_int, c_void_p, c_void_p),
    }

    def __init__(self, usual_advice: str = _LOG_ADVICE) -> None:
        self._usual_advice = usual_advice
        super().__init__()
        self._library.ncclGetLastError.restype = c_char_p
        code = c_int()
        self.call("ncclGetVersion", byref(code))
        self.version = f"{code.value // 10000}.{code.value // 100 % 100}.{code.value % 100}"

    def call(self, function: str, *arguments: object, gpus: tuple[int, ...] = (), allowance: float = SET_UP) -> None:
        # NCCL switches devices as it works.
        current.gpus = ()
        super().call(function, *arguments, gpus=gpus, allowance=allowance)

    def new_unique_id(self) -> UniqueId:
        """This process listens until all ranks have come, or until it ends."""
        unique_id = UniqueId()
        self.call("ncclGetUniqueId", byref(unique_id))
        return unique_id

    def join(self, device: Device, unique_id: UniqueId, rank: int, rank_count: int) -> c_void_p:
        """A communicator on the device. The call waits for the other ranks, and has no deadline of NCCL's."""
        communicator = c_void_p()
        device.enter()
        self.call("ncclCommInitRank", byref(communicator), rank_count, unique_id, rank, gpus=(device.index,))
        return communicator

    def raise_async_error(self, communicator: c_void_p, gpus: tuple[int, ...]) -> None:
        status = c_int()
        self.call("ncclCommGetAsyncError", communicator, byref(status), gpus=gpus, allowance=1)
        if status.value:
            raise self._error_of(Call("NCCL's transfer", gpus), status.value)

    def _advice(self) -> str:
        said = printable((self._library.ncclGetLastError(None) or b"").decode(errors="replace")).strip(" .\n")
        if "driver version is insufficient" in said:
            advice = "Run `pip uninstall nvidia-nccl-cu13` and `pip install --force-reinstall nvidia-nccl-cu12`."
        elif "shared memory" in said or "/dev/shm" in said:
            advice = "Give the container more shared memory, as with `--shm-size=8g`."
        elif "NVLS" in said:
            advice = (
                "Jobs will fail the same way. Reset the GPUs and restart Fabric Manager, or ask for another node; "
                "NCCL_NVLS_ENABLE=0 avoids it at some cost in speed."
            )
        else:
            advice = self._usual_advice
        return f"NCCL says: {said}. {advice}" if said else advice
