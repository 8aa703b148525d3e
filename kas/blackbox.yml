# SPDX-License-Identifier: MIT
# The black box, as in docs/blackbox.md: kas build kas/qemuarm64.yml:kas/blackbox.yml
header:
  version: 19

local_conf_header:
  35-blackbox: |
    TRACING_KERNEL_FEATURES:append = " blackbox"
    EXTRA_IMAGE_FEATURES += "tracing-blackbox"
    # Memory that survives a reset, for runqemu. A board reserves its own.
    QB_KERNEL_CMDLINE_APPEND:append = " panic=1 reserve_mem=1M:16M:oops ramoops.mem_name=oops ramoops.record_size=65536 ramoops.console_size=32768"
    QB_KERNEL_CMDLINE_APPEND:append = " reserve_mem=2M:16M:trace trace_instance=blackbox@trace"
