"""A report as its reader has it: a file in a real browser with no network, and the PDF that it prints."""

import re
import subprocess

import numpy as np

MARKUP = "</script><img src=x onerror=document.title='run'>"


class Reader:
    def __init__(self, browser, path, *, scripts=True):
        self.context = browser.new_context(
            offline=True, java_script_enabled=scripts, viewport={"width": 1280, "height": 900}
        )
        self.page, self.faults = self.context.new_page(), []
        self.page.set_default_timeout(120_000)
        self.page.on("pageerror", lambda error: self.faults.append(error))
        self.page.on("console", lambda message: message.type == "error" and self.faults.append(message.text))
        self.page.on("request", lambda sent: sent.url.startswith(("file:", "data:")) or self.faults.append(sent.url))
        self.page.goto(path.as_uri())
        if scripts and self.page.locator(".viewer").count():
            self.page.wait_for_selector(".viewer:not([hidden])")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.context.close()
        assert not self.faults, self.faults

    def text(self, selector="body"):
        return self.page.locator(selector).first.inner_text()

    def readout(self):
        """The voxel under the crosshair, by the name of each row."""
        rows = "rows => rows.map(row => [row.dataset.name, row.cells[1].textContent])"
        return dict(self.page.locator(".readout tr").evaluate_all(rows))

    def voxel(self):
        return tuple(int(n) for n in numbers(self.readout()["voxel"]))

    def go_to(self, voxel):
        self.page.fill("[name=voxel]", ", ".join(map(str, voxel)))
        self.page.press("[name=voxel]", "Enter")

    def click(self, plane, across, down):
        """At these shares of the plane's width and height, from its top left."""
        canvas = self.page.locator(f"[data-plane={plane}]")
        box = canvas.bounding_box()
        canvas.click(position={"x": across * box["width"], "y": down * box["height"]})
        return self.readout()

    def curves(self):
        """The measured and the fitted curve, as rows of time and value."""
        measured = [numbers(text) for text in self.page.locator(".voxel-curve title").all_text_contents()]
        fitted = numbers(self.page.locator(".voxel-curve path.fitted").get_attribute("data-points"))
        return np.array(measured), np.reshape(fitted, (-1, 2))

    def cells(self):
        return self.page.locator(".table th, .table td").all_text_contents()

    def printed(self, path):
        """The text of each page."""
        self.page.pdf(path=path, format="A4")
        text = subprocess.run(["pdftotext", "-raw", path, "-"], capture_output=True, check=True).stdout.decode()
        return [squeezed(page) for page in text.split("\f")[:-1]]


def numbers(text):
    return [float(each) for each in re.findall(r"(?<![\w/])-?\d[\d.]*(?:e[-+]?\d+)?", text.replace("−", "-"))]


def squeezed(text):
    """Without what wrapping may change."""
    return re.sub(r"[\s-]", "", text)
