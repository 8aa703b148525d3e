"""The tiers of the Yocto tests. `scripts/test --tier NAME` runs one, and recipes-tests/README.md describes them."""

TIERS = (
    "smoke",
    "recording",
    "features",
    "perfetto",
    "kernel",
    "vendor-kernel",
    "products",
    "blackbox",
    "rebuilds",
    "parse",
)

# A test that takes an image as a parameter, and has no mark of its own, belongs to that image's tier.
TIER_OF_IMAGE = {
    "tracing-demo-image": "smoke",
    "tracing-test-image-minimal": "recording",
    "tracing-test-image-heap": "features",
    "tracing-test-image-lttng": "features",
    "tracing-test-image-recorder": "features",
    "tracing-test-image-perfetto": "perfetto",
    "tracing-test-image": "perfetto",
}

# Any test may be the first to need a build, and that from an empty cache.
TIME_LIMIT_SECONDS = 4 * 3600
