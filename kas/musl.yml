# SPDX-License-Identifier: MIT
# musl in place of glibc: kas build kas/qemux86-64.yml:kas/musl.yml
header:
  version: 19

local_conf_header:
  25-libc: |
    TCLIBC = "musl"
