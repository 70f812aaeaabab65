"""Turning rules about system calls into the program that seccomp runs."""

# This is written out because `pyseccomp` needs libseccomp, which a machine may not have.
import errno
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
"""How the kernel marks each machine's native calls, in the order of the numbers in a `Syscall`."""
Syscall = tuple[int | None, int | None]

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000
_X32_CALLS = 0x40000000
_WORD = 0xFFFFFFFF


@dataclass(frozen=True)
class Argument:
    """Holds if the argument, masked, is one of `values`. Like the kernel, it ignores the upper 32 bits."""

    index: int
    values: Sequence[int]
    mask: int = _WORD


@dataclass(frozen=True)
class Rule:
    syscall: Syscall
    error: int
    """0 allows the call."""
    conditions: Sequence[Argument] = ()


def assemble(rules: Iterable[Rule], machine: str) -> bytes:
    """The first rule whose conditions all hold decides. A call that none decides is allowed."""
    column = list(ARCHITECTURES).index(machine)
    program = [
        # 32-bit calls have other numbers, and would slip past every rule.
        _step(_LOAD, _ARCHITECTURE),
        _step(_IF_EQUAL, ARCHITECTURES[machine], then=1),
        _step(_RETURN, _FAIL | errno.ENOSYS),
        _step(_LOAD, _NUMBER),
        _step(_IF_AT_LEAST, _X32_CALLS, otherwise=1),
        _step(_RETURN, _FAIL | errno.ENOSYS),
    ]
    for rule in rules:
        if (number := rule.syscall[column]) is not None:
            body = _body(rule)
            program += [_step(_IF_EQUAL, number, otherwise=len(body)), *body]
    return b"".join([*program, _step(_RETURN, _ALLOW)])


def _body(rule: Rule) -> list[bytes]:
    """Built from the end, as a condition that fails jumps over all that follows it."""
    steps = [_step(_RETURN, _FAIL | rule.error if rule.error else _ALLOW)]
    for condition in reversed(rule.conditions):
        *others, last = condition.values
        steps = [
            _step(_LOAD, _ARGUMENTS + 8 * condition.index),
            _step(_AND, condition.mask),
            *(_step(_IF_EQUAL, value, then=len(others) - at) for at, value in enumerate(others)),
            _step(_IF_EQUAL, last, otherwise=len(steps)),
            *steps,
        ]
    return [*steps, _step(_LOAD, _NUMBER)] if rule.conditions else steps


def _step(code: int, value: int, then: int = 0, otherwise: int = 0) -> bytes:
    return struct.pack("=HBBI", code, then, otherwise, value & _WORD)
