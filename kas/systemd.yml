# SPDX-License-Identifier: MIT
# systemd and OpenSSH in place of BusyBox's init and Dropbear: kas build kas/qemuarm64.yml:kas/systemd.yml
header:
  version: 19

local_conf_header:
  25-init: |
    INIT_MANAGER = "systemd"
    EXTRA_IMAGE_FEATURES += "ssh-server-openssh"
