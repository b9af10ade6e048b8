"""`python -m benchmarks.offline_site`: give asv's site its own copies of the libraries that it loads from the web."""

import re
import shutil
import subprocess
from pathlib import Path

SITE = Path(__file__).parents[1] / ".asv" / "html"
PACKAGES = "jquery@3.3.1 flot@0.8.3 flot-orderbars@1.0.0 stupid-table-plugin@1.1.3 blueimp-md5@2.19.0 bootstrap@3.1.1"
COPIES = {
    "jquery-3.3.1.min.js": "jquery/dist/jquery.min.js",
    **{
        f"jquery.flot{part}.min.js": f"flot/jquery.flot{part}.js" for part in ("", ".time", ".selection", ".categories")
    },
    "jquery.flot.orderBars.js": "flot-orderbars/js/jquery.flot.orderBars.js",
    "stupidtable.min.js": "stupid-table-plugin/stupidtable.min.js",
    "md5.min.js": "blueimp-md5/js/md5.min.js",
    "bootstrap.min.js": "bootstrap/dist/js/bootstrap.min.js",
    "bootstrap.min.css": "bootstrap/dist/css/bootstrap.min.css",
}


def localize(tag):
    """The tag with a link to our copy, and without the checksum of the one that it replaces."""
    link = re.search(r'https://[^"]*/([^"/]+)(?=")', tag[0])
    if not link or link[1] not in COPIES:
        return tag[0]
    local = tag[0].replace(link[0], f"node_modules/{COPIES[link[1]]}")
    return re.sub(r'\s(integrity|crossorigin)="[^"]*"', "", local)


def main():
    if not (npm := shutil.which("npm")):
        print("Without npm, the site will need the internet to draw its graphs.")
        return
    options = ["--silent", "--no-save", "--ignore-scripts", "--legacy-peer-deps", "--prefix", SITE]
    subprocess.run([npm, "install", *options, *PACKAGES.split()], check=True)
    page = SITE / "index.html"
    page.write_text(re.sub(r"<(script|link)\b[^>]*>", localize, page.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main()
