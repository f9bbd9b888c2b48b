import os

import pytest

from browser import Browser

# Before either is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"  # children are started by exec


@pytest.fixture(scope="module")
def browser():
    browser = Browser()
    yield browser
    browser.driver.quit()
