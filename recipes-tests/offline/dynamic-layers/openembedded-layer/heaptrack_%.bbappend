# Recording takes only the preloaded library, which needs no Boost.
DEPENDS:remove = "boost"
EXTRA_OECMAKE += "-DHEAPTRACK_BUILD_INTERPRET=OFF -DBUILD_TESTING=OFF -DCMAKE_POLICY_VERSION_MINIMUM=3.5"

# This release's check for the function does not compile with GCC 14 or later.
EXTRA_OECMAKE += "-DLIBUNWIND_HAS_UNW_BACKTRACE=1"
