"""Debian's Chromium, headless, for the tests of pages."""

import base64
import os
import shutil
from pathlib import Path

from selenium import webdriver


def _program(name):
    path = shutil.which(name)
    assert path, f"{name} is missing; scripts/test installs it"
    return path


class Browser:
    """It can reach files and 127.0.0.1, and nothing else. `driver` is Selenium's."""

    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = _program("chromium")
        options.accept_insecure_certs = True  # The tests make their own certificates.
        options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
        for flag in (
            "--headless",
            "--no-sandbox",  # which needs a user other than root, and namespaces
            "--disable-dev-shm-usage",
            "--disable-gpu",
            "--hide-scrollbars",
            "--disable-component-update",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ):
            options.add_argument(flag)
        # Given no path, Selenium would download a driver.
        self.driver = webdriver.Chrome(options, webdriver.ChromeService(_program("chromedriver")))
        self.driver.execute_cdp_cmd("Network.enable", {})

    def open(self, page, headers=None, width=1200, dark=False):
        """Loads a Path or a URL. The headers go with each request until the next call."""
        command = self.driver.execute_cdp_cmd
        command("Network.setExtraHTTPHeaders", {"headers": headers or {}})
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        command("Emulation.setDeviceMetricsOverride", screen)
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        command("Emulation.setEmulatedMedia", {"features": [scheme]})
        self.complaints()
        self.driver.get(page.absolute().as_uri() if isinstance(page, Path) else page)

    def evaluate(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def texts(self, selector):
        """The text of each element that the CSS selector matches."""
        every = "[...document.querySelectorAll(arguments[0])]"
        return self.evaluate(f"{every}.map(element => element.textContent)", selector)

    def complaints(self):
        """The console's warnings and errors since the last call, refused scripts among them."""
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def assert_is_plain_and_fits(self):
        """The page has no script, needs no other file, and does not scroll sideways."""
        assert self.texts("script, img, iframe, object, embed, link:not([href^='data:'])") == []
        attributes = "[...document.querySelectorAll('*')].flatMap(e => e.getAttributeNames())"
        assert [name for name in self.evaluate(attributes) if name.startswith("on")] == []
        assert self.complaints() == []
        root = "document.documentElement"
        assert self.evaluate(f"{root}.scrollWidth") <= self.evaluate(f"{root}.clientWidth")

    def screenshot(self, name):
        """Saves the whole page as NAME.png in $HONE_SCREENSHOTS, if that names a folder."""
        if folder := os.environ.get("HONE_SCREENSHOTS"):
            size = self.driver.execute_cdp_cmd("Page.getLayoutMetrics", {})["cssContentSize"]
            options = {"captureBeyondViewport": True, "clip": {**size, "scale": 1}}
            picture = self.driver.execute_cdp_cmd("Page.captureScreenshot", options)["data"]
            Path(folder).mkdir(parents=True, exist_ok=True)
            Path(folder, f"{name}.png").write_bytes(base64.b64decode(picture))
