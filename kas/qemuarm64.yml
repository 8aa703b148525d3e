# SPDX-License-Identifier: MIT
# kas build kas/qemuarm64.yml
header:
  version: 19
  includes:
    - kas/base.yml

machine: qemuarm64
