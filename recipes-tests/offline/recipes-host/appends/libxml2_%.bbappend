# The conformance suite is a download of its own.
do_configure[prefuncs] += "offline_no_test_suite"
offline_no_test_suite() {
    mkdir -p ${S}/xmlconf
}
