"""What both tuners use. It needs neither Ray nor KerasTuner."""
