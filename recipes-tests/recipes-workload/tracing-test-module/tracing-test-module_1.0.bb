# SPDX-License-Identifier: MIT
SUMMARY = "Kernel modules with a known hot loop and a known fault"
DESCRIPTION = "spin.ko burns CPU time in an inlined function when its parameter is written. fault.ko oopses."
LICENSE = "MIT"
LIC_FILES_CHKSUM = "file://${COMMON_LICENSE_DIR}/MIT;md5=0835ade698e0bcf8506ecda2f7b4f302"

SRC_URI = "\
    file://Makefile;subdir=${BP} \
    file://fault.c;subdir=${BP} \
    file://spin.c;subdir=${BP} \
"

inherit module
