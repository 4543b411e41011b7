"""Shows each run as one OpenTelemetry trace.

No module here imports OpenTelemetry until something else in the process has, so a process that does not trace
does not wait for that import.
"""
