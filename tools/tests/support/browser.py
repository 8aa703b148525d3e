"""Headless Chromium, in which no name resolves."""

import os
import shutil

import pytest
from selenium import webdriver


def headless_chromium():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs Debian's chromium and chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    flags = ["--headless", "--disable-gpu", "--window-size=1300,900", "--disable-background-networking"]
    flags += [
        "--disable-dev-shm-usage",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    # Its sandbox needs user namespaces, which root and many containers lack. It opens only our own pages.
    for flag in [*flags, "--no-sandbox"]:
        options.add_argument(flag)
    os.environ["SE_OFFLINE"] = os.environ["SE_AVOID_STATS"] = "true"
    return webdriver.Chrome(options, webdriver.ChromeService(driver))
