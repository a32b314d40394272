"""`report.html`: one self-contained page about a fit, which leads with the answer."""

from spinn_keras.report.gallery import Picture, figures
from spinn_keras.report.page import write_report

__all__ = ["Picture", "figures", "write_report"]
