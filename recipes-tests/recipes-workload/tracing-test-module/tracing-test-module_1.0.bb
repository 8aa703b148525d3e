# SPDX-License-Identifier: MIT
SUMMARY = "A kernel module with a known hot loop"
DESCRIPTION = "spin.ko burns CPU time in an inlined function when its parameter is written."
LICENSE = "MIT"
LIC_FILES_CHKSUM = "file://${COMMON_LICENSE_DIR}/MIT;md5=0835ade698e0bcf8506ecda2f7b4f302"

SRC_URI = "\
    file://Makefile;subdir=${BP} \
    file://spin.c;subdir=${BP} \
"

inherit module
