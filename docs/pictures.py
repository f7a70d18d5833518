"""The manual's pictures, from the demo's reports and Chromium: python docs/pictures.py DEMO"""

import subprocess
import sys
from pathlib import Path

HEIGHTS = {"pet": 1410, "body": 1030, "dose": 975, "ward": 1030}

for name, height in HEIGHTS.items():
    page, picture = Path(sys.argv[1], name, "report.html").absolute(), Path(__file__).parent / f"pictures/{name}.png"
    picture.parent.mkdir(exist_ok=True)
    options = ["--headless", "--no-sandbox", "--hide-scrollbars", "--virtual-time-budget=5000"]
    words = ["chromium", *options, f"--window-size=1100,{height}", f"--screenshot={picture}", page.as_uri()]
    subprocess.run(words, check=True, capture_output=True)
