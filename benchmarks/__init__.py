"""One table of cases and peers, which feeds asv, pytest-benchmark and `make bench`."""
