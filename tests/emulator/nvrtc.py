"""Stands in for `cupy.cuda.nvrtc`. A "cubin" is a shared library that g++ built."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tests.emulator import toolchain


@dataclass
class _Program:
    source: str
    library: bytes = b""
    log: str = ""


class Nvrtc:
    """The functions of the module, under NVRTC's names."""

    class NVRTCError(RuntimeError):
        """The compilation failed. The program's log says why."""

    def __init__(self, hook_stores: bool, metered: bool) -> None:
        self._hook_stores, self._metered = hook_stores, metered

    def getVersion(self) -> tuple[int, int]:
        """Return a version that changes with the emulator, since it is part of a cache key."""
        return 13, int(toolchain.fingerprint(self._metered)[:15], 16) + self._hook_stores

    def getSupportedArchs(self) -> tuple[int, ...]:
        """Return the targets of CUDA 12.8, from Turing on."""
        return 75, 80, 86, 87, 89, 90, 100, 101, 120

    def createProgram(
        self, source: str, name: str, headers: Sequence[str], include_names: Sequence[str]
    ) -> _Program:
        return _Program(source)

    def compileProgram(self, program: _Program, options: Sequence[str]) -> None:
        target = re.search(r"-arch=sm_(\d+)", " ".join(options))
        if target is None:
            raise self.NVRTCError("a cubin needs -arch=sm_NN")
        capability = int(target[1])
        if capability not in self.getSupportedArchs():
            raise self.NVRTCError("NVRTC_ERROR_INVALID_OPTION (5)")
        try:
            program.library = toolchain.compile_kernels(
                program.source, capability, self._hook_stores, self._metered
            )
        except toolchain.CompileError as error:
            program.log = str(error)
            raise self.NVRTCError("NVRTC_ERROR_COMPILATION (6)") from None

    def getCUBIN(self, program: _Program) -> bytes:
        return program.library

    def getProgramLog(self, program: _Program) -> str:
        return program.log

    def destroyProgram(self, program: _Program) -> None:
        program.library = b""
