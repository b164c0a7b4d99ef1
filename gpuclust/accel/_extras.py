"""Postpones the imports that BERTopic makes for features which a script may never use.

It loads PyTorch, Transformers, Plotly and every installed client of a language model, which takes
longer than an accelerated fit. Here those statements run, unchanged, once a name of theirs is read.
"""

import ast
import threading
from types import CodeType, ModuleType
from typing import Any

from gpuclust.accel import _dispatch

_WHOLE = ("bertopic.plotting", "bertopic._save_utils")
_BY_TRY_BLOCK = ("bertopic.backend", "bertopic.representation")
MODULES = (*_WHOLE, *_BY_TRY_BLOCK)

_lock = threading.RLock()


def run_lazily(module: ModuleType, loader: Any) -> None:
    """Run what cannot wait of one of `MODULES`, and leave the rest to its `__getattr__`."""
    if (source := loader.get_source(module.__name__)) is None:
        loader.exec_module(module)
        return
    if module.__name__ in _WHOLE:
        waiting = [loader.get_code(module.__name__)]
    else:
        now, later = _split(ast.parse(source).body)
        waiting = [_compiled([statement], module) for statement in later]
        exec(_compiled(now, module), vars(module))

    def attribute(name: str) -> Any:
        with _lock:
            for code in [each for each in waiting if name in each.co_names]:
                _dispatch.say(f"importing what {module.__name__}.{name} needs")
                _run(code, module, waiting)
        if name in vars(module):
            return vars(module)[name]
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    def names() -> list[str]:
        with _lock:
            while waiting:
                _run(waiting[0], module, waiting)
        return list(vars(module))

    vars(module).update(__getattr__=attribute, __dir__=names)


def _split(statements: list[ast.stmt]) -> tuple[list[ast.stmt], list[ast.stmt]]:
    """Take out the `try` blocks, unless another statement reads a name that they import or set."""
    others = [each for each in statements if not isinstance(each, ast.Try)]
    blocks = [each for each in statements if each not in others]
    bound = _names(blocks, ast.Store) | {
        node.asname or node.name.partition(".")[0]
        for block in blocks
        for node in ast.walk(block)
        if isinstance(node, ast.alias)
    }
    return (statements, []) if bound & _names(others, ast.Load) else (others, blocks)


def _names(statements: list[ast.stmt], use: type) -> set[str]:
    nodes = (node for statement in statements for node in ast.walk(statement))
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, use)}


def _compiled(statements: list[ast.stmt], module: ModuleType) -> CodeType:
    return compile(ast.Module(statements, []), module.__file__ or "", "exec")


def _run(code: CodeType, module: ModuleType, waiting: list[CodeType]) -> None:
    """Run postponed code once. What the script has assigned meanwhile stays, as if set after it."""
    names, before = vars(module), dict(vars(module))
    waiting.remove(code)
    try:
        exec(code, names)
    except BaseException:  # such as Ctrl-C: the next use starts again
        waiting.append(code)
        for name in names.keys() - before.keys():
            del names[name]
        raise
    finally:
        names.update(before)
