# SPDX-License-Identifier: MIT
# kas build kas/qemuarm.yml
header:
  version: 19
  includes:
    - kas/base.yml

machine: qemuarm
