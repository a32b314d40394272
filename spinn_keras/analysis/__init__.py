"""What can be said of a fit: how well it predicts, how sure its list is, and what features do."""

from spinn_keras._utils.lazy import lazy_names

__getattr__ = lazy_names(__name__, dict.fromkeys(["Analysis", "analyse"], "whole_job"))
