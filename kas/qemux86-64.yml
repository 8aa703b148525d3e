# SPDX-License-Identifier: MIT
# kas build kas/qemux86-64.yml
header:
  version: 19
  includes:
    - kas/base.yml

machine: qemux86-64
