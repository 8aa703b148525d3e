#!/bin/sh
# SPDX-License-Identifier: MIT
case ${1-} in
start | stop) exec /usr/sbin/oetrace-blackbox "$1" ;;
restart) "$0" stop; exec "$0" start ;;
*) echo "usage: $0 start|stop|restart" >&2; exit 2 ;;
esac
