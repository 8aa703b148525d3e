"""Code that is returned to at its first instruction, with no call before it.

A caller is looked up one byte before its return address. For these, that byte is in an unrelated function.
"""

_AFTER_A_SIGNAL_HANDLER = {
    *("__kernel_rt_sigreturn", "__vdso_rt_sigreturn", "__restore", "__restore_rt"),
    *("__default_sa_restorer", "__default_rt_sa_restorer"),
}
_AFTER_AN_ARM_SYSTEM_CALL = {"ret_fast_syscall", "__ret_fast_syscall", "__sys_trace_return"}
RETURN_POINTS = _AFTER_A_SIGNAL_HANDLER | _AFTER_AN_ARM_SYSTEM_CALL

# The instructions to which a signal handler returns, little-endian. ARM has two kinds of frame, and three encodings.
AARCH64_RETURN, RISCV64_RETURN = bytes.fromhex("681180d2010000d4"), bytes.fromhex("9308b00873000000")
X86_64_RETURN = bytes.fromhex("48c7c00f0000000f05")
ARM_RETURNS = [bytes.fromhex(code) for code in ("7770a0e3000000ef", "772700df", "4ff0770700df")]
ARM_RT_RETURNS = [bytes.fromhex(code) for code in ("ad70a0e3000000ef", "ad2700df", "4ff0ad0700df")]
SIGNAL_RETURN_CODES = [AARCH64_RETURN, RISCV64_RETURN, X86_64_RETURN, *ARM_RETURNS, *ARM_RT_RETURNS]
