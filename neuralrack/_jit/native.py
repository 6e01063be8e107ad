"""Compiles an LLVM module that is generated at run time, for the processor that numba targets."""

from typing import Any

from llvmlite import binding
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target


class NativeFunction:
    """The machine code of one function. `address` is valid while this object exists."""

    def __init__(self, module: Any, name: str) -> None:
        with global_compiler_lock:
            triple, cpu, features = cpu_target.target_context.codegen().magic_tuple()
            target = binding.Target.from_triple(triple)
            machine = target.create_target_machine(cpu, features, opt=2, jit=True)
            module.triple, module.data_layout = triple, str(machine.target_data)
            parsed = binding.parse_assembly(str(module))
            parsed.verify()
            options = binding.create_pipeline_tuning_options(speed_level=1)
            options.loop_unrolling = options.loop_vectorization = False
            passes = binding.create_pass_builder(machine, options)
            passes.getModulePassManager().run(parsed, passes)
            self._engine = binding.create_mcjit_compiler(parsed, machine)
            self._engine.finalize_object()
            self.address: int = self._engine.get_function_address(name)
