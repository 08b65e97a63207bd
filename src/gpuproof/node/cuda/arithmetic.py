"""Short, verified matrix products in each data type that the load doesn't use."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from ctypes import c_void_p
from functools import partial

from gpuproof.errors import UnavailableError
from gpuproof.node.cuda.deadline import SET_UP, DriverError
from gpuproof.node.cuda.device import Scratch
from gpuproof.node.cuda.fp8 import WORKSPACE_BYTES, plan_fp8_product
from gpuproof.node.cuda.kernels import OPERAND_BITS, Pattern
from gpuproof.node.cuda.libraries import Cublas, Factors
from gpuproof.node.cuda.stream import Stream, finish
from gpuproof.node.data_types import other_types
from gpuproof.node.protocol import NodeFault, ProductCheck

# At least 512 of cuBLAS's largest tiles, which is several for each multiprocessor.
_SIDE = 4096
_OPERAND_BYTES = {"FP8": 1, "FP16": 2, "TF32": 4, "FP32": 4, "FP64": 8}
# Sums of few terms round so little that the audit sees a small error, even one that every repeat would share.
SHALLOW_DEPTH = 64
# Sums of many terms keep the units busy, and the repeats see any changed bit. Many parts run FP64 at 1/64 rate.
_FULL_DEPTH = {"FP8": 4096, "FP16": 4096, "TF32": 4096, "FP32": 2048, "FP64": 256}
_BATCH = 4
# For each type and depth. A slow part does one batch, however long that takes.
_REPEAT_S = 0.05


class Arithmetic:
    def __init__(self, cublas: Cublas, stream: Stream, handle: c_void_p) -> None:
        self._cublas, self._stream, self._handle = cublas, stream, handle

    def check(self) -> list[ProductCheck]:
        checks = []
        for data_type in other_types(self._stream.device.compute_capability):
            try:
                rounds = [self._check_at_depth(data_type, depth) for depth in (SHALLOW_DEPTH, _FULL_DEPTH[data_type])]
            except (NodeFault, DriverError):
                raise
            except UnavailableError as error:
                checks.append(ProductCheck(data_type, 0, 0, str(error)))
                continue
            products = sum(each.products for each in rounds)
            checks.append(ProductCheck(data_type, products, sum(each.wrong_values for each in rounds)))
        return checks

    def _check_at_depth(self, data_type: str, depth: int) -> ProductCheck:
        """Audit one product, and have the later ones equal it bit for bit."""
        stream, operand_bytes = self._stream, _OPERAND_BYTES[data_type]
        # Results as wide as the sums hide no wrong bit in their rounding.
        result_bytes = max(4, operand_bytes)
        factor_bytes, product_bytes = _SIDE * depth * operand_bytes, _SIDE**2 * result_bytes
        with Scratch() as owner:
            a = self._allocate(2 * factor_bytes + (1 + _BATCH) * product_bytes, owner)
            factors = Factors(data_type, a, a + factor_bytes, _SIDE, depth)
            reference = a + 2 * factor_bytes
            batch = [reference + (1 + number) * product_bytes for number in range(_BATCH)]
            multiply = self._plan(factors, owner)

            stream.fill(a, 2 * factor_bytes, Pattern.fresh(*OPERAND_BITS[data_type]))
            # What earlier work left here must not pass for products.
            stream.fill(reference, (1 + _BATCH) * product_bytes, Pattern.fresh())
            stream.clear_tally()
            multiply(reference)
            stream.add_to_tally("audit_wide_product", factors.a, factors.b, reference, _SIDE, depth, operand_bytes)

            products, until_s = 1, time.monotonic() + _REPEAT_S
            while products == 1 or time.monotonic() < until_s:
                for product in batch:
                    multiply(product)
                stream.add_to_tally("check_products", batch[0], reference, product_bytes, _BATCH, 8 * result_bytes)
                stream.fetch_tally()
                finish([stream], f"{data_type} matrix products")
                products += _BATCH
            return ProductCheck(data_type, products, stream.read_tally(products * product_bytes).wrong)

    def _plan(self, factors: Factors, owner: ExitStack) -> Callable[[int], None]:
        """A function that queues the product, given its address. A type's first call loads cuBLAS's kernel."""
        if factors.data_type == "FP8":
            workspace = self._allocate(WORKSPACE_BYTES, owner)
            return plan_fp8_product(self._cublas, self._handle, self._stream, factors, workspace, owner)
        return partial(self._cublas.multiply, self._handle, factors, is_wide=True, allowance=SET_UP)

    def _allocate(self, size_bytes: int, owner: ExitStack) -> int:
        device = self._stream.device
        if size_bytes <= device.usable_bytes() and (address := device.allocate(size_bytes, owner)):
            return address
        raise UnavailableError("Too little GPU memory is free. Stop the other work on the GPU.")
