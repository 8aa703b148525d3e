# SPDX-License-Identifier: MIT
# What every machine shares: the upstream layers at pinned commits, and this layer turned on.
header:
  version: 19

distro: nodistro

repos:
  meta-tracing:
    layers:
      meta-tracing:

  bitbake:
    url: https://git.openembedded.org/bitbake
    branch: "2.18"
    commit: fae9db3168dbff1b8c76fe9c6726a9687ff97514
    layers:
      .: disabled

  openembedded-core:
    url: https://git.openembedded.org/openembedded-core
    branch: wrynose
    commit: ef022bf82d79015802309d14c28b13373ebe53f5
    layers:
      meta:

  meta-openembedded:
    url: https://git.openembedded.org/meta-openembedded
    branch: wrynose
    commit: 6bf0d8ad57b33950bab4c7f6c037e1ccb6f6e2eb
    layers:
      meta-oe:

local_conf_header:
  10-base: |
    INHERIT += "rm_work"
    INIT_MANAGER ?= "mdev-busybox"
    # A shared sstate cache is only of use together with the hash equivalences that name its objects.
    BB_HASHSERVE_DB_DIR ?= "${SSTATE_DIR}"
  20-tracing: |
    INHERIT += "tracing"
    # Keeps libpython and slang off the device. Recordings are read on the host.
    PACKAGECONFIG:remove:pn-perf = "python tui"

target:
  - tracing-demo-image
