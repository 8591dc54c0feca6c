"""Sets a variable as it is imported, as a module that loads a .env file does."""

import os

os.environ["HWE_SANDBOX"] = "off"
