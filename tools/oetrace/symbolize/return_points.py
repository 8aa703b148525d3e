"""Code that is returned to at its first instruction, with no call before it.

A caller is looked up one byte before its return address. For these, that byte is in an unrelated function.
"""

_AFTER_A_SIGNAL_HANDLER = {
    *("__kernel_rt_sigreturn", "__vdso_rt_sigreturn", "__restore", "__restore_rt"),
    *("__default_sa_restorer", "__default_rt_sa_restorer"),
}
_AFTER_AN_ARM_SYSTEM_CALL = {"ret_fast_syscall", "__ret_fast_syscall", "__sys_trace_return"}
RETURN_POINTS = _AFTER_A_SIGNAL_HANDLER | _AFTER_AN_ARM_SYSTEM_CALL
