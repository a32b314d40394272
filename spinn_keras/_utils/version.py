"""The release's number."""

VERSION = "0.4.0"
