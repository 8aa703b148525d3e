"""Headless Chromium and Firefox, in which no name resolves."""

import os
import shutil

from selenium import webdriver

from testbed import TestbedError, conda


def headless_chromium() -> webdriver.Chrome:
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        raise TestbedError("needs Debian's chromium and chromium-driver")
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


def headless_firefox() -> webdriver.Firefox:
    program = shutil.which("firefox-esr")
    if not program:
        raise TestbedError("needs Debian's firefox-esr")
    driver = conda.program("geckodriver", "geckodriver")
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    for flag in ("--headless", "--width=1300", "--height=900"):
        options.add_argument(flag)
    options.set_preference("network.dns.disabled", True)
    options.set_preference("network.proxy.type", 0)
    options.set_preference("general.smoothScroll", False)
    os.environ["SE_OFFLINE"] = os.environ["SE_AVOID_STATS"] = "true"
    # The tests switch to the dark mode through the browser's own settings.
    return webdriver.Firefox(options, webdriver.FirefoxService(str(driver), service_args=["--allow-system-access"]))
