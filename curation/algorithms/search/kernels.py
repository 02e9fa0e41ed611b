"""Exact products of int8 codes: by torch or ONNX Runtime where fast, and else by NumPy."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numpy._core._multiarray_umath import __cpu_features__
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from curation.algorithms.search.codes import FLOAT_COST
from curation.arrays import Floats, Ints
from curation.parallel import bounded_map

Item = TypeVar("Item")
Result = TypeVar("Result")


class Kernel:
    """Multiplies codes as float32, which holds their products exactly. Needs no torch."""

    cost = FLOAT_COST
    block, tile = 1024, 2048
    """The queries and gallery rows in one product, which stays in the processor's cache."""
    most_threads = 64
    query_top = 127
    """The largest code of a query."""

    def load(self, values: NDArray[np.int8]) -> Any:
        return values

    def load_queries(self, values: NDArray[np.int8]) -> Any:
        return self.load(values)

    def multiply(self, queries: Any, tile: Any, reuse: Any = None) -> tuple[Any, Floats]:
        """The product, in the memory of `reuse` if given, and the largest value of each row."""
        product = np.matmul(queries.astype(np.float32), tile.astype(np.float32).T, out=reuse)
        return product, product.max(axis=1)

    def find(self, product: Any, rows: Ints, cuts: Floats, most: int) -> tuple[Ints, Floats] | None:
        """Flat positions and values of `product[rows]` over `cuts`; None if more than `most`."""
        part = product[rows]
        found = part > cuts.astype(part.dtype)[:, None]
        if np.count_nonzero(found) > most:
            return None
        places = np.flatnonzero(found)
        return places, part.ravel()[places].astype(np.float32)

    def multiplies_exactly(self) -> bool:
        """Without VNNI, pairs of products are added in 16 bits, which saturates silently."""
        signs = np.random.default_rng(0).choice(np.array([-1, 1], np.int8), (64, 128))
        queries, tile = signs * self.query_top, signs * 127
        product, _ = self.multiply(self.load_queries(queries), self.load(tile))
        return product.tolist() == (queries.astype(int) @ tile.astype(int).T).tolist()

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """`map` on a thread for each core, so that the work between products is shared too."""
        if len(items) < 2:
            yield from map(work, items)
            return
        blas = ThreadpoolController().select(user_api="blas")
        cores = max((each["num_threads"] for each in blas.info()), default=os.cpu_count() or 1)
        cores = min(cores, self.most_threads)
        with blas.limit(limits=1), self._one_thread_each(), ThreadPoolExecutor(cores) as pool:
            yield from bounded_map(pool, work, items, lambda: cores + 1)

    @contextmanager
    def _one_thread_each(self) -> Iterator[None]:
        yield


class OnnxKernel(Kernel):
    """Multiplies in int8 on a CPU with AVX2 alone, where torch falls back to plain loops."""

    cost = FLOAT_COST / 2
    query_top = 63
    """Seven bits, so that the sum of two products fits in 16."""

    def __init__(self) -> None:
        import onnx.parser
        import onnxruntime

        model = onnx.parser.parse_model(f"""
            <ir_version: 8, opset_import: ["": 17]>
            product (uint8[M, K] queries, int8[K, N] tile) => (int32[M, N] result)
            <uint8 zero = {{{self.query_top}}}>
            {{ result = MatMulInteger(queries, tile, zero) }}
        """)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )

    def load(self, values: NDArray[np.int8]) -> Any:
        return np.asfortranarray(values)

    def load_queries(self, values: NDArray[np.int8]) -> Any:
        return (values + self.query_top).view(np.uint8)

    def multiply(self, queries: Any, tile: Any, reuse: Any = None) -> tuple[Any, Floats]:
        [product] = self._session.run(None, {"queries": queries, "tile": tile.T})
        return product, product.max(axis=1).astype(np.float32)


class TorchKernel(Kernel):
    """Multiplies in int8, on a CUDA device or a CPU with AVX-512 VNNI."""

    cost = FLOAT_COST / 6

    def __init__(self, device: str) -> None:
        import torch

        self.torch, self.device = torch, device
        if device != "cpu":
            self.block, self.tile, self.cost = 4096, 8192, FLOAT_COST / 1000
            self.most_threads = 8  # Each holds a product in the device's memory.

    def load(self, values: NDArray[np.int8]) -> Any:
        return self.torch.from_numpy(values).to(self.device)

    def multiply(self, queries: Any, tile: Any, reuse: Any = None) -> tuple[Any, Floats]:
        product = self.torch._int_mm(queries, tile.T, out=reuse)
        return product, product.amax(dim=1).cpu().numpy().astype(np.float32)

    def find(self, product: Any, rows: Ints, cuts: Floats, most: int) -> tuple[Ints, Floats] | None:
        if self.device == "cpu":
            return super().find(product.numpy(), rows, cuts, most)
        return self.find_on_device(product, rows, cuts, most)

    def find_on_device(
        self, product: Any, rows: Ints, cuts: Floats, most: int
    ) -> tuple[Ints, Floats] | None:
        part = product[self.torch.from_numpy(rows).to(self.device)]
        found = part > self.torch.from_numpy(cuts).to(self.device, part.dtype)[:, None]
        if found.count_nonzero() > most:
            return None
        places = found.ravel().nonzero()[:, 0]
        return places.cpu().numpy(), part.ravel()[places].float().cpu().numpy()

    @contextmanager
    def _one_thread_each(self) -> Iterator[None]:
        before = self.torch.get_num_threads()
        self.torch.set_num_threads(1)
        try:
            yield
        finally:
            self.torch.set_num_threads(before)


@cache
def fastest_kernel(device: str) -> Kernel:
    if device != "cpu" or __cpu_features__.get("AVX512VNNI"):
        kernel = TorchKernel(device)
        emulated = device == "cpu" and not kernel.torch.backends.mkldnn.is_available()
        if not emulated and kernel.multiplies_exactly():
            return kernel
    if __cpu_features__.get("AVX2") and (plain := OnnxKernel()).multiplies_exactly():
        return plain
    return Kernel()
