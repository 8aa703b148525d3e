# SPDX-License-Identifier: MIT
# A root file system from rpm packages in place of ipk: kas build kas/qemux86-64.yml:kas/rpm.yml
header:
  version: 19

local_conf_header:
  25-packages: |
    PACKAGE_CLASSES = "package_rpm"
